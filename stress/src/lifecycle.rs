//! Proof that something starts at most once, and ends exactly once, where it started.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

static UNENDED: AtomicUsize = AtomicUsize::new(0);

pub fn unended() -> usize {
    UNENDED.load(Relaxed)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Unstarted,
    /// Its handle has said that it will not start.
    Withdrawn,
    Running(ThreadId),
    Ended {
        has_run: bool,
    },
}

/// Lives in a task, a job or a message, and ends when it is dropped.
pub struct Life(Witness);

#[derive(Clone)]
pub struct Witness(Arc<Mutex<Stage>>);

impl Life {
    pub fn new() -> Self {
        UNENDED.fetch_add(1, Relaxed);
        Self(Witness(Arc::new(Mutex::new(Stage::Unstarted))))
    }

    pub fn witness(&self) -> Witness {
        self.0.clone()
    }

    pub fn start(&self) {
        let before = self.0.change(|_| Stage::Running(thread::current().id()));
        assert_eq!(before, Stage::Unstarted, "it may not start");
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        match self.0.change(|before| Stage::Ended { has_run: matches!(before, Stage::Running(_)) })
        {
            Stage::Running(home) => assert_eq!(home, thread::current().id(), "it changed thread"),
            Stage::Ended { .. } => panic!("it ended twice"),
            Stage::Unstarted | Stage::Withdrawn => {}
        }
        UNENDED.fetch_sub(1, Relaxed);
    }
}

impl Witness {
    /// Asserts that it has ended, and says whether it had started.
    #[track_caller]
    pub fn has_run(&self) -> bool {
        match self.change(|stage| stage) {
            Stage::Ended { has_run } => has_run,
            stage => panic!("its handle has resolved, and it is {stage:?}"),
        }
    }

    /// As [`has_run`](Self::has_run), for work that may be dropped later if it never started.
    #[track_caller]
    pub fn has_run_or_never_will(&self) -> bool {
        let withdraw = |stage| if stage == Stage::Unstarted { Stage::Withdrawn } else { stage };
        self.change(withdraw) != Stage::Unstarted && self.has_run()
    }

    /// Gives the earlier stage.
    fn change(&self, next: impl FnOnce(Stage) -> Stage) -> Stage {
        let mut stage = self.0.lock().unwrap();
        let before = *stage;
        *stage = next(before);
        before
    }
}
