//! A thread that makes the blocking calls on one stream.

use std::sync::{Arc, Mutex, MutexGuard};
use std::{io, mem, process};

use crate::io::Monitor;
use crate::sys;
use crate::util::Unpoison;

/// The most bytes that wait to be read, or to be handed to the writing thread.
pub(super) const CAPACITY: usize = 64 * 1024;

/// What tasks and the thread share.
#[derive(Default)]
pub(super) struct Desk<W> {
    pub(super) work: W,
    /// The thread should end once it has nothing to do.
    pub(super) is_closed: bool,
}

type Shared<W> = Arc<Monitor<Desk<W>>>;
type Serve<W> = dyn Fn(&Monitor<Desk<W>>) + Send + Sync;

pub(super) struct Relay<W> {
    name: &'static str,
    serve: Arc<Serve<W>>,
    /// With the process that started the thread, as `fork` copies no threads.
    started: Mutex<Option<(u32, Shared<W>)>>,
}

impl<W: Default + Send + 'static> Relay<W> {
    pub(super) fn new(
        name: &'static str,
        serve: impl Fn(&Monitor<Desk<W>>) + Send + Sync + 'static,
    ) -> Self {
        Self { name, serve: Arc::new(serve), started: Mutex::new(None) }
    }

    /// Starts the thread, unless this process has it.
    pub(super) fn start(&self) -> io::Result<Shared<W>> {
        let mut started = self.lock();
        if let Some((_, desk)) = &*started {
            return Ok(Arc::clone(desk));
        }
        let desk = Shared::default();
        let (serve, served) = (Arc::clone(&self.serve), Arc::clone(&desk));
        sys::start_helper(self.name, move || serve(&served))?;
        *started = Some((process::id(), Arc::clone(&desk)));
        Ok(desk)
    }
}

impl<W> Relay<W> {
    pub(super) fn if_started(&self) -> Option<Shared<W>> {
        self.lock().as_ref().map(|(_, desk)| Arc::clone(desk))
    }

    /// False if the thread has not been started.
    pub(super) fn has(&self, question: impl Fn(&W) -> bool) -> bool {
        self.if_started().is_some_and(|desk| desk.block_until(|desk| Some(question(&desk.work))))
    }

    fn lock(&self) -> MutexGuard<'_, Option<(u32, Shared<W>)>> {
        let mut started = self.started.lock().unpoison();
        // The parent's thread may have been in the middle of a change.
        mem::forget(started.take_if(|(owner, _)| *owner != process::id()));
        started
    }
}

impl<W> Drop for Relay<W> {
    fn drop(&mut self) {
        self.if_started().inspect(|desk| desk.update(|desk| desk.is_closed = true));
    }
}
