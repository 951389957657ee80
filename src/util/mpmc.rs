//! A ring with waiters at both ends: what cross-thread channels and command queues are made of.

use std::collections::TryReserveError;

use super::Wait;
use super::baton::Notify;
use super::ring::{BoundedQueue, Marks, QueueError};

pub(crate) struct MpmcChannel<T> {
    pub(crate) ring: BoundedQueue<T>,
    pub(crate) producers: Notify,
    pub(crate) consumers: Notify,
}

impl<T> MpmcChannel<T> {
    pub(crate) fn new(capacity: usize) -> Result<Self, TryReserveError> {
        Ok(Self {
            ring: BoundedQueue::new(capacity)?,
            producers: Notify::default(),
            consumers: Notify::default(),
        })
    }

    /// Also says whether a consumer had left a mark.
    #[inline(always)]
    pub(crate) fn push(&self, value: T) -> Result<bool, (QueueError, T)> {
        self.ring.push(value).map(|marks| self.wake(marks))
    }

    #[inline(always)]
    pub(crate) fn pop(&self) -> Result<T, QueueError> {
        let (value, marks) = self.ring.pop()?;
        self.wake(marks);
        Ok(value)
    }

    #[inline]
    fn wake(&self, marks: Marks) -> bool {
        if marks.producer_waits() {
            self.producers.pass_and_mark(|| self.ring.mark_next_pop());
        }
        if marks.consumer_waits() {
            self.consumers.pass_and_mark(|| self.ring.mark_next_push());
        }
        marks.consumer_waits()
    }

    /// Waits for room. If the mailbox is closed, gives the value back.
    pub(crate) async fn send(&self, value: T) -> Result<(), T> {
        let mut value = Some(value);
        let attempt = || match self.push(value.take()?) {
            Ok(_) => Some(Ok(())),
            Err((QueueError::Closed, refused)) => Some(Err(refused)),
            Err((QueueError::WouldBlock, refused)) => {
                value = Some(refused);
                None
            }
        };
        self.producers.until(Wait::Room, attempt, || self.ring.mark_producer()).await
    }

    /// Waits for a value. `None` once the mailbox is closed and empty.
    pub(crate) async fn recv(&self) -> Option<T> {
        let attempt = || match self.pop() {
            Err(QueueError::WouldBlock) => None,
            popped => Some(popped.ok()),
        };
        self.consumers.until(Wait::Message, attempt, || self.ring.mark_consumer()).await
    }

    pub(crate) fn wake_everybody(&self) {
        self.producers.pass_to_all();
        self.consumers.pass_to_all();
    }

    pub(crate) fn close(&self) {
        self.ring.close();
        self.wake_everybody();
    }

    /// Closes the mailbox and empties it, also of what is being pushed right now.
    pub(crate) fn drain(&self, mut discard: impl FnMut(T)) {
        self.close();
        loop {
            match self.pop() {
                Ok(value) => discard(value),
                Err(QueueError::Closed) => return,
                Err(QueueError::WouldBlock) => crate::sys::sync::let_others_run(),
            }
        }
    }
}
