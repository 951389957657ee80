//! A bounded MPMC channel between runtimes and plain threads.
//!
//! Both ends are `Send + Sync` and can be cloned. Each has an async form, a blocking form for plain
//! threads, and a `try` form. Messages keep their order. The waiter of the greatest priority
//! goes first, and a plain thread counts as `NORMAL`.
//!
//! ```
//! let (tx, rx) = onbeat::sync::remote::channel(64);
//! std::thread::spawn(move || tx.send_blocking("from a plain thread"));
//!
//! let message = onbeat::Runtime::new()?.block_on(rx.recv())?;
//! # std::io::Result::Ok(())
//! ```

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use super::end::channel_end;
use super::wait_kinds::{MESSAGE, ROOM};
use super::{RecvError, SendError, TryRecvError, TrySendError};
use crate::driver::{self, block_thread_on, coop, waiting_level};
use crate::sched::WaitKind;
use crate::time;
use crate::util::{MpmcChannel, QueueError};

/// Makes a channel that holds up to `capacity` messages, allocating and touching their room now.
///
/// It closes when either kind of end is all gone, or on `close`. Receivers then get what is left.
///
/// # Panics
///
/// If `capacity` is zero, or more than there is memory for.
#[track_caller]
pub fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    assert!(capacity > 0, "a channel needs a capacity of at least one message");
    let channel = Arc::new(Channel {
        inner: MpmcChannel::new(capacity).expect("no memory for a channel of this capacity"),
        senders: AtomicUsize::new(1),
        receivers: AtomicUsize::new(1),
        realtime_senders: AtomicUsize::new(0),
        recheck_nanos: AtomicU64::new(u64::MAX),
    });
    (Sender(Arc::clone(&channel)), Receiver(channel))
}

struct Channel<T> {
    inner: MpmcChannel<T>,
    senders: AtomicUsize,
    receivers: AtomicUsize,
    /// How many `RealtimeSender`s there are, and the shortest period that any has asked for.
    realtime_senders: AtomicUsize,
    recheck_nanos: AtomicU64,
}

impl<T> Channel<T> {
    fn add_sender(&self) {
        self.senders.fetch_add(1, Relaxed);
    }

    fn add_receiver(&self) {
        self.receivers.fetch_add(1, Relaxed);
    }

    fn close(&self) {
        self.inner.close();
    }

    fn is_closed(&self) -> bool {
        self.inner.queue.is_closed()
    }

    fn len(&self) -> usize {
        self.inner.queue.len()
    }

    fn capacity(&self) -> usize {
        self.inner.queue.capacity()
    }

    /// How soon a waiter must check again by itself.
    fn recheck(&self) -> Option<Duration> {
        (self.realtime_senders.load(Acquire) > 0)
            .then(|| Duration::from_nanos(self.recheck_nanos.load(Relaxed)))
    }

    /// Polls `future` also each time that a real-time send, which wakes nobody, may have happened.
    async fn rechecking<F: Future>(&self, kind: &'static WaitKind, future: F) -> F::Output {
        let (mut future, mut timer) = (pin!(future), pin!(None));
        poll_fn(|cx| {
            let polled = kind.note_if_pending(future.as_mut().poll(cx));
            if polled.is_pending()
                && let Some(period) = self.recheck()
            {
                timer.set(Some(time::sleep(period)));
                let has_timers = driver::with(|driver| driver.is_some());
                assert!(has_timers, "with a `RealtimeSender`, a channel is awaited inside an onbeat runtime, or with its blocking calls");
                if timer.as_mut().as_pin_mut().is_some_and(|timer| timer.poll(cx).is_ready()) {
                    cx.waker().wake_by_ref();
                }
            }
            polled
        })
        .await
    }
}

/// The sending end of a [`channel`].
pub struct Sender<T>(Arc<Channel<T>>);

/// The receiving end of a [`channel`].
pub struct Receiver<T>(Arc<Channel<T>>);

/// A sender for a hard real-time thread, such as an audio callback. See [`Sender::into_realtime`].
pub struct RealtimeSender<T>(Sender<T>);

fn refusal<T>((error, message): (QueueError, T)) -> TrySendError<T> {
    match error {
        QueueError::WouldBlock => TrySendError::Full(message),
        QueueError::Closed => TrySendError::Closed(message),
    }
}

