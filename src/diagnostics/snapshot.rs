//! Taking a snapshot in portions, which is written once for the calls that yield and those that do
//! not.

use std::collections::BTreeMap;

use futures_util::FutureExt;

use crate::driver;
use crate::sched::{OwnedScheduler, Task, TaskCursor, TaskRef};
use crate::task;

/// How many tasks or events are copied in one go.
pub(super) const PORTION: usize = 32;

/// The runtime that a snapshot is of, and what happens between two portions.
pub(super) struct Snapshot {
    pub(super) sched: OwnedScheduler,
    yields: bool,
}

impl Snapshot {
    /// Takes the whole of it now. `call` names the public function.
    #[track_caller]
    pub(super) fn at_once<T>(call: &str, take: impl AsyncFnOnce(Self) -> T) -> T {
        take(Self::new(call, false)).now_or_never().expect("it has no other wait")
    }

    /// Takes it with a checkpoint after each portion.
    #[track_caller]
    pub(super) fn yielding(call: &str) -> Self {
        Self::new(call, true)
    }

    #[track_caller]
    fn new(call: &str, yields: bool) -> Self {
        Self { sched: driver::with_or_panic(call, |driver| driver.scheduler().clone()), yields }
    }

    pub(super) async fn pause(&self) {
        if self.yields {
            task::checkpoint().await;
        }
    }

    /// Visits the tasks in the order of their spawns. `visit` must not run user code.
    pub(super) async fn for_each_task(&self, mut visit: impl FnMut(Task<'_>)) {
        let (mut by_number, mut cursor) = (BTreeMap::new(), TaskCursor::default());
        while let Some(tasks) = self.sched.next_tasks(&mut cursor, PORTION) {
            by_number.extend(tasks.map(|task| (task.number(), TaskRef::new(task))));
            self.pause().await;
        }
        for (index, task) in by_number.into_values().enumerate() {
            self.sched.inspect(task, &mut visit);
            if index % PORTION == 0 {
                self.pause().await;
            }
        }
    }
}
