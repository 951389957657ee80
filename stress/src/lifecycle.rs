//! Checks that a task, job or message starts at most once, and is dropped exactly once, on the
//! thread where it started.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

static LIVE: AtomicUsize = AtomicUsize::new(0);

pub fn live_count() -> usize {
    LIVE.load(Relaxed)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    NotStarted,
    /// The join handle has resolved before the work started, so it must never start.
    Cancelled,
    Running(ThreadId),
    Ended {
        has_run: bool,
    },
}

/// A guard that is stored in the tracked task, job or message. Dropping it records the end.
pub struct Lifecycle(LifecycleObserver);

#[derive(Clone)]
pub struct LifecycleObserver(Arc<Mutex<State>>);

impl Lifecycle {
    pub fn new() -> Self {
        LIVE.fetch_add(1, Relaxed);
        Self(LifecycleObserver(Arc::new(Mutex::new(State::NotStarted))))
    }

    pub fn observer(&self) -> LifecycleObserver {
        self.0.clone()
    }

    pub fn start(&self) {
        let before = self.0.transition(|_| State::Running(thread::current().id()));
        assert_eq!(before, State::NotStarted, "started twice, or after being cancelled");
    }
}

impl Drop for Lifecycle {
    fn drop(&mut self) {
        match self
            .0
            .transition(|before| State::Ended { has_run: matches!(before, State::Running(_)) })
        {
            State::Running(started_on) => {
                assert_eq!(started_on, thread::current().id(), "dropped on another thread")
            }
            State::Ended { .. } => panic!("dropped twice"),
            State::NotStarted | State::Cancelled => {}
        }
        LIVE.fetch_sub(1, Relaxed);
    }
}

impl LifecycleObserver {
    /// Asserts that the guard has been dropped, and returns whether the work had started.
    #[track_caller]
    pub fn has_run(&self) -> bool {
        match self.transition(|state| state) {
            State::Ended { has_run } => has_run,
            state => panic!("its handle has resolved, and it is {state:?}"),
        }
    }

    /// Like [`has_run`](Self::has_run), for remote work. If that never started, its handle may
    /// resolve before it is dropped.
    #[track_caller]
    pub fn has_run_or_never_will(&self) -> bool {
        let cancel = |state| if state == State::NotStarted { State::Cancelled } else { state };
        self.transition(cancel) != State::NotStarted && self.has_run()
    }

    /// Moves to the next state, and returns the previous one.
    fn transition(&self, next: impl FnOnce(State) -> State) -> State {
        let mut state = self.0.lock().unwrap();
        let before = *state;
        *state = next(before);
        before
    }
}
