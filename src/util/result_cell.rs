//! Where one result waits for the future that wants it.

use std::mem;
use std::task::Waker;

/// A one-shot slot, which its owner keeps under a lock together with whatever else both sides share.
///
/// A waker is user code, so none is cloned, woken or dropped here: the caller does that after it has
/// unlocked.
pub(crate) enum ResultCell<T> {
    Pending(Option<Waker>),
    Ready(T),
    Taken,
}

impl<T> Default for ResultCell<T> {
    #[inline]
    fn default() -> Self {
        Self::Pending(None)
    }
}

impl<T> ResultCell<T> {
    #[inline]
    pub(crate) fn is_pending(&self) -> bool {
        matches!(self, Self::Pending(_))
    }

    /// Stores the result in a pending cell, and returns the waker to wake.
    #[inline]
    #[must_use]
    pub(crate) fn set(&mut self, result: T) -> Option<Waker> {
        debug_assert!(self.is_pending());
        let waker = self.take_waker();
        *self = Self::Ready(result);
        waker
    }

    /// Takes the result, if it is there.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<T> {
        match mem::replace(self, Self::Taken) {
            Self::Ready(result) => return Some(result),
            other => *self = other,
        }
        None
    }

    /// Takes the result, or else registers `waker` and leaves the old one in its place.
    ///
    /// # Panics
    ///
    /// If the result was taken before. `what` names the future.
    #[inline]
    pub(crate) fn poll(&mut self, waker: &mut Option<Waker>, what: &str) -> Option<T> {
        match self {
            Self::Pending(registered) => mem::swap(registered, waker),
            Self::Ready(_) => return self.take(),
            Self::Taken => panic!("{what} polled after it gave its outcome"),
        }
        None
    }

    #[inline]
    pub(crate) fn take_waker(&mut self) -> Option<Waker> {
        if let Self::Pending(waker) = self { waker.take() } else { None }
    }
}
