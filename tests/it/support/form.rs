//! Running one test body as each of the three task forms.

use std::io;
use std::task::Poll;

use onbeat::step::Step;
use onbeat::task::{Builder, JoinHandle};
use onbeat::{Runtime, fiber};

use super::{real_runtime, virtual_runtime};

pub type Handle = JoinHandle<io::Result<()>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Async,
    Fiber,
    Step,
}

impl Form {
    pub const ALL: [Self; 3] = [Self::Async, Self::Fiber, Self::Step];

    /// The forms in rotation.
    pub fn nth(index: usize) -> Self {
        Self::ALL[index % Self::ALL.len()]
    }

    pub fn spawn(self, work: impl Future<Output = ()> + 'static) -> Handle {
        self.spawn_with(Builder::new(), work)
    }

    pub fn spawn_on(self, runtime: &Runtime, work: impl Future<Output = ()> + 'static) -> Handle {
        runtime.enter(|| self.spawn(work))
    }

    pub fn spawn_with(self, options: Builder, work: impl Future<Output = ()> + 'static) -> Handle {
        let mut work = Box::pin(work);
        let spawned = match self {
            Self::Async => options.spawn(async {
                work.await;
                Ok(())
            }),
            Self::Fiber => options.spawn_fiber(|| Ok(fiber::wait(work)?)),
            Self::Step => options.spawn_step(move |cx| match cx.poll(&mut work) {
                Poll::Ready(()) => Ok(Step::Done),
                Poll::Pending => Ok(Step::Wait),
            }),
        };
        spawned.unwrap()
    }
}

/// Calls `test` for each form. The output of a failed test ends with the form that failed.
pub fn each_form(mut test: impl FnMut(Form)) {
    for form in Form::ALL {
        println!("as {form:?}");
        test(form);
    }
}

/// Runs `test` as a task of each form, each time on a new [`virtual_runtime`].
pub fn on_virtual_clock<F: Future<Output = ()> + 'static>(test: impl Fn(Form) -> F) {
    each_form(|form| run_as(form, &virtual_runtime(), test(form)));
}

/// Runs `test` as a task of each form, each time on a new default runtime.
pub fn on_real_clock<F: Future<Output = ()> + 'static>(test: impl Fn(Form) -> F) {
    each_form(|form| run_as(form, &real_runtime(), test(form)));
}

pub fn run_as(form: Form, runtime: &Runtime, work: impl Future<Output = ()> + 'static) {
    runtime.block_on(join(form.spawn_on(runtime, work)));
}

/// Awaits a task that must succeed.
pub async fn join(handle: Handle) {
    handle.await.unwrap().unwrap();
}

pub async fn join_all(handles: impl IntoIterator<Item = Handle>) {
    for handle in handles {
        join(handle).await;
    }
}

/// Awaits a task that must end by cancellation, which a started fiber reports as its own error.
pub async fn join_cancelled(handle: Handle) {
    let error = handle.await.unwrap_or_else(|error| Err(error.into())).unwrap_err();
    assert!(onbeat::io::is_cancelled(&error), "{error}");
}

/// Runs `test` as a fiber, on a new [`virtual_runtime`].
pub fn in_fiber(test: impl FnOnce() + 'static) {
    let runtime = virtual_runtime();
    runtime.block_on(runtime.spawn_fiber(test).unwrap()).unwrap();
}
