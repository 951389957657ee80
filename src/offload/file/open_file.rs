//! A descriptor that a file shares with its operations, and that is never closed on the loop.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use super::detached_ops::DetachedOps;
use crate::sys;

pub(crate) struct OpenFile {
    /// `None` only while it is being consumed.
    file: Option<File>,
    /// Separate, because an operation lets go of the descriptor before it says that it has ended.
    pub(crate) detached_ops: Arc<DetachedOps>,
    drop_elsewhere: fn(ClosingFile),
}

impl OpenFile {
    /// A close can flush to a server, or free the blocks of a removed file. So dropping this hands
    /// the descriptor to `drop_elsewhere`.
    pub(crate) fn new(
        file: File,
        path: Option<Box<Path>>,
        drop_elsewhere: fn(ClosingFile),
    ) -> Self {
        Self { file: Some(file), detached_ops: Arc::new(DetachedOps::new(path)), drop_elsewhere }
    }

    #[inline]
    pub(crate) fn as_std(&self) -> &File {
        self.file.as_ref().expect("a file is open until it is dropped")
    }

    pub(crate) fn into_std(mut self) -> File {
        self.file.take().expect("a file is open until it is dropped")
    }

    /// Closes it on this thread. Its `detached_ops` gets any error.
    pub(crate) fn close(mut self) {
        self.drop_elsewhere = drop;
    }

    /// Shares it with a job, which closing waits for.
    pub(crate) fn share(self: &Arc<Self>) -> FileRef {
        self.detached_ops.add(false);
        FileRef { file: Arc::clone(self), _counted: Counted(Arc::clone(&self.detached_ops)) }
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        if let Some(file) = self.file.take() {
            (self.drop_elsewhere)(ClosingFile(Some(file), Arc::clone(&self.detached_ops)));
        }
    }
}

pub(crate) struct FileRef {
    /// First, so that it is dropped before the waiters are told.
    file: Arc<OpenFile>,
    _counted: Counted,
}

impl FileRef {
    pub(crate) fn as_std(&self) -> &File {
        self.file.as_std()
    }
}

struct Counted(Arc<DetachedOps>);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.remove(false);
        self.0.wake_waiters();
    }
}

/// Closes a file when it is dropped, and keeps any error.
pub(crate) struct ClosingFile(Option<File>, Arc<DetachedOps>);

impl Drop for ClosingFile {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(sys::file::close) {
            self.1.keep_error(error);
        }
    }
}
