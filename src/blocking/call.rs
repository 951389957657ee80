//! A closure as a job, and the cell where its outcome waits.

use std::sync::Arc;

use crate::offload::Job;
use crate::sched::{JoinError, Outcome};
use crate::util::sync::Mutex;
use crate::util::{ResultCell, unwind, wake};

pub(super) type SharedOutcome<T> = Arc<Mutex<ResultCell<Outcome<T>>>>;

struct Call<F, T> {
    /// In a mutex only so that the job is `Sync`.
    work: Mutex<F>,
    resolver: Resolver<T>,
}

/// Resolves the outcome as cancelled, if it is dropped unused.
struct Resolver<T>(Option<SharedOutcome<T>>);

pub(super) fn new<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> (Arc<dyn Job>, SharedOutcome<T>) {
    let outcome = SharedOutcome::default();
    let resolver = Resolver(Some(Arc::clone(&outcome)));
    (Arc::new(Call { work: Mutex::new(work), resolver }), outcome)
}

impl<F: FnOnce() -> T + Send, T: Send> Job for Call<F, T> {
    fn run(self: Arc<Self>) {
        let Call { work, mut resolver } = Arc::into_inner(self).expect("only the queue has a call");
        let result = unwind::catch(work.into_inner());
        resolver.resolve(result.map_err(|payload| JoinError::panicked(None, payload)));
    }
}

impl<T> Resolver<T> {
    fn resolve(&mut self, outcome: Outcome<T>) {
        let Some(shared) = self.0.take() else { return };
        let waker = shared.lock().set(outcome);
        if let Some(waker) = waker {
            wake(waker);
        }
    }
}

impl<T> Drop for Resolver<T> {
    fn drop(&mut self) {
        self.resolve(Err(JoinError::CANCELLED));
    }
}
