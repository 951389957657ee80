//! An open file: opening, syncing and closing it.

use std::fs::{Metadata, Permissions};
use std::future::poll_fn;
use std::io::{Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use super::OpenOptions;
use super::cursor::Cursor;
use super::operation::{Handle, drop_on_file_thread};
use crate::blocking::run_on;
use crate::io::Source;
use crate::offload::OpenFile;
use crate::offload::PoolKind;
use crate::sys::descriptor::set_nonblocking;
use crate::sys::file::{Action, Device, FileProperties, impl_file_descriptor};

/// An open file.
///
/// Methods that take an offset need only `&self`, so many tasks can use them at once. Those that
/// use the position take `&mut self`, and are also there as the `futures-io` traits. Nothing is
/// buffered: a write that has returned has reached the system. One call moves at most 1 MiB, and
/// less if a more urgent task wants the thread, so use the `exact` and `all` forms.
///
/// A FIFO or a terminal has no offsets, and waits in the poller like a socket.
///
/// # Cancelled changes
///
/// A write, sync or `set_len` that is cancelled either never starts or runs to its end. Later
/// operations on this file wait for it. If it fails, the next write, sync, `flush` or `close`
/// returns its error.
///
/// # Dropping
///
/// Dropping a file never blocks. A write in flight goes on, and a helper thread closes the file
/// afterwards. An error that has no caller left is written to stderr. Use [`close`](Self::close) to
/// get it instead, and to know when the file is closed.
pub struct File {
    /// First, so that the last descriptor to be closed is the handle's.
    pub(super) device: Option<Source<Device>>,
    pub(super) cursor: Cursor,
    pub(super) handle: Handle,
}

/// What a helper thread makes of a file.
pub(super) struct Inspected(Option<Device>, OpenFile, FileProperties);

impl Inspected {
    /// This blocks.
    pub(super) fn new(file: std::fs::File, path: Option<&Path>) -> io::Result<Self> {
        let (properties, device) = FileProperties::of(&file)?;
        if let Some(device) = &device {
            set_nonblocking(device, true)?;
        }
        Ok(Self(device, OpenFile::new(file, path.map(Box::from), drop_on_file_thread), properties))
    }

    pub(super) fn into_file(self) -> io::Result<File> {
        let Self(device, open, properties) = self;
        Ok(File {
            device: device.map(Source::new).transpose()?,
            cursor: Cursor::at(properties.position.unwrap_or(0)),
            handle: Handle::new(open, &properties),
        })
    }
}

impl File {
    /// Opens a file for reading.
    ///
    /// # Cancel safety
    ///
    /// As for [`OpenOptions::open`].
    pub async fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::options().read(true).open(path).await
    }

    /// Opens a file for writing. It is created, or else emptied.
    ///
    /// # Cancel safety
    ///
    /// As for [`OpenOptions::open`].
    pub async fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::options().write(true).create(true).truncate(true).open(path).await
    }

    /// Creates a file for reading and writing, and fails if it exists.
    ///
    /// # Cancel safety
    ///
    /// As for [`OpenOptions::open`].
    pub async fn create_new(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::options().read(true).write(true).create_new(true).open(path).await
    }

    /// Other ways to open a file.
    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    /// Takes over a file, at its position. From then on the position is this value's own, and is
    /// not shared with duplicates of the descriptor. A FIFO or a terminal is made non-blocking.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the file is closed.
    pub async fn from_std(file: std::fs::File) -> io::Result<Self> {
        let open = OpenFile::new(file, None, drop_on_file_thread);
        run_on(PoolKind::File, move || Inspected::new(open.into_std(), None)).await??.into_file()
    }

    /// Gives up the file, at its position and in blocking mode, once nothing is in flight.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the file is dropped.
    pub async fn into_std(mut self) -> io::Result<std::fs::File> {
        let position = match &self.device {
            Some(device) => set_nonblocking(device.get_ref(), false).map(|()| None)?,
            None => Some(self.stream_position().await?),
        };
        let mut file = self.release().await?.into_std();
        position.map(|position| file.seek(SeekFrom::Start(position))).transpose()?;
        Ok(file)
    }

    /// Waits for what is in flight, closes the file, and returns any error not yet reported. It
    /// does not [sync](Self::sync_all).
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the file is [dropped](Self#dropping).
    pub async fn close(self) -> io::Result<()> {
        let open = self.release().await?;
        let detached_ops = Arc::clone(&open.detached_ops);
        run_on(PoolKind::File, move || open.close()).await?;
        poll_fn(|cx| detached_ops.poll_flushed(cx)).await
    }

    /// Waits for [cancelled changes](Self#cancelled-changes), and returns the error of one that
    /// failed. Without any there is nothing to do.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn flush(&self) -> io::Result<()> {
        self.handle.flush().await
    }

    /// Waits until the file's data and metadata have reached the disk.
    ///
    /// # Cancel safety
    ///
    /// See [cancelled changes](Self#cancelled-changes).
    pub async fn sync_all(&self) -> io::Result<()> {
        self.handle.change(Action::SyncAll, &[]).await.map(drop)
    }

    /// As [`sync_all`](Self::sync_all), without the metadata that reading the data does not need.
    ///
    /// # Cancel safety
    ///
    /// See [cancelled changes](Self#cancelled-changes).
    pub async fn sync_data(&self) -> io::Result<()> {
        self.handle.change(Action::SyncData, &[]).await.map(drop)
    }

    /// Cuts the file short, or extends it with zeroes. The position stays.
    ///
    /// # Cancel safety
    ///
    /// See [cancelled changes](Self#cancelled-changes).
    pub async fn set_len(&self, len: u64) -> io::Result<()> {
        self.handle.change(Action::SetLen(len), &[]).await.map(drop)
    }

    /// The file's length, kind, times and permissions.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn metadata(&self) -> io::Result<Metadata> {
        self.on_thread(std::fs::File::metadata).await
    }

    /// Changes the file's permissions.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, they may change all the same.
    pub async fn set_permissions(&self, permissions: Permissions) -> io::Result<()> {
        self.on_thread(|file| file.set_permissions(permissions)).await
    }

    fn as_std(&self) -> &std::fs::File {
        self.handle.open.as_std()
    }

    async fn on_thread<T: Send + 'static>(
        &self,
        call: impl FnOnce(&std::fs::File) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        poll_fn(|cx| self.handle.open.detached_ops.poll_changes_done(cx)).await;
        let shared = self.handle.open.share();
        run_on(PoolKind::File, move || call(shared.as_std())).await?
    }

    /// Waits until no operation shares the descriptor.
    async fn release(self) -> io::Result<OpenFile> {
        self.flush().await?;
        let Self { device, cursor, handle } = self;
        drop((device, cursor));
        poll_fn(|cx| handle.open.detached_ops.poll_released(cx)).await;
        let forgotten = || io::Error::other("a future of this file was leaked, and still uses it");
        Arc::into_inner(handle.open).ok_or_else(forgotten)
    }
}

impl_file_descriptor!(File);

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File")
            .field("path", &self.handle.open.detached_ops.path())
            .finish_non_exhaustive()
    }
}
