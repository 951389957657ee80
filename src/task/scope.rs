//! Concurrent futures that borrow from an async task.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::task::{Poll, Waker};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::driver::coop;
use crate::sync::oneshot;
use crate::util::wake;

type Child<'env> = Pin<Box<dyn Future<Output = ()> + 'env>>;

/// Runs `body`, and the children that it starts, which may borrow from the caller. Ends when all of
/// them have, with the output of `body`.
///
/// The children are polled by this future, so forgetting it stops them and is sound. That makes
/// them part of the calling task: they have its priority, a panic in one is a panic of the task,
/// and each is boxed. [`fiber::scope`](crate::fiber::scope) starts real tasks that borrow.
///
/// ```
/// # onbeat::Runtime::new()?.block_on(async {
/// let mut halves = [vec![1, 2], vec![3, 4]];
/// onbeat::task::scope(async |scope| {
///     for half in &mut halves {
///         scope.spawn(async move { half.reverse() });
///     }
/// })
/// .await;
/// # });
/// # std::io::Result::Ok(())
/// ```
///
/// A child cannot borrow what may be gone before it ends, such as a local of `body`:
///
/// ```compile_fail,E0597
/// onbeat::task::scope(async |scope| {
///     let local = 7;
///     let borrowed = &local;
///     scope.spawn(async move { *borrowed });
/// });
/// ```
///
/// Nor can a scope that may still be polled outlive what its children borrow:
///
/// ```compile_fail,E0505
/// # async fn parent() {
/// let text = String::new();
/// let borrowed = &text;
/// let running = onbeat::task::scope(async move |scope| _ = scope.spawn(async move { borrowed.len() }));
/// drop(text);
/// running.await;
/// # }
/// ```
///
/// # Cancel safety
///
/// If it is cancelled, `body` and the children are dropped where they wait.
pub async fn scope<'env, R>(body: impl AsyncFnOnce(Scope<'env>) -> R) -> R {
    coop::proceed().await;
    let spawned = Rc::new(Spawned::default());
    let mut children = FuturesUnordered::new();
    let (mut body, mut output) = (pin!(body(Scope(Rc::downgrade(&spawned)))), None);
    poll_fn(|cx| {
        spawned.waker.take();
        if output.is_none()
            && let Poll::Ready(done) = body.as_mut().poll(cx)
        {
            output = Some(done);
        }
        children.extend(spawned.children.borrow_mut().drain(..));
        while let Poll::Ready(Some(())) = children.poll_next_unpin(cx) {}

        // First, as cloning a foreign waker runs its code.
        spawned.waker.set(Some(cx.waker().clone()));
        if !spawned.children.borrow().is_empty() {
            cx.waker().wake_by_ref();
        } else if let Some(output) = output.take_if(|_| children.is_empty()) {
            return Poll::Ready(output);
        }
        Poll::Pending
    })
    .await
}

/// Children that have yet to be polled.
#[derive(Default)]
struct Spawned<'env> {
    children: RefCell<Vec<Child<'env>>>,
    waker: Cell<Option<Waker>>,
}

/// Starts the children of a [`scope`]. A clone lets a child start more.
#[derive(Clone)]
pub struct Scope<'env>(Weak<Spawned<'env>>);

impl<'env> Scope<'env> {
    /// Starts a child. Await the receiver for its output, or drop it: the child runs either way.
    /// If the scope is over, the child is dropped and the receiver fails.
    pub fn spawn<T: 'env>(&self, future: impl Future<Output = T> + 'env) -> oneshot::Receiver<T> {
        let (sender, receiver) = oneshot::channel();
        if let Some(spawned) = self.0.upgrade() {
            spawned.children.borrow_mut().push(Box::pin(async { _ = sender.send(future.await) }));
            if let Some(waker) = spawned.waker.take() {
                wake(waker);
            }
        }
        receiver
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
