//! A descriptor that a file shares with its operations, and that is never closed on the loop.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use super::detached_ops::DetachedOps;
use crate::driver::{self, Job, PoolKind};
use crate::sched::wake_waiter;
use crate::sys;

pub(crate) struct OpenFile {
    /// `None` only on the way out.
    file: Option<File>,
    /// Apart, because an operation lets go of the descriptor before it says that it has ended.
    pub(crate) detached_ops: Arc<DetachedOps>,
}

impl OpenFile {
    pub(crate) fn new(file: File, path: Option<Box<Path>>) -> Self {
        Self { file: Some(file), detached_ops: Arc::new(DetachedOps::new(path)) }
    }

    #[inline]
    pub(crate) fn as_std(&self) -> &File {
        self.file.as_ref().expect("a file is open until it is dropped")
    }

    pub(crate) fn into_std(mut self) -> File {
        self.file.take().expect("a file is open until it is dropped")
    }

    /// Closes it on this thread. The detached_ops gets any error.
    pub(crate) fn close(mut self) {
        drop(Closing(self.file.take(), Arc::clone(&self.detached_ops)));
    }

    /// Shares it with a job, which closing waits for.
    pub(crate) fn lend(self: &Arc<Self>) -> FileRef {
        self.detached_ops.enter(false);
        FileRef { file: Arc::clone(self), _entry: Entry(Arc::clone(&self.detached_ops)) }
    }
}

/// The file is let go of first.
pub(crate) struct FileRef {
    file: Arc<OpenFile>,
    _entry: Entry,
}

impl FileRef {
    pub(crate) fn as_std(&self) -> &File {
        self.file.as_std()
    }
}

struct Entry(Arc<DetachedOps>);

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.leave(false).into_iter().for_each(wake_waiter);
    }
}

impl Drop for OpenFile {
    /// A close can flush to a server, or free the blocks of a removed file.
    fn drop(&mut self) {
        if let Some(file) = self.file.take() {
            off_the_loop(Closing(Some(file), Arc::clone(&self.detached_ops)));
        }
    }
}

struct Closing(Option<File>, Arc<DetachedOps>);

impl Drop for Closing {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(sys::file::close) {
            self.1.keep(error);
        }
    }
}

/// Drops `value` on a file thread, or here if this is no runtime's thread or none can start.
pub(crate) fn off_the_loop<T: Send + Sync + 'static>(value: T) {
    struct Disposal<T>(T);

    impl<T: Send + Sync> Job for Disposal<T> {
        fn run(self: Arc<Self>) {}
    }

    driver::with(|driver| {
        driver.map(|driver| driver.submit(PoolKind::File, Arc::new(Disposal(value))))
    });
}
