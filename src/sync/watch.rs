//! A channel that keeps only its latest value, for any number of receivers to see.
//!
//! ```
//! # onbeat::Runtime::new()?.block_on(async {
//! let (set_point, mut seen) = onbeat::sync::watch::channel(20.0);
//! set_point.send(21.0)?;
//! set_point.send(21.5)?;
//! seen.changed().await?;
//! assert_eq!(*seen.borrow(), 21.5);
//! # std::io::Result::Ok(()) })?;
//! # std::io::Result::Ok(())
//! ```

use std::cell::{Cell, Ref, RefCell};
use std::fmt;
use std::rc::Rc;

use super::wait_kinds::CHANGE;
use super::{RecvError, SendError};
use crate::driver::acquire::notified;
use crate::sched::RawSemaphore;

/// Makes a channel whose first value, which counts as seen, is `value`.
pub fn channel<T>(value: T) -> (Sender<T>, Receiver<T>) {
    let sender = Sender(Rc::new(Shared {
        value: RefCell::new(value),
        version: Cell::new(0),
        senders: Cell::new(1),
        waiters: RawSemaphore::new(0, 0, &CHANGE),
    }));
    let receiver = sender.subscribe();
    (sender, receiver)
}

struct Shared<T> {
    value: RefCell<T>,
    version: Cell<u64>,
    senders: Cell<usize>,
    waiters: RawSemaphore,
}

/// Tells the receivers of a change as it is dropped, so also of one that a panic cut short. That
/// wakes them, so the borrow of the value must end first.
struct NotifyOnDrop<'a, T>(&'a Shared<T>);

impl<T> Drop for NotifyOnDrop<'_, T> {
    fn drop(&mut self) {
        self.0.version.set(self.0.version.get() + 1);
        self.0.waiters.notify_all();
    }
}

/// Sets the value. It can be cloned.
///
/// Setting the value panics while it is borrowed, so do not keep a borrow across a wait.
pub struct Sender<T>(Rc<Shared<T>>);

/// Sees the value, and waits for it to change. A clone keeps its own track of what it has seen.
pub struct Receiver<T> {
    shared: Rc<Shared<T>>,
    seen: u64,
}

impl<T> Sender<T> {
    /// Sets the value. If there is no receiver, the error holds it instead.
    #[track_caller]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        if self.is_closed() {
            return Err(SendError(value));
        }
        self.send_replace(value);
        Ok(())
    }

    /// Sets the value, even if there is no receiver, and returns the old one.
    #[track_caller]
    pub fn send_replace(&self, value: T) -> T {
        self.send_modify(|current| std::mem::replace(current, value))
    }

    /// Changes the value in place, even if there is no receiver.
    #[track_caller]
    pub fn send_modify<R>(&self, modify: impl FnOnce(&mut T) -> R) -> R {
        let _announcement;
        let value = self.0.value.try_borrow_mut();
        let mut value = value.expect("a watched value was set while it was borrowed");
        _announcement = NotifyOnDrop(&self.0);
        modify(&mut value)
    }

    /// The value.
    pub fn borrow(&self) -> Ref<'_, T> {
        self.0.value.borrow()
    }

    /// A new receiver, which has seen the present value.
    pub fn subscribe(&self) -> Receiver<T> {
        Receiver { shared: Rc::clone(&self.0), seen: self.0.version.get() }
    }

    /// Whether there is no receiver.
    pub fn is_closed(&self) -> bool {
        Rc::strong_count(&self.0) == self.0.senders.get()
    }
}

impl<T> Receiver<T> {
    /// The latest value. Do not keep the borrow across a wait.
    pub fn borrow(&self) -> Ref<'_, T> {
        self.shared.value.borrow()
    }

    /// The latest value, which now counts as seen.
    pub fn borrow_and_update(&mut self) -> Ref<'_, T> {
        self.seen = self.shared.version.get();
        self.borrow()
    }

    /// Whether there is a value that this receiver has not seen.
    pub fn has_changed(&self) -> bool {
        self.seen != self.shared.version.get()
    }

    /// Waits for a value that this receiver has not seen, and counts it as seen. It fails if there
    /// is none, and every sender is gone.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no value was counted as seen.
    pub async fn changed(&mut self) -> Result<(), RecvError> {
        notified(&self.shared.waiters, || self.has_changed() || self.shared.senders.get() == 0)
            .await;
        self.has_changed().then(|| self.seen = self.shared.version.get()).ok_or(RecvError)
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.senders.set(self.0.senders.get() + 1);
        Self(Rc::clone(&self.0))
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        if self.0.senders.replace(self.0.senders.get() - 1) == 1 {
            self.0.waiters.notify_all();
        }
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self { shared: Rc::clone(&self.shared), seen: self.seen }
    }
}

impl<T: fmt::Debug> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sender").field(&self.0.value).finish()
    }
}

impl<T: fmt::Debug> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Receiver").field(&self.shared.value).finish()
    }
}
