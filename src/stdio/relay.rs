//! A thread that makes the blocking calls on one stream.

use std::sync::Arc;
use std::{io, mem, process};

use crate::io::Monitor;
use crate::sys;
use crate::util::sync::{Mutex, MutexGuard};

/// The most bytes that wait to be read, or to be handed to the writing thread.
pub(super) const CAPACITY: usize = 64 * 1024;

/// What tasks and the thread share.
#[derive(Default)]
pub(super) struct Shared<W> {
    pub(super) work: W,
    /// The thread should end once it has nothing to do.
    pub(super) is_closed: bool,
}

type SharedMonitor<W> = Arc<Monitor<Shared<W>>>;
type ThreadMain<W> = dyn Fn(&Monitor<Shared<W>>) + Send + Sync;

pub(super) struct Relay<W> {
    name: &'static str,
    thread_main: Arc<ThreadMain<W>>,
    /// With the process that started the thread, as `fork` copies no threads.
    started: Mutex<Option<(u32, SharedMonitor<W>)>>,
}

impl<W: Default + Send + 'static> Relay<W> {
    pub(super) fn new(
        name: &'static str,
        thread_main: impl Fn(&Monitor<Shared<W>>) + Send + Sync + 'static,
    ) -> Self {
        Self { name, thread_main: Arc::new(thread_main), started: Mutex::new(None) }
    }

    /// Starts the thread, unless this process has it.
    pub(super) fn start(&self) -> io::Result<SharedMonitor<W>> {
        let mut started = self.lock();
        if let Some((_, shared)) = &*started {
            return Ok(Arc::clone(shared));
        }
        let shared = SharedMonitor::default();
        let (thread_main, for_thread) = (Arc::clone(&self.thread_main), Arc::clone(&shared));
        sys::start_helper(self.name, move || thread_main(&for_thread))?;
        *started = Some((process::id(), Arc::clone(&shared)));
        Ok(shared)
    }
}

impl<W> Relay<W> {
    pub(super) fn if_started(&self) -> Option<SharedMonitor<W>> {
        self.lock().as_ref().map(|(_, shared)| Arc::clone(shared))
    }

    /// False if the thread has not been started.
    pub(super) fn has(&self, predicate: impl Fn(&W) -> bool) -> bool {
        self.if_started()
            .is_some_and(|shared| shared.block_until(|shared| Some(predicate(&shared.work))))
    }

    fn lock(&self) -> MutexGuard<'_, Option<(u32, SharedMonitor<W>)>> {
        let mut started = self.started.lock();
        // The parent's thread may have been in the middle of a change.
        mem::forget(started.take_if(|(owner, _)| *owner != process::id()));
        started
    }
}

impl<W> Drop for Relay<W> {
    fn drop(&mut self) {
        if let Some(shared) = self.if_started() {
            shared.update(|shared| shared.is_closed = true);
        }
    }
}
