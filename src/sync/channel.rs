//! A bounded channel with any number of senders and receivers.
//!
//! Messages stay in one buffer. What waiters are handed is the right to a place in it, or to its
//! next message, so a cancelled waiter has nothing to put back and order is kept.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::rc::Rc;

use super::end::debug_ends;
use super::{RecvError, SendError, TryRecvError, TrySendError};
use crate::driver::wait;
use crate::sched::{RawSemaphore, Wait};

/// Makes a channel that holds up to `capacity` messages, allocating their room now.
///
/// Both ends can be cloned, and each message goes to one receiver. The channel closes when either
/// kind of end is all gone, or on `close`. Receivers then get what is left.
///
/// ```
/// # onbeat::Runtime::new()?.block_on(async {
/// let (tx, rx) = onbeat::sync::channel(8);
/// onbeat::spawn(async move { tx.send("hello").await })?;
/// assert_eq!(rx.recv().await?, "hello");
/// assert!(rx.recv().await.is_err());
/// # std::io::Result::Ok(()) })?;
/// # std::io::Result::Ok(())
/// ```
///
/// # Panics
///
/// If `capacity` is zero.
#[track_caller]
pub fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    assert!(capacity > 0, "a channel needs a capacity of at least one message");
    let mut buffer = VecDeque::new();
    // A capacity beyond all memory means no limit, and the buffer grows.
    let _ = buffer.try_reserve_exact(capacity);
    let channel = Rc::new(Channel {
        buffer: RefCell::new(buffer),
        places: RawSemaphore::new(capacity, capacity, &Wait::Room),
        messages: RawSemaphore::new(0, capacity, &Wait::Message),
        capacity,
        permits: Cell::new(0),
        senders: Cell::new(1),
        receivers: Cell::new(1),
        is_closed: Cell::new(false),
    });
    (Sender(Rc::clone(&channel)), Receiver(channel))
}

struct Channel<T> {
    buffer: RefCell<VecDeque<T>>,
    places: RawSemaphore,
    messages: RawSemaphore,
    capacity: usize,
    /// `SendPermit`s, which may still send after the channel has closed.
    permits: Cell<usize>,
    senders: Cell<usize>,
    receivers: Cell<usize>,
    is_closed: Cell<bool>,
}

impl<T> Channel<T> {
    /// Whether no receiver can get another message.
    #[inline]
    fn is_spent(&self) -> bool {
        self.is_closed.get() && self.permits.get() == 0 && self.buffer.borrow().is_empty()
    }

    #[inline]
    fn dismiss_receivers_if_spent(&self) {
        if self.is_spent() {
            self.messages.dismiss_all();
        }
    }

    fn close(&self) {
        self.is_closed.set(true);
        self.places.dismiss_all();
        self.dismiss_receivers_if_spent();
    }

    /// Waits for a place, and tells `then` whether it has one or the channel is closed.
    #[inline(always)]
    fn take_place<R>(&self, then: impl FnOnce(bool) -> R) -> impl Future<Output = R> {
        wait::take(
            &self.places,
            1,
            || self.is_closed.get(),
            #[inline(always)]
            move |taken| then(taken && !self.is_closed.get()),
        )
    }

    fn try_take_place(&self) -> Result<(), TrySendError<()>> {
        if self.is_closed.get() {
            return Err(TrySendError::Closed(()));
        }
        wait::try_take(&self.places, 1).then_some(()).ok_or(TrySendError::Full(()))
    }

    /// The caller has a place.
    #[inline(always)]
    fn push(&self, message: T) {
        self.buffer.borrow_mut().push_back(message);
        self.messages.give(1);
    }

    /// The caller has the right to a message.
    #[inline(always)]
    fn pop(&self) -> T {
        let message = self.buffer.borrow_mut().pop_front().expect("each unit stands for a message");
        self.places.give(1);
        self.dismiss_receivers_if_spent();
        message
    }
}

/// The sending end of a [`channel`].
pub struct Sender<T>(Rc<Channel<T>>);

/// The receiving end of a [`channel`].
pub struct Receiver<T>(Rc<Channel<T>>);

/// A place in a [`channel`], which is given back if it is dropped unused.
#[must_use = "the place is given back as soon as the permit is dropped"]
pub struct SendPermit<'a, T>(&'a Channel<T>);

