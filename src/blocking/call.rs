//! A closure as a job, and the place where its outcome waits.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

use crate::driver::Job;
use crate::sched::{Wait, note_wait, wake_waiter};
use crate::task::JoinError;

pub(super) struct Outcome<T>(Mutex<Stage<T>>);

enum Stage<T> {
    Unfinished(Option<Waker>),
    Finished(Result<T, JoinError>),
    Taken,
}

struct Call<F, T> {
    /// In a mutex only so that the job is `Sync`.
    work: Mutex<F>,
    promise: Promise<T>,
}

/// Resolves the outcome as cancelled, if it is dropped before it is kept.
struct Promise<T>(Option<Arc<Outcome<T>>>);

pub(super) fn new<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> (Arc<dyn Job>, Arc<Outcome<T>>) {
    let outcome = Arc::new(Outcome(Mutex::new(Stage::Unfinished(None))));
    let promise = Promise(Some(Arc::clone(&outcome)));
    (Arc::new(Call { work: Mutex::new(work), promise }), outcome)
}

impl<F: FnOnce() -> T + Send, T: Send> Job for Call<F, T> {
    fn run(self: Arc<Self>) {
        let Call { work, mut promise } = Arc::into_inner(self).expect("only the queue has a call");
        let work = work.into_inner().unwrap_or_else(PoisonError::into_inner);
        let result = catch_unwind(AssertUnwindSafe(work));
        promise.keep(result.map_err(|payload| JoinError::panicked(None, payload)));
    }
}

impl<T> Promise<T> {
    fn keep(&mut self, result: Result<T, JoinError>) {
        let Some(outcome) = self.0.take() else { return };
        let before = mem::replace(&mut *outcome.lock(), Stage::Finished(result));
        if let Stage::Unfinished(Some(waker)) = before {
            wake_waiter(waker);
        }
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        self.keep(Err(JoinError::CANCELLED));
    }
}

impl<T> Outcome<T> {
    fn lock(&self) -> MutexGuard<'_, Stage<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_finished(&self) -> bool {
        !matches!(*self.lock(), Stage::Unfinished(_))
    }

    /// Takes the result, which is `None` the second time. If there is none yet, keeps `waker`.
    pub(super) fn poll(&self, mut waker: Option<Waker>) -> Poll<Option<Result<T, JoinError>>> {
        let mut stage = self.lock();
        if let Stage::Unfinished(kept) = &mut *stage {
            // The old waker is dropped after the lock.
            if waker.is_some() {
                note_wait(Wait::Job);
                mem::swap(kept, &mut waker);
            }
            return Poll::Pending;
        }
        match mem::replace(&mut *stage, Stage::Taken) {
            Stage::Finished(result) => Poll::Ready(Some(result)),
            _ => Poll::Ready(None),
        }
    }
}
