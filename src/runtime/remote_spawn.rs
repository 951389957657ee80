//! A task of any form as a command: work that is sent now, and spawned by another thread.

use std::any::Any;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::capacity;
use crate::driver::Driver;
use crate::driver::inject::{Injected, Placement, SpawnCommand};
use crate::sched::{Body, Outcome, Promise, Site, Task, bytes_of};
use crate::task::{Builder, Spawnable, no_resources};

/// A form of task whose work and output can cross threads. The body itself never does.
pub(super) trait RemoteForm:
    Spawnable<Work: Send + 'static, Output: Send + 'static> + 'static
{
}

impl<B: Spawnable<Work: Send + 'static, Output: Send + 'static> + 'static> RemoteForm for B {}

pub(super) struct RemoteSpawn<B: Spawnable> {
    /// `None` once it has been spawned, or given back.
    pub(super) work: Option<B::Work>,
    pub(super) promise: Promise<B::Output>,
    pub(super) options: Option<Arc<Builder>>,
    pub(super) site: Site,
}

impl<B: RemoteForm> SpawnCommand for RemoteSpawn<B> {
    fn fits(&self, driver: &Driver) -> bool {
        let asked = self.options.as_ref().and_then(|options| options.stack_size);
        capacity::shortage(driver, bytes_of::<Injected<B>>(), || B::stack_bytes(driver, asked))
            .is_none()
    }

    fn spawn(&mut self, driver: &Driver, placement: Placement) {
        let sched = driver.scheduler();
        let mut builder = self.options.as_deref().cloned().unwrap_or_default();
        builder.options.priority = Some(placement.priority);
        builder.options.site = Some(self.site);
        if placement.at_front {
            builder.options.rare().at_front = true;
        }
        let spawned = B::reserve(driver, builder.stack_size).and_then(|resources| {
            sched.spawn(&mut builder.options, || {
                let work = self.work.take().expect("a command is spawned once");
                Injected::new(driver, placement.priority, B::new(work, resources))
            })
        });
        let promise = mem::replace(&mut self.promise, Promise::DETACHED);
        match spawned {
            Ok(handle) => {
                if placement.is_cancelled {
                    handle.cancel();
                }
                promise.connect(handle);
            }
            Err(error) => {
                sched.report_panic_in(|| drop(self.work.take()));
                if let Some(unseen) = promise.refuse(error) {
                    sched.report(unseen);
                }
            }
        }
    }

    fn work(&mut self) -> &mut dyn Any {
        &mut self.work
    }
}

pin_project_lite::pin_project! {
    /// An async task whose future a closure makes at the first poll.
    pub(super) struct LazyTask<W, F> {
        make: Option<W>,
        #[pin]
        future: Option<F>,
    }
}

impl<W: FnOnce() -> F, F: Future> Body for LazyTask<W, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, task: Task<'_>) -> Poll<Outcome<F::Output>> {
        let mut this = self.project();
        if let Some(make) = this.make.take() {
            this.future.set(Some(make()));
        }
        let future = this.future.as_pin_mut().expect("made at the first poll");
        future.poll(&mut Context::from_waker(&task.waker())).map(Ok)
    }
}

impl<W: FnOnce() -> F, F: Future> Spawnable for LazyTask<W, F> {
    type Work = W;

    no_resources!();

    fn new(make: W, (): ()) -> Self {
        Self { make: Some(make), future: None }
    }
}

/// A closure that is the whole task.
pub(super) struct CallTask<W>(Option<W>);

impl<W> Unpin for CallTask<W> {}

impl<W: FnOnce() -> T, T> Body for CallTask<W> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, _: Task<'_>) -> Poll<Outcome<T>> {
        Poll::Ready(Ok(self.0.take().expect("a call is polled once")()))
    }
}

impl<W: FnOnce() -> T, T> Spawnable for CallTask<W> {
    type Work = W;

    no_resources!();

    fn new(work: W, (): ()) -> Self {
        Self(Some(work))
    }
}