impl<T> Sender<T> {
    /// Waits for room, and sends `message`. If the channel is closed, the error holds it.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the message was not sent, and is dropped with the future. To keep it,
    /// [`reserve`](Self::reserve) first.
    #[inline]
    pub fn send(&self, message: T) -> impl Future<Output = Result<(), SendError<T>>> {
        let channel = &*self.0;
        channel.take_place(
            #[inline(always)]
            move |has_place| {
                if !has_place {
                    return Err(SendError(message));
                }
                channel.push(message);
                Ok(())
            },
        )
    }

    /// Sends `message` if that needs no wait. Otherwise the error holds it.
    #[inline]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        if let Err(error) = self.0.try_take_place() {
            return Err(error.map(|()| message));
        }
        self.0.push(message);
        Ok(())
    }

    /// Waits for room, and keeps it for a message that is sent later.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, it has taken nothing.
    pub fn reserve(&self) -> impl Future<Output = Result<SendPermit<'_, T>, SendError<()>>> {
        self.0.take_place(|has_place| has_place.then(|| self.permit()).ok_or(SendError(())))
    }

    /// As [`reserve`](Self::reserve), if that needs no wait.
    pub fn try_reserve(&self) -> Result<SendPermit<'_, T>, TrySendError<()>> {
        self.0.try_take_place().map(|()| self.permit())
    }

    fn permit(&self) -> SendPermit<'_, T> {
        self.0.permits.set(self.0.permits.get() + 1);
        SendPermit(&self.0)
    }
}

impl<T> SendPermit<'_, T> {
    /// Sends `message`, even if the channel has closed since. If every receiver is gone, the error
    /// holds it.
    pub fn send(self, message: T) -> Result<(), SendError<T>> {
        let channel = self.0;
        if channel.receivers.get() == 0 {
            return Err(SendError(message));
        }
        std::mem::forget(self);
        channel.permits.set(channel.permits.get() - 1);
        channel.push(message);
        Ok(())
    }
}

impl<T> Drop for SendPermit<'_, T> {
    fn drop(&mut self) {
        self.0.permits.set(self.0.permits.get() - 1);
        self.0.places.give(1);
        self.0.dismiss_receivers_if_spent();
    }
}

impl<T> fmt::Debug for SendPermit<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SendPermit")
    }
}

impl<T> Receiver<T> {
    /// Waits for a message. It fails once the channel is closed and empty.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no message was taken.
    #[inline]
    pub fn recv(&self) -> impl Future<Output = Result<T, RecvError>> {
        let channel = &*self.0;
        wait::take(
            &channel.messages,
            1,
            || channel.is_spent(),
            #[inline(always)]
            move |taken| if taken { Ok(channel.pop()) } else { Err(RecvError) },
        )
    }

    /// Takes a message if that needs no wait.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        if wait::try_take(&self.0.messages, 1) {
            return Ok(self.0.pop());
        }
        Err(if self.0.is_spent() { TryRecvError::Closed } else { TryRecvError::Empty })
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        if self.0.senders.replace(self.0.senders.get() - 1) == 1 {
            self.0.close();
        }
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        if self.0.receivers.replace(self.0.receivers.get() - 1) == 1 {
            self.0.close();
            // A message may hold what someone waits for, such as the sender of a reply.
            drop(self.0.buffer.take());
        }
    }
}

macro_rules! end {
    ($name:ident, $count:ident) => {
        impl<T> $name<T> {
            /// Closes the channel for all senders. Receivers still get what it holds.
            pub fn close(&self) {
                self.0.close();
            }

            /// Whether the channel is closed.
            pub fn is_closed(&self) -> bool {
                self.0.is_closed.get()
            }

            /// How many messages it holds.
            pub fn len(&self) -> usize {
                self.0.buffer.borrow().len()
            }

            /// Whether it holds no message.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// How many messages it can hold.
            pub fn capacity(&self) -> usize {
                self.0.capacity
            }
        }

        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                self.0.$count.set(self.0.$count.get() + 1);
                Self(Rc::clone(&self.0))
            }
        }
    };
}

end!(Sender, senders);
end!(Receiver, receivers);
debug_ends!(Sender, Receiver);
