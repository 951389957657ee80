//! A short time slice, where a thread cannot ask for one.

pub(crate) enum ShortSlice {}

impl ShortSlice {
    pub(crate) fn request() -> Option<Self> {
        None
    }
}

pub(crate) fn without_short_slice<R>(start: impl FnOnce() -> R) -> R {
    start()
}
