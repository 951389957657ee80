//! Opening a path on a file thread.
//!
//! A FIFO opens only once a peer has, and nothing can interrupt that call. So when such
//! an open is cancelled, its thread stops counting against the pool's limit, and the next open of
//! the same file takes the call over. A program that keeps trying for a peer thus uses one thread,
//! and loses nothing if the peer comes between two tries.

use std::fs::OpenOptions;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::{Duration, Instant};

use slab::Slab;

use super::file::Inspected;
use crate::blocking;
use crate::io::{failed_to, proceed};
use crate::offload::PoolKind;
use crate::sync::remote::{self, Receiver, Sender};
use crate::sys::file::{FileId, id_if_open_may_wait};
use crate::util::sync::{Condvar, Mutex};

type Opened = io::Result<Inspected>;

/// The bits that a call and its job share. Whichever is set second sees the other.
const MAY_WAIT: u8 = 1;
const CANCELLED: u8 = 2;

/// The opens that may be waiting for a peer, in all runtimes.
static WAITING: Mutex<Slab<WaitingOpen>> = Mutex::new(Slab::new());

/// Notified when a call takes one of them over.
static TAKEN_OVER: Condvar = Condvar::new();

/// How long the outcome of a cancelled open is kept for the next. Closing it would fail the peer.
const KEPT_FOR: Duration = Duration::from_secs(1);

struct WaitingOpen {
    /// `OpenOptions` can be compared only as text.
    what: (FileId, String),
    /// The bits of the call that started it.
    call: Arc<AtomicU8>,
    /// A later call that has taken it over.
    heir: Option<Sender<Opened>>,
}

enum Progress {
    Done(Opened),
    TakenOver(Receiver<Opened>),
}

struct Call {
    job: blocking::JoinHandle<Progress>,
    bits: Arc<AtomicU8>,
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.bits.fetch_or(CANCELLED, AcqRel) & MAY_WAIT != 0 {
            self.job.abandon();
        } else {
            self.job.cancel();
        }
    }
}

pub(super) async fn open(options: OpenOptions, path: PathBuf) -> Opened {
    proceed().await;
    let (bits, owned) = (Arc::<AtomicU8>::default(), path.clone());
    let shared = Arc::clone(&bits);
    let job = blocking::spawn_on(PoolKind::File, move || run(&options, &owned, shared))?;
    let opened = match (&mut Call { job, bits }.job).await? {
        Progress::Done(opened) => opened,
        Progress::TakenOver(outcome) => outcome.recv().await?,
    };
    opened.map_err(|cause| failed_to(format!("open {path:?}"), cause))
}

fn run(options: &OpenOptions, path: &Path, call: Arc<AtomicU8>) -> Progress {
    let open = || Inspected::new(options.open(path)?, Some(path));
    let Some(file) = id_if_open_may_wait(path) else { return Progress::Done(open()) };
    let what = (file, format!("{options:?}"));

    let mut waiting = WAITING.lock();
    if let Some((_, earlier)) =
        waiting.iter_mut().find(|(_, it)| it.what == what && it.is_unwanted())
    {
        let (heir, outcome) = remote::channel(1);
        earlier.heir = Some(heir);
        TAKEN_OVER.notify_all();
        return Progress::TakenOver(outcome);
    }
    if call.fetch_or(MAY_WAIT, AcqRel) & CANCELLED != 0 {
        return Progress::Done(Err(crate::sys::cancelled()));
    }
    let key = waiting.insert(WaitingOpen { what, call, heir: None });
    drop(waiting);

    let opened = open();
    let (mut waiting, until) = (WAITING.lock(), Instant::now() + KEPT_FOR);
    while waiting[key].is_unwanted()
        && let Some(timeout) = until.checked_duration_since(Instant::now())
    {
        waiting = TAKEN_OVER.wait_for(waiting, Some(timeout));
    }
    let heir = waiting.remove(key).heir;
    drop(waiting);
    let Some(heir) = heir else { return Progress::Done(opened) };
    let _is_cancelled_too = heir.try_send(opened);
    Progress::Done(Err(crate::sys::cancelled()))
}

impl WaitingOpen {
    fn is_unwanted(&self) -> bool {
        self.call.load(Acquire) & CANCELLED != 0 && self.heir.as_ref().is_none_or(Sender::is_closed)
    }
}
