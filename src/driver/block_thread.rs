//! Waiting for a future on a thread that has no runtime.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks the thread until `future` is ready. It is also polled after each `recheck`, if that gives
/// a time. `what` names the public call.
#[track_caller]
pub(crate) fn block_thread_on<F: Future>(
    what: &str,
    future: F,
    recheck: impl Fn() -> Option<Duration>,
) -> F::Output {
    thread_local!(static WAKER: Waker = Arc::new(Unpark(thread::current())).into());

    assert!(
        !super::context::is_driving(),
        "`{what}` would block the onbeat runtime that called it: await instead, or use `fiber::wait`"
    );
    let (mut future, waker) = (pin!(future), WAKER.with(Waker::clone));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        match recheck() {
            Some(timeout) => thread::park_timeout(timeout),
            None => thread::park(),
        }
    }
}
