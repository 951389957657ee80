//! Each form of task as a command: work that is sent now, and spawned by another thread.

use std::any::Any;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{io, mem};

use crate::driver::{Driver, Injected, SpawnCommand, Start};
use crate::fiber::{self, Fiber};
use crate::sched::{Async, Body, Outcome, Promise, Site, SpawnError, Task, bytes_of};
use crate::step::{self, Step, StepTask};
use crate::task::Builder;

/// How work of type `W` becomes a task's body.
pub(super) trait Form<W>: 'static {
    type Body: Body<Output: Send + 'static> + 'static;

    /// Takes the work out of `work`, unless it fails.
    fn prepare(
        driver: &Driver,
        stack_size: Option<usize>,
        work: &mut Option<W>,
    ) -> Result<impl FnOnce() -> Self::Body, SpawnError>;

    fn stack_bytes(_: &Driver, _asked: Option<usize>) -> Option<usize> {
        None
    }
}

pub(super) type OutputOf<F, W> = <<F as Form<W>>::Body as Body>::Output;

pub(super) struct RemoteSpawn<F: Form<W>, W> {
    pub(super) work: Option<W>,
    pub(super) promise: Promise<OutputOf<F, W>>,
    pub(super) options: Option<Arc<Builder>>,
    pub(super) site: Site,
    pub(super) form: PhantomData<fn() -> F>,
}

impl<F: Form<W>, W: Send + 'static> SpawnCommand for RemoteSpawn<F, W> {
    fn fits(&self, driver: &Driver) -> bool {
        let asked = self.options.as_ref().and_then(|options| options.stack_size);
        driver.shortage(bytes_of::<Injected<F::Body>>(), || F::stack_bytes(driver, asked)).is_none()
    }

    fn start(&mut self, driver: &Driver, how: Start) {
        let mut builder = self.options.as_deref().cloned().unwrap_or_default();
        builder.options.priority = Some(how.priority);
        builder.options.site = Some(self.site);
        if how.at_front {
            builder.options.rare().at_front = true;
        }
        let spawned = F::prepare(driver, builder.stack_size, &mut self.work).and_then(|body| {
            driver.sched.spawn(&mut builder.options, || Injected::new(driver, how.priority, body()))
        });
        let promise = mem::replace(&mut self.promise, Promise::NOBODY);
        match spawned {
            Ok(handle) => {
                if how.is_cancelled {
                    handle.cancel();
                }
                promise.follow(handle);
            }
            Err(error) => {
                driver.discard(self.work.take());
                promise.refuse(error).into_iter().for_each(|unheard| driver.sched.report(unheard));
            }
        }
    }

    fn as_any(&mut self) -> &mut dyn Any {
        &mut self.work
    }
}

fn unpack<W>(work: &mut Option<W>) -> W {
    work.take().expect("a command starts once")
}

pub(super) struct AsyncForm;

impl<W: Future<Output: Send + 'static> + 'static> Form<W> for AsyncForm {
    type Body = Async<W>;

    fn prepare(
        _: &Driver,
        _: Option<usize>,
        work: &mut Option<W>,
    ) -> Result<impl FnOnce() -> Async<W>, SpawnError> {
        Ok(|| Async { future: unpack(work) })
    }
}

pub(super) struct FiberForm;

impl<W: FnOnce() -> T + 'static, T: Send + 'static> Form<W> for FiberForm {
    type Body = Fiber<W, T>;

    fn prepare(
        driver: &Driver,
        stack_size: Option<usize>,
        work: &mut Option<W>,
    ) -> Result<impl FnOnce() -> Fiber<W, T>, SpawnError> {
        let stack = fiber::reserve_stack::<W, T>(driver, stack_size)?;
        Ok(|| Fiber::new(unpack(work), stack))
    }

    fn stack_bytes(driver: &Driver, asked: Option<usize>) -> Option<usize> {
        Some(fiber::stack_bytes::<W, T>(driver, asked))
    }
}

pub(super) struct StepForm;

impl<W: FnMut(&mut step::Context<'_>) -> io::Result<Step> + 'static> Form<W> for StepForm {
    type Body = StepTask<W>;

    fn prepare(
        _: &Driver,
        _: Option<usize>,
        work: &mut Option<W>,
    ) -> Result<impl FnOnce() -> StepTask<W>, SpawnError> {
        Ok(|| StepTask::new(unpack(work)))
    }
}

/// A closure that makes the future at the task's first poll.
pub(super) struct LocalForm;

pin_project_lite::pin_project! {
    pub(super) struct Local<W, F> {
        make: Option<W>,
        #[pin]
        future: Option<F>,
    }
}

impl<W: FnOnce() -> F + 'static, F: Future<Output: Send + 'static> + 'static> Form<W>
    for LocalForm
{
    type Body = Local<W, F>;

    fn prepare(
        _: &Driver,
        _: Option<usize>,
        work: &mut Option<W>,
    ) -> Result<impl FnOnce() -> Local<W, F>, SpawnError> {
        Ok(|| Local { make: work.take(), future: None })
    }
}

impl<W: FnOnce() -> F, F: Future> Body for Local<W, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, task: Task) -> Poll<Outcome<F::Output>> {
        let mut this = self.project();
        if let Some(make) = this.make.take() {
            this.future.set(Some(make()));
        }
        let future = this.future.as_pin_mut().expect("made at the first poll");
        future.poll(&mut Context::from_waker(&task.waker())).map(Ok)
    }
}

/// A closure that is the whole task.
pub(super) struct CallForm;

pub(super) struct Call<W>(Option<W>);

impl<W> Unpin for Call<W> {}

impl<W: FnOnce() -> T + 'static, T: Send + 'static> Form<W> for CallForm {
    type Body = Call<W>;

    fn prepare(
        _: &Driver,
        _: Option<usize>,
        work: &mut Option<W>,
    ) -> Result<impl FnOnce() -> Call<W>, SpawnError> {
        Ok(|| Call(work.take()))
    }
}

impl<W: FnOnce() -> T, T> Body for Call<W> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, _: Task) -> Poll<Outcome<T>> {
        Poll::Ready(Ok(unpack(&mut self.0)()))
    }
}
