//! Files. Beside the calls of `std`, a platform supplies:
//!
//! - `FileProperties::of`, `Device`, `close`, `read_at` and `write_at`: what kind of file it is,
//!   and blocking calls on it. `impl_file_descriptor!` exposes its descriptor.
//! - `id_if_open_may_wait`: names the file at a path, if opening that can wait for a peer.
//! - `read_cached`: reads what needs no wait for the disk.
//! - `SplicePipe`: carries a file's pages to a socket without copying them.
//! - `Ring`: has the kernel perform a [`Request`].
//!
//! The last three may say that there is no such thing.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod calls;

#[cfg_attr(target_os = "linux", path = "page_cache.rs")]
// Android kills a process for a system call that it does not allow, so it is never probed.
#[cfg_attr(not(target_os = "linux"), path = "no_page_cache.rs")]
mod page_cache;

// These are the architectures that the `io-uring` crate has bindings for.
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(
            target_arch = "x86_64",
            target_arch = "aarch64",
            target_arch = "riscv64",
            target_arch = "loongarch64"
        )
    )),
    path = "no_ring.rs"
)]
mod ring;

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;

pub(crate) use calls::{Device, close, id_if_open_may_wait, impl_file_descriptor};
pub(crate) use page_cache::{SplicePipe, read_cached};
pub(crate) use ring::Ring;

/// What direct I/O may ask of a buffer's address.
const ALIGNMENT: usize = 4096;

/// What has to be known of an open file.
#[derive(Default)]
pub(crate) struct FileProperties {
    /// `None` if it has no offsets, like a FIFO or a terminal.
    pub(crate) position: Option<u64>,
    pub(crate) appends: bool,
    /// It bypasses the page cache, so every read waits for the disk.
    pub(crate) is_direct: bool,
}

/// A call on a file that may block.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Action {
    /// Fills the buffer from this offset.
    Read(u64),
    /// Writes the buffer at this offset.
    Write(u64),
    Append,
    SyncAll,
    SyncData,
    SetLen(u64),
    /// Gives the offset of the end.
    #[default]
    FindEnd,
    /// Fills the pipe.
    Splice {
        offset: u64,
        len: usize,
    },
}

impl Action {
    /// Whether its outcome matters even when nobody waits for it.
    pub(crate) fn is_change(self) -> bool {
        !matches!(self, Self::Read(_) | Self::FindEnd | Self::Splice { .. })
    }
}

/// An action, and all that the kernel may touch while it is under way.
#[derive(Default)]
pub(crate) struct Request {
    pub(crate) action: Action,
    pub(crate) buffer: Buffer,
    pub(crate) pipe: Option<SplicePipe>,
}

impl Request {
    /// Makes the blocking call, and gives its count or offset. FUSE and network file systems can
    /// interrupt one although the thread takes no signals. It has then done nothing.
    pub(crate) fn perform(&mut self, file: &File) -> io::Result<u64> {
        loop {
            match self.attempt(file) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }

    fn attempt(&mut self, mut file: &File) -> io::Result<u64> {
        let bytes = self.buffer.bytes_mut();
        let count = match (self.action, &self.pipe) {
            (Action::Read(offset), _) => calls::read_at(file, bytes, offset),
            (Action::Write(offset), _) => calls::write_at(file, bytes, offset),
            (Action::Append, _) => file.write(bytes),
            (Action::SyncAll, _) => file.sync_all().map(|()| 0),
            (Action::SyncData, _) => file.sync_data().map(|()| 0),
            (Action::SetLen(len), _) => file.set_len(len).map(|()| 0),
            (Action::FindEnd, _) => return file.seek(SeekFrom::End(0)),
            (Action::Splice { offset, len }, Some(pipe)) => pipe.fill(file, offset, len),
            (Action::Splice { .. }, None) => Err(io::ErrorKind::Unsupported.into()),
        };
        count.map(|count| count as u64)
    }
}

/// Aligned bytes on the heap, which stay where they are when the buffer is moved.
#[derive(Default)]
pub(crate) struct Buffer {
    storage: Vec<u8>,
    start: usize,
    len: usize,
    /// It was made from a caller's vector.
    is_foreign: bool,
}

/// It is then as aligned as the vector is.
impl From<Vec<u8>> for Buffer {
    fn from(storage: Vec<u8>) -> Self {
        Self { start: 0, len: storage.len(), storage, is_foreign: true }
    }
}

impl Buffer {
    /// Sets the length. Growing leaves the contents unspecified.
    pub(crate) fn set_len(&mut self, len: usize) {
        if self.start + len > self.storage.len() {
            self.storage = vec![0; len.next_power_of_two() + ALIGNMENT];
            self.start = self.storage.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        }
        self.len = len;
    }

    /// Narrows or moves it to a part of a vector that it was made [from](From).
    pub(crate) fn select(&mut self, part: Range<usize>) {
        (self.start, self.len) = (part.start, part.len());
    }

    /// Gives back the vector that it was made [from](From).
    pub(crate) fn into_vec(self) -> Vec<u8> {
        self.storage
    }

    /// Drops a caller's vector, which may be unaligned and is not worth keeping.
    pub(crate) fn for_reuse(self) -> Self {
        if self.is_foreign { Self::default() } else { self }
    }

    /// How much memory it holds.
    pub(crate) fn footprint(&self) -> usize {
        self.storage.len()
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.storage[self.start..][..self.len]
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..][..self.len]
    }
}

/// The numbers of a file's device and inode.
pub(crate) type FileId = (u64, u64);
