//! A bounded MPMC channel with backpressure: the core of cross-thread channels and command queues.

use std::collections::TryReserveError;

use super::bounded_queue::{BoundedQueue, QueueError, Subscribers};
use super::notify::Notify;

/// A [`BoundedQueue`] at both ends of which a caller can wait.
pub(crate) struct MpmcChannel<T> {
    pub(crate) queue: BoundedQueue<T>,
    pub(crate) producers: Notify,
    consumers: Notify,
}

impl<T> MpmcChannel<T> {
    pub(crate) fn new(capacity: usize) -> Result<Self, TryReserveError> {
        let (producers, consumers) = Default::default();
        Ok(Self { queue: BoundedQueue::new(capacity)?, producers, consumers })
    }

    /// Also returns whether a consumer had subscribed.
    #[inline]
    pub(crate) fn push(&self, value: T) -> Result<bool, (QueueError, T)> {
        self.queue.push(value).map(|subscribers| self.notify(subscribers))
    }

    #[inline(always)]
    pub(crate) fn pop(&self) -> Result<T, QueueError> {
        let (value, subscribers) = self.queue.pop()?;
        self.notify(subscribers);
        Ok(value)
    }

    #[inline]
    fn notify(&self, subscribers: Subscribers) -> bool {
        if subscribers.has_producer() {
            self.producers.notify_and_subscribe(|| self.queue.subscribe_to_next_pop());
        }
        if subscribers.has_consumer() {
            self.consumers.notify_and_subscribe(|| self.queue.subscribe_to_next_push());
        }
        subscribers.has_consumer()
    }

    /// Waits for room. If the channel is closed, gives the value back.
    pub(crate) async fn send(&self, level: fn() -> u8, value: T) -> Result<(), T> {
        let mut value = Some(value);
        let attempt = || match self.push(value.take()?) {
            Ok(_) => Some(Ok(())),
            Err((QueueError::Closed, refused)) => Some(Err(refused)),
            Err((QueueError::WouldBlock, refused)) => {
                value = Some(refused);
                None
            }
        };
        self.producers.wait_until(level, attempt, || self.queue.subscribe_producer()).await
    }

    /// Waits for a value. `None` once the channel is closed and empty.
    pub(crate) async fn recv(&self, level: fn() -> u8) -> Option<T> {
        let attempt = || match self.pop() {
            Err(QueueError::WouldBlock) => None,
            popped => Some(popped.ok()),
        };
        self.consumers.wait_until(level, attempt, || self.queue.subscribe_consumer()).await
    }

    pub(crate) fn notify_all(&self) {
        self.producers.notify_all();
        self.consumers.notify_all();
    }

    pub(crate) fn close(&self) {
        self.queue.close();
        self.producers.notify_last();
        self.consumers.notify_last();
    }

    /// Closes the channel and empties it, also of what is being pushed right now.
    pub(crate) fn drain(&self, mut discard: impl FnMut(T)) {
        self.close();
        loop {
            match self.pop() {
                Ok(value) => discard(value),
                Err(QueueError::Closed) => return,
                Err(QueueError::WouldBlock) => super::sync::let_others_run(),
            }
        }
    }
}
