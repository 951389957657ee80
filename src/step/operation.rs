//! A future that the runtime keeps and polls on a step task's behalf.

use std::any::{Any, type_name};
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::driver::Driver;
use crate::sched::{Exhausted, PoolBox, Task};

pub(super) struct Operation(PoolBox<dyn Erased>);

trait Erased {
    /// True once the output is there.
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> bool;

    /// An `Option` of the output, and the name of the output's type.
    fn output(self: Pin<&mut Self>) -> (&mut dyn Any, &'static str);
}

pin_project_lite::pin_project! {
    struct MaybeDone<F: Future> {
        #[pin]
        future: Option<F>,
        output: Option<F::Output>,
    }
}

impl<F: Future + 'static> Erased for MaybeDone<F> {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> bool {
        let mut this = self.project();
        if let Some(Poll::Ready(output)) =
            this.future.as_mut().as_pin_mut().map(|future| future.poll(cx))
        {
            *this.output = Some(output);
            this.future.set(None);
        }
        this.output.is_some()
    }

    fn output(self: Pin<&mut Self>) -> (&mut dyn Any, &'static str) {
        (self.project().output, type_name::<F::Output>())
    }
}

impl Operation {
    pub(super) fn new(driver: &Driver, future: impl Future + 'static) -> Result<Self, Exhausted> {
        PoolBox::<dyn Erased>::new::<MaybeDone<_>>(
            driver.scheduler(),
            MaybeDone { future: Some(future), output: None },
            |it| it,
        )
        .map(Self)
    }

    /// True once the future has completed.
    pub(super) fn poll(&mut self, task: Task<'_>) -> bool {
        self.0.as_mut().poll(&mut Context::from_waker(&task.waker()))
    }

    /// The future has completed.
    #[track_caller]
    pub(super) fn into_output<T: 'static>(mut self) -> T {
        let (output, actual) = self.0.as_mut().output();
        match output.downcast_mut().and_then(Option::take) {
            Some(output) => output,
            None => panic!(
                "a step asked for a `{}`, but it waited on a future of `{actual}`",
                type_name::<T>()
            ),
        }
    }
}
