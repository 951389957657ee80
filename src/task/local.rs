//! Values of which each task has its own.

use std::{fmt, ptr};

use super::AccessError;
use crate::driver;

/// Declares task-locals, as [`thread_local!`] declares thread-locals. See
/// [`LocalKey`](crate::task::LocalKey).
#[macro_export]
macro_rules! task_local {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = $init:expr);+ $(;)?) => {$(
        $(#[$attribute])*
        $visibility static $name: $crate::task::LocalKey<$type> = $crate::task::LocalKey::new(|| $init);
    )+};
}

/// A value of which each task, of any form, has its own.
///
/// It is made when the task first uses it, and dropped when the task ends. Children do not inherit
/// it. Unlike a thread-local, it is safe to suspend a fiber while using it.
///
/// ```
/// use std::cell::Cell;
///
/// onbeat::task_local!(static REQUEST: Cell<u64> = Cell::new(0));
///
/// # onbeat::Runtime::new()?.block_on(async {
/// REQUEST.with(|id| id.set(7));
/// assert_eq!(onbeat::spawn(async { REQUEST.with(Cell::get) })?.await?, 0);
/// assert_eq!(REQUEST.with(Cell::get), 7);
/// # std::io::Result::Ok(()) })?;
/// # std::io::Result::Ok(())
/// ```
pub struct LocalKey<T> {
    init: fn() -> T,
}

impl<T: 'static> LocalKey<T> {
    /// What [`task_local!`](crate::task_local) calls. The key's address is its identity, so it must
    /// be a `static`.
    #[doc(hidden)]
    pub const fn new(init: fn() -> T) -> Self {
        Self { init }
    }

    /// Shows the running task's value to `work`.
    ///
    /// # Panics
    ///
    /// Where [`try_with`](Self::try_with) fails.
    #[track_caller]
    pub fn with<R>(&'static self, work: impl FnOnce(&T) -> R) -> R {
        match self.try_with(work) {
            Ok(result) => result,
            Err(error) => panic!("{error}"),
        }
    }

    /// Shows the running task's value to `work`.
    ///
    /// # Errors
    ///
    /// Outside a task, while the task's locals are being dropped, or if a fixed capacity has no
    /// [scratch](crate::runtime::Capacity::scratch) for the value.
    pub fn try_with<R>(&'static self, work: impl FnOnce(&T) -> R) -> Result<R, AccessError> {
        driver::with(|driver| {
            driver.ok_or(AccessError::NoTask)?.scheduler().with_local(
                ptr::from_ref(self).addr(),
                self.init,
                work,
            )
        })
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}