impl<T> Sender<T> {
    /// Waits for room, and sends `message`. If the channel is closed, the error holds it.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the message was not sent, and is dropped with the future.
    #[inline]
    pub async fn send(&self, message: T) -> Result<(), SendError<T>> {
        coop::proceed().await;
        match self.try_send(message) {
            Err(TrySendError::Full(message)) => self
                .0
                .rechecking(&ROOM, self.0.inner.send(waiting_level, message))
                .await
                .map_err(SendError),
            sent => sent.map_err(|error| SendError(error.into_inner())),
        }
    }

    /// As [`send`](Self::send), blocking a plain thread.
    ///
    /// # Panics
    ///
    /// If it has to wait inside a task.
    #[inline]
    #[track_caller]
    #[doc(alias = "blocking_send")]
    pub fn send_blocking(&self, message: T) -> Result<(), SendError<T>> {
        match self.try_send(message) {
            Err(TrySendError::Full(message)) => {
                block_thread_on("send_blocking", self.0.inner.send(waiting_level, message), || {
                    self.0.recheck()
                })
                .map_err(SendError)
            }
            sent => sent.map_err(|error| SendError(error.into_inner())),
        }
    }

    /// Sends `message` if there is room. Otherwise the error holds it. Waking a receiver may take a
    /// lock and a system call.
    #[inline]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.0.inner.push(message).map(drop).map_err(refusal)
    }

    /// Turns this into a sender that never locks, allocates or makes a system call.
    ///
    /// Without a system call nobody can be woken. So while such a sender exists, a waiting receiver
    /// polls for messages by itself, every `period`, and so does a waiting sender. That takes a
    /// timer: awaiting the channel outside an onbeat runtime then panics. The blocking calls work.
    /// A period under 1 µs counts as that.
    pub fn into_realtime(self, period: Duration) -> RealtimeSender<T> {
        // A waiter that is always due would keep a virtual clock from moving.
        let period = period.max(Duration::from_micros(1));
        self.0.recheck_nanos.fetch_min(period.as_nanos().try_into().unwrap_or(u64::MAX), Relaxed);
        self.0.realtime_senders.fetch_add(1, AcqRel);
        self.0.inner.notify_all();
        RealtimeSender(self)
    }
}

impl<T> RealtimeSender<T> {
    /// Sends `message` if there is room. Otherwise the error holds it, so that nothing is dropped
    /// here. It never waits for another thread. Dropping the sender is not real-time safe.
    #[inline]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.0.0.inner.queue.push(message).map(|_found_by_recheck| ()).map_err(refusal)
    }
}

impl<T> Drop for RealtimeSender<T> {
    fn drop(&mut self) {
        self.0.0.realtime_senders.fetch_sub(1, AcqRel);
        self.0.0.inner.notify_all();
    }
}

impl<T> fmt::Debug for RealtimeSender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RealtimeSender").field(&self.0).finish()
    }
}

impl<T> Receiver<T> {
    /// Waits for a message. It fails once the channel is closed and empty.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no message was taken.
    #[inline]
    pub async fn recv(&self) -> Result<T, RecvError> {
        coop::proceed().await;
        match self.try_recv() {
            Err(TryRecvError::Empty) => {
                self.0.rechecking(&MESSAGE, self.0.inner.recv(waiting_level)).await.ok_or(RecvError)
            }
            received => received.map_err(|_| RecvError),
        }
    }

    /// As [`recv`](Self::recv), blocking a plain thread.
    ///
    /// # Panics
    ///
    /// If it has to wait inside a task.
    #[inline]
    #[track_caller]
    #[doc(alias = "blocking_recv")]
    pub fn recv_blocking(&self) -> Result<T, RecvError> {
        match self.try_recv() {
            Err(TryRecvError::Empty) => {
                block_thread_on("recv_blocking", self.0.inner.recv(waiting_level), || {
                    self.0.recheck()
                })
                .ok_or(RecvError)
            }
            received => received.map_err(|_| RecvError),
        }
    }

    /// Takes a message if there is one.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.inner.pop().map_err(|error| match error {
            QueueError::WouldBlock => TryRecvError::Empty,
            QueueError::Closed => TryRecvError::Closed,
        })
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        if self.0.senders.fetch_sub(1, AcqRel) == 1 {
            self.close();
        }
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        if self.0.receivers.fetch_sub(1, AcqRel) == 1 {
            // A message may hold what someone waits for, such as the sender of a reply.
            self.0.inner.drain(drop);
        }
    }
}

channel_end!(len: "About how many messages it holds.", is_empty: "Whether it seems to hold no message.");
