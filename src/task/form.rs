//! How each form of task becomes a body. Every way to spawn (plain, scoped, remote, or waiting for
//! room) is generic over this.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::driver::Driver;
use crate::sched::{Body, Outcome, SpawnError, Task};

pub(crate) trait Spawnable: Body + Sized {
    /// What the user hands over: a future or a closure.
    type Work;
    /// What the body needs from the runtime.
    type Resources;

    /// The size of the stack that it needs, given the size that was `asked` for.
    #[inline]
    fn stack_bytes(_: &Driver, _asked: Option<usize>) -> Option<usize> {
        None
    }

    /// The part that can fail. It comes first, so that the work is still whole if it does.
    fn reserve(driver: &Driver, stack_size: Option<usize>) -> Result<Self::Resources, SpawnError>;

    fn new(work: Self::Work, resources: Self::Resources) -> Self;
}

/// The items of a [`Spawnable`] that needs nothing from the runtime.
macro_rules! no_resources {
    () => {
        type Resources = ();

        #[inline]
        fn reserve(
            _: &$crate::driver::Driver,
            _: Option<usize>,
        ) -> Result<(), $crate::sched::SpawnError> {
            Ok(())
        }
    };
}
pub(crate) use no_resources;

pin_project_lite::pin_project! {
    /// The body of an async task.
    pub(crate) struct AsyncTask<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Body for AsyncTask<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, task: Task<'_>) -> Poll<Outcome<F::Output>> {
        self.project().future.poll(&mut Context::from_waker(&task.waker())).map(Ok)
    }
}

impl<F: Future> Spawnable for AsyncTask<F> {
    type Work = F;

    no_resources!();

    #[inline]
    fn new(future: F, (): ()) -> Self {
        Self { future }
    }
}
