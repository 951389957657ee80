//! A bounded MPMC channel for one thread.
//!
//! Messages stay in one buffer. What waiters are handed is the right to a place in it, or to its
//! next message, so a cancelled waiter has nothing to put back and order is kept.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::rc::Rc;

use super::end::channel_end;
use super::wait_kinds::{MESSAGE, ROOM};
use super::{RecvError, SendError, TryRecvError, TrySendError};
use crate::driver::acquire::{acquire, add_holder, try_acquire};
use crate::sched::{HolderKey, RawSemaphore};

/// A new channel has room to note the holders of this many [`SendPermit`]s.
const RESERVED_PLACES: usize = 16;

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
#[doc(alias("mpsc", "mpmc"))]
#[track_caller]
pub fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    assert!(capacity > 0, "a channel needs a capacity of at least one message");
    let mut buffer = VecDeque::new();
    // A capacity beyond all memory means no limit, and the buffer grows.
    let _ = buffer.try_reserve_exact(capacity);
    let channel = Rc::new(Channel {
        buffer: RefCell::new(buffer),
        places: RawSemaphore::new(capacity, capacity, &ROOM),
        messages: RawSemaphore::new(0, capacity, &MESSAGE),
        capacity,
        permits: Cell::new(0),
        senders: Cell::new(1),
        receivers: Cell::new(1),
        is_closed: Cell::new(false),
    });
    channel.places.reserve_holders(capacity.min(RESERVED_PLACES));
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
    fn add_sender(&self) {
        self.senders.update(|senders| senders + 1);
    }

    fn add_receiver(&self) {
        self.receivers.update(|receivers| receivers + 1);
    }

    fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    fn len(&self) -> usize {
        self.buffer.borrow().len()
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    /// Whether no receiver can get another message.
    #[inline]
    fn is_exhausted(&self) -> bool {
        self.is_closed.get() && self.permits.get() == 0 && self.buffer.borrow().is_empty()
    }

    #[inline]
    fn notify_receivers_if_exhausted(&self) {
        if self.is_exhausted() {
            self.messages.notify_all();
        }
    }

    fn close(&self) {
        self.is_closed.set(true);
        self.places.notify_all();
        self.notify_receivers_if_exhausted();
    }

    /// Waits for a place, and tells `then` whether it has one or the channel is closed.
    #[inline]
    fn take_place<R>(&self, then: impl FnOnce(bool) -> R) -> impl Future<Output = R> {
        acquire(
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
        try_acquire(&self.places, 1).then_some(()).ok_or(TrySendError::Full(()))
    }

    /// The caller has a place.
    #[inline(always)]
    fn push(&self, message: T) {
        self.buffer.borrow_mut().push_back(message);
        self.messages.release(1);
    }

    /// The caller has the right to a message.
    #[inline(always)]
    fn pop(&self) -> T {
        let message =
            self.buffer.borrow_mut().pop_front().expect("each permit stands for a message");
        self.places.release(1);
        self.notify_receivers_if_exhausted();
        message
    }
}

/// The sending end of a [`channel`].
pub struct Sender<T>(Rc<Channel<T>>);

/// The receiving end of a [`channel`].
pub struct Receiver<T>(Rc<Channel<T>>);

/// A place in a [`channel`], which is given back if it is dropped unused.
#[must_use = "the place is given back as soon as the permit is dropped"]
pub struct SendPermit<'a, T>(&'a Channel<T>, Option<HolderKey>);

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
        SendPermit(&self.0, add_holder(&self.0.places))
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
        let holder = self.1;
        std::mem::forget(self);
        channel.permits.set(channel.permits.get() - 1);
        channel.push(message);
        channel.places.release_held(holder, 0);
        Ok(())
    }
}

impl<T> Drop for SendPermit<'_, T> {
    fn drop(&mut self) {
        self.0.permits.set(self.0.permits.get() - 1);
        self.0.places.release_held(self.1, 1);
        self.0.notify_receivers_if_exhausted();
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
        acquire(
            &channel.messages,
            1,
            || channel.is_exhausted(),
            #[inline(always)]
            move |taken| if taken { Ok(channel.pop()) } else { Err(RecvError) },
        )
    }

    /// Takes a message if that needs no wait.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        if try_acquire(&self.0.messages, 1) {
            return Ok(self.0.pop());
        }
        Err(if self.0.is_exhausted() { TryRecvError::Closed } else { TryRecvError::Empty })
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

channel_end!(len: "How many messages it holds.", is_empty: "Whether it holds no message.");
