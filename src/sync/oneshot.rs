//! A channel for one value.
//!
//! ```
//! # onbeat::Runtime::new()?.block_on(async {
//! let (tx, rx) = onbeat::sync::oneshot::channel();
//! onbeat::spawn(async move { tx.send(42) })?;
//! assert_eq!(rx.await?, 42);
//! # std::io::Result::Ok(()) })?;
//! # std::io::Result::Ok(())
//! ```

use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use super::wait_kinds;
use super::{RecvError, SendError, TryRecvError};
use crate::driver::coop;
use crate::util::wake;

/// Makes a channel for one value.
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let shared = Rc::new(Shared {
        value: Cell::new(None),
        is_over: Cell::new(false),
        wakers: Default::default(),
    });
    (Sender(Rc::clone(&shared)), Receiver { shared, deferred: coop::Deferred::default() })
}

const RECEIVER: usize = 0;
const SENDER: usize = 1;

struct Shared<T> {
    value: Cell<Option<T>>,
    /// One end has sent, closed or gone.
    is_over: Cell<bool>,
    wakers: [Cell<Option<Waker>>; 2],
}

impl<T> Shared<T> {
    fn end(&self) {
        self.is_over.set(true);
        for waker in self.wakers.iter().filter_map(Cell::take) {
            wake(waker);
        }
    }

    fn poll_over(&self, end: usize, cx: &Context<'_>) -> Poll<()> {
        if self.is_over.get() {
            return Poll::Ready(());
        }
        let kind = if end == RECEIVER { &wait_kinds::MESSAGE } else { &wait_kinds::RECEIVER };
        kind.note();
        self.wakers[end].set(Some(cx.waker().clone()));
        // Cloning a foreign waker runs its code.
        if self.is_over.get() { Poll::Ready(()) } else { Poll::Pending }
    }
}

/// Sends the value. Dropping it unused tells the receiver that none will come.
pub struct Sender<T>(Rc<Shared<T>>);

/// A future of the value.
///
/// # Cancel safety
///
/// Awaiting `&mut receiver` can be given up at any time: the value stays for the next try.
pub struct Receiver<T> {
    shared: Rc<Shared<T>>,
    deferred: coop::Deferred,
}

impl<T> Sender<T> {
    /// Sends `value`. If the receiver is closed or gone, the error holds it.
    pub fn send(self, value: T) -> Result<(), SendError<T>> {
        if self.is_closed() {
            return Err(SendError(value));
        }
        self.0.value.set(Some(value));
        Ok(())
    }

    /// Whether the receiver is closed or gone.
    pub fn is_closed(&self) -> bool {
        self.0.is_over.get()
    }

    /// Waits until the receiver is closed or gone, so that work for it can stop.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn closed(&mut self) {
        coop::proceed().await;
        poll_fn(|cx| self.0.poll_over(SENDER, cx)).await;
    }
}

impl<T> Receiver<T> {
    /// Takes the value if it has been sent.
    pub fn try_recv(&mut self) -> Result<T, TryRecvError> {
        self.shared.value.take().ok_or(if self.shared.is_over.get() {
            TryRecvError::Closed
        } else {
            TryRecvError::Empty
        })
    }

    /// Refuses any later send. A value that was sent before can still be taken.
    pub fn close(&mut self) {
        self.shared.end();
    }
}

impl<T> Future for Receiver<T> {
    type Output = Result<T, RecvError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(self.shared.poll_over(RECEIVER, cx));
        ready!(coop::poll_spend(&mut self.deferred, cx));
        Poll::Ready(self.shared.value.take().ok_or(RecvError))
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.wakers[SENDER].take();
        self.0.end();
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.shared.wakers[RECEIVER].take();
        self.shared.end();
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("is_closed", &self.is_closed()).finish()
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}
