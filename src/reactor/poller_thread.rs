//! A thread that waits on the poller, for a host loop that cannot.
//!
//! Only taking its events says whether a completion port has any. So the poller itself goes to the
//! sentry while the host waits, and comes back with what was taken.
//!
//! ```text
//!     Off ─post─▶ Posted ─▶ Watching ─event─▶ Back, and the host is called
//!                    │          └─recall─▶ Recalled ─▶ Back
//!                    └─recall─▶ Off ◀─recall─ Back
//! ```

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem};

use super::Poller;

pub(super) struct PollerThread {
    post: Arc<Post>,
    /// Ends the sentry's poll.
    doorbell: Waker,
    thread: Option<JoinHandle<()>>,
    /// The host waits for a call that has not been made.
    pub(super) owes_call: Cell<bool>,
}

#[derive(Default)]
struct Post {
    duty: Mutex<Duty>,
    changed: Condvar,
}

#[derive(Default)]
enum Duty {
    #[default]
    Off,
    Posted(Poller, Option<Duration>),
    Watching,
    Recalled,
    Back(Poller),
    Dismissed,
}

impl PollerThread {
    pub(super) fn start(
        doorbell: Waker,
        call_host: impl Fn() + Send + 'static,
    ) -> io::Result<Self> {
        let post = Arc::<Post>::default();
        let served = Arc::clone(&post);
        let builder = thread::Builder::new().name("onbeat-sentry".to_owned());
        let thread = crate::sys::spawn_helper(builder, move || served.serve(call_host))?;
        Ok(Self { post, doorbell, thread: Some(thread), owes_call: Cell::new(false) })
    }

    /// Has the host called once `poller` has an event, or after `timeout`.
    pub(super) fn post(&self, poller: Poller, timeout: Option<Duration>) {
        self.owes_call.set(true);
        self.post.change_to(Duty::Posted(poller, timeout));
    }

    /// Takes back the poller that was [posted](Self::post), with the events that the sentry took.
    /// It never waits for the host's callback.
    pub(super) fn recall(&self) -> Poller {
        let mut duty = self.post.lock();
        match *duty {
            Duty::Watching => {
                *duty = Duty::Recalled;
                self.doorbell.wake_by_ref();
                duty = self.post.wait_while(duty, |duty| matches!(duty, Duty::Recalled));
            }
            Duty::Back(_) => self.owes_call.set(false),
            _ => {}
        }
        match mem::take(&mut *duty) {
            Duty::Posted(poller, _) | Duty::Back(poller) => poller,
            _ => unreachable!("the sentry does not have the poller"),
        }
    }
}

impl Drop for PollerThread {
    /// The callback has been dropped when this returns.
    fn drop(&mut self) {
        self.post.change_to(Duty::Dismissed);
        let _its_destructor_panicked = self.thread.take().map(JoinHandle::join);
    }
}

impl Post {
    fn serve(&self, call_host: impl Fn()) {
        while let Some((mut poller, timeout)) = self.next_order() {
            // If it fails, so will the runtime's own poll, which can say so.
            let _ = poller.wait(timeout);
            if let Duty::Watching = self.change_to(Duty::Back(poller)) {
                let _reported_by_the_hook = catch_unwind(AssertUnwindSafe(&call_host));
            }
        }
    }

    fn next_order(&self) -> Option<(Poller, Option<Duration>)> {
        let mut duty =
            self.wait_while(self.lock(), |duty| matches!(duty, Duty::Off | Duty::Back(_)));
        match mem::replace(&mut *duty, Duty::Watching) {
            Duty::Posted(poller, timeout) => Some((poller, timeout)),
            _ => None,
        }
    }

    /// Returns the duty that there was.
    fn change_to(&self, duty: Duty) -> Duty {
        let earlier = mem::replace(&mut *self.lock(), duty);
        self.changed.notify_all();
        earlier
    }

    fn lock(&self) -> MutexGuard<'_, Duty> {
        self.duty.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while<'a>(
        &self,
        duty: MutexGuard<'a, Duty>,
        goes_on: impl FnMut(&mut Duty) -> bool,
    ) -> MutexGuard<'a, Duty> {
        self.changed.wait_while(duty, goes_on).unwrap_or_else(PoisonError::into_inner)
    }
}
