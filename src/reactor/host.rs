//! Telling a host loop when a turn is due.

use std::cell::RefMut;
use std::io;

use super::{CLOSED_BY_OTHERS, POLLER_IS_HERE, PollerThread, Reactor, Timeout};

impl Reactor {
    /// Starts a poller thread, which calls `call_host` whenever a host's wait is to end. There must
    /// be no wait now.
    pub(crate) fn start_poller_thread(
        &self,
        call_host: impl Fn() + Send + 'static,
    ) -> io::Result<()> {
        let _earlier = self
            .poller_thread
            .replace(Some(PollerThread::start(self.unparker.clone(), call_host)?));
        Ok(())
    }

    /// Makes sure that the poller's descriptor becomes readable, or the poller thread calls, within
    /// `timeout`. [`end_host_wait`](Self::end_host_wait) must come before the next poll.
    pub(crate) fn begin_host_wait(&self, timeout: Timeout) {
        self.is_hosted.set(true);
        let timeout = timeout.arm(&self.alarm).expect(CLOSED_BY_OTHERS);
        if let Some(poller_thread) = &*self.poller_thread.borrow() {
            let mut poller = self.poller.take().expect(POLLER_IS_HERE);
            poller.events.clear();
            poller_thread.hand_over(poller, timeout);
        }
    }

    /// Takes the poller back if the poller thread has it, and wakes the waiters of the events that it
    /// took.
    pub(crate) fn end_host_wait(&self) {
        let poller = self.poller.borrow_mut();
        if poller.is_none() {
            let recalled = self.poller_thread.borrow().as_ref().expect(POLLER_IS_HERE).recall();
            self.dispatch(RefMut::map(poller, |poller| poller.insert(recalled)));
        }
    }

    /// Says that the host no longer waits, so it needs no call.
    pub(crate) fn host_is_back(&self) {
        if let Some(thread) = &*self.poller_thread.borrow() {
            thread.owes_call.set(false);
        }
    }

    /// Makes the poller thread call at once, if it was recalled while the host went on waiting.
    pub(crate) fn call_host_if_owed(&self) {
        let is_owed = self
            .poller_thread
            .borrow()
            .as_ref()
            .is_some_and(|poller_thread| poller_thread.owes_call.get());
        if is_owed && self.poller.borrow().is_some() {
            self.begin_host_wait(Timeout::Zero);
        }
    }
}
