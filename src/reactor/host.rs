//! Telling a host loop when a turn is due.

use std::cell::RefMut;
use std::io;

use super::{CLOSED_BY_OTHERS, POSTED, PollerThread, Reactor, Timeout};

impl Reactor {
    /// Has a sentry call `call_host` whenever a host's wait is to end. There must be no wait now.
    pub(crate) fn start_poller_thread(
        &self,
        call_host: impl Fn() + Send + 'static,
    ) -> io::Result<()> {
        let _earlier =
            self.sentry.replace(Some(PollerThread::start(self.doorbell.clone(), call_host)?));
        Ok(())
    }

    /// Has the poller's descriptor become readable, or the sentry call, by the end of `timeout`.
    /// [`end_host_wait`](Self::end_host_wait) must come before the next poll.
    pub(crate) fn begin_host_wait(&self, timeout: Timeout) {
        self.is_hosted.set(true);
        let timeout = timeout.arm(&self.alarm).expect(CLOSED_BY_OTHERS);
        if let Some(sentry) = &*self.sentry.borrow() {
            let mut poller = self.poller.take().expect(POSTED);
            poller.events.clear();
            sentry.post(poller, timeout);
        }
    }

    /// Takes the poller back if the sentry has it, and wakes the waiters of the events that it took.
    pub(crate) fn end_host_wait(&self) {
        let poller = self.poller.borrow_mut();
        if poller.is_none() {
            let recalled = self.sentry.borrow().as_ref().expect(POSTED).recall();
            self.dispatch(RefMut::map(poller, |poller| poller.insert(recalled)));
        }
    }

    /// Says that the host no longer waits, so it needs no call.
    pub(crate) fn host_is_back(&self) {
        self.sentry.borrow().as_ref().inspect(|sentry| sentry.owes_call.set(false));
    }

    /// Has the sentry call at once, if it was recalled while the host went on waiting.
    pub(crate) fn make_owed_call(&self) {
        let is_owed = self.sentry.borrow().as_ref().is_some_and(|sentry| sentry.owes_call.get());
        if is_owed && self.poller.borrow().is_some() {
            self.begin_host_wait(Timeout::Zero);
        }
    }
}
