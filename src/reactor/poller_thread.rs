//! A thread that waits on the poller, for a host loop that cannot.
//!
//! A Windows completion port cannot be checked for events without dequeuing them. So the poller
//! itself goes to the poller thread while the host waits, and comes back with what was taken.
//!
//! ```text
//! Idle ─hand_over─▶ Requested ─▶ Polling ─event─▶ Returned, and the host is called
//!                       │           └─recall─▶ Recalled ─▶ Returned
//!                       └─recall─▶ Idle ◀─recall─ Returned
//! ```

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem};

use super::Poller;
use crate::util::sync::{Condvar, Mutex, MutexGuard};
use crate::util::unwind;

pub(super) struct PollerThread {
    shared: Arc<Shared>,
    /// Ends the poller thread's poll.
    unparker: Waker,
    thread: Option<JoinHandle<()>>,
    /// The host waits for a call that has not been made.
    pub(super) owes_call: Cell<bool>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Requested(Poller, Option<Duration>),
    Polling,
    Recalled,
    Returned(Poller),
    Stopped,
}

impl PollerThread {
    pub(super) fn start(
        unparker: Waker,
        call_host: impl Fn() + Send + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let theirs = Arc::clone(&shared);
        let builder = thread::Builder::new().name("onbeat-poller".to_owned());
        let thread = crate::sys::spawn_helper(builder, move || theirs.run(call_host))?;
        Ok(Self { shared, unparker, thread: Some(thread), owes_call: Cell::new(false) })
    }

    /// Gives `poller` to the thread, which calls the host once there is an event, or after
    /// `timeout`.
    pub(super) fn hand_over(&self, poller: Poller, timeout: Option<Duration>) {
        self.owes_call.set(true);
        self.shared.change_to(State::Requested(poller, timeout));
    }

    /// Takes back the poller that was [handed over](Self::hand_over), with the events that the
    /// poller thread took. It never waits for the host's callback.
    pub(super) fn recall(&self) -> Poller {
        let mut state = self.shared.lock();
        match *state {
            State::Polling => {
                *state = State::Recalled;
                self.unparker.wake_by_ref();
                state = self.shared.wait_while(state, |state| matches!(state, State::Recalled));
            }
            State::Returned(_) => self.owes_call.set(false),
            _ => {}
        }
        match mem::take(&mut *state) {
            State::Requested(poller, _) | State::Returned(poller) => poller,
            _ => unreachable!("the poller thread does not have the poller"),
        }
    }
}

impl Drop for PollerThread {
    /// The callback has been dropped when this returns.
    fn drop(&mut self) {
        self.shared.change_to(State::Stopped);
        let _its_destructor_panicked = self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn run(&self, call_host: impl Fn()) {
        while let Some((mut poller, timeout)) = self.next_request() {
            // If it fails, so will the runtime's own poll, which can say so.
            let _ = poller.wait(timeout);
            if let State::Polling = self.change_to(State::Returned(poller)) {
                unwind::contain(&call_host);
            }
        }
    }

    fn next_request(&self) -> Option<(Poller, Option<Duration>)> {
        let mut state =
            self.wait_while(self.lock(), |state| matches!(state, State::Idle | State::Returned(_)));
        match mem::replace(&mut *state, State::Polling) {
            State::Requested(poller, timeout) => Some((poller, timeout)),
            _ => None,
        }
    }

    /// Returns the state that there was.
    fn change_to(&self, state: State) -> State {
        let earlier = mem::replace(&mut *self.lock(), state);
        self.changed.notify_all();
        earlier
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn wait_while<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        goes_on: impl Fn(&State) -> bool,
    ) -> MutexGuard<'a, State> {
        while goes_on(&state) {
            state = self.changed.wait_for(state, None);
        }
        state
    }
}
