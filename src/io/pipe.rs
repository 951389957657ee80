//! Pipes and FIFOs.
//!
//! ```
//! let (reader, writer) = onbeat::io::pipe::pipe()?;
//! onbeat::Runtime::new()?.block_on(async {
//!     writer.write_all(b"last words").await?;
//!     drop(writer);
//!     let mut buf = [0; 16];
//!     assert_eq!(reader.read(&mut buf).await?, 10);
//!     assert_eq!(reader.read(&mut buf).await?, 0);
//!     std::io::Result::Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```

use std::fmt;
use std::fs::File;
use std::io::{self, IoSliceMut, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use super::{Source, Stream, failed_to, open_nonblocking, stream_methods};
use crate::sys::{self, descriptor, impl_descriptor};

/// Makes a pipe. Child processes inherit neither end.
pub fn pipe() -> io::Result<(Reader, Writer)> {
    let (reader, writer) = io::pipe()?;
    Ok((Reader::from_std(reader)?, Writer::from_std(writer)?))
}

/// The reading end of a pipe or a FIFO. The stream ends when the last writer has closed.
pub struct Reader {
    source: Source<End>,
}

/// The writing end of a pipe or a FIFO. With no reader left, a write is the error `BrokenPipe`.
///
/// Dropping it closes it, and so does `AsyncWrite::poll_close`.
pub struct Writer {
    source: Source<End>,
}

impl Reader {
    /// Opens the FIFO at `path`. This does not wait for a writer, but reads do. (On Apple's systems
    /// they cannot, and give the end of the stream until there is one.)
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let fd = open_nonblocking(path, File::options().read(true))?.into();
        Ok(Self { source: Source::new(End { may_precede_writer: true, ..End::to_read(fd)? })? })
    }

    /// Takes over a pipe's reading end, such as a child's output, and makes it non-blocking.
    /// Anything else is the error `InvalidInput`.
    pub fn from_fd(fd: impl Into<OwnedFd>) -> io::Result<Self> {
        Ok(Self { source: Source::new(End::to_read(fd.into())?)? })
    }

    /// As [`from_fd`](Self::from_fd).
    pub fn from_std(reader: PipeReader) -> io::Result<Self> {
        Self::from_fd(reader)
    }

    /// Gives up this end, in blocking mode as `std` and child processes expect.
    pub fn into_std(self) -> io::Result<PipeReader> {
        self.source.into_inner().into_blocking()
    }
}

impl Writer {
    /// Opens the FIFO at `path`. If nobody has it open to read, the error is `NotConnected`.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        match descriptor::open_nonblocking(path, File::options().write(true)) {
            Err(error) if sys::pipe::lacks_reader(&error) => {
                let message = format!("{} is not a FIFO that has a reader", path.display());
                Err(io::Error::new(io::ErrorKind::NotConnected, message))
            }
            Err(cause) => Err(failed_to(format!("open {path:?}"), cause)),
            Ok(fifo) => Self::from_fd(fifo),
        }
    }

    /// Takes over a pipe's writing end, such as a child's input, and makes it non-blocking.
    /// Anything else is the error `InvalidInput`.
    pub fn from_fd(fd: impl Into<OwnedFd>) -> io::Result<Self> {
        Ok(Self { source: Source::new(End::to_write(fd.into())?)? })
    }

    /// As [`from_fd`](Self::from_fd).
    pub fn from_std(writer: PipeWriter) -> io::Result<Self> {
        Self::from_fd(writer)
    }

    /// Gives up this end, in blocking mode as `std` and child processes expect.
    pub fn into_std(self) -> io::Result<PipeWriter> {
        sys::pipe::keep_silent(self.as_fd(), false)?;
        self.source.into_inner().into_blocking()
    }

    /// Closes this end while others still refer to it. Their writes then fail with `BrokenPipe`.
    pub fn close(&self) -> io::Result<()> {
        self.source.replace(|end| sys::pipe::hang_up(&end.fd))
    }
}

stream_methods!(read for Reader);
stream_methods!(write for Writer, closed by Writer::close);

macro_rules! impl_for_ends {
    ($($type:ident),*) => {$(
        impl_descriptor!($type);

        impl TryFrom<OwnedFd> for $type {
            type Error = io::Error;

            fn try_from(fd: OwnedFd) -> io::Result<Self> {
                Self::from_fd(fd)
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($type)).field("fd", &self.as_raw_fd()).finish()
            }
        }
    )*};
}

impl_for_ends!(Reader, Writer);

struct End {
    fd: OwnedFd,
    /// It was opened without waiting for a writer, so an empty read need not be the end.
    may_precede_writer: bool,
}

impl End {
    fn to_read(fd: OwnedFd) -> io::Result<Self> {
        Self::new(sys::pipe::can_read(&fd)?, fd, "not the reading end of a pipe or a FIFO")
    }

    fn to_write(fd: OwnedFd) -> io::Result<Self> {
        let end =
            Self::new(sys::pipe::can_write(&fd)?, fd, "not the writing end of a pipe or a FIFO")?;
        sys::pipe::keep_silent(end.as_fd(), true)?;
        Ok(end)
    }

    fn new(has_access: bool, fd: OwnedFd, complaint: &str) -> io::Result<Self> {
        if !has_access || !sys::pipe::is_pipe(&fd)? {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, complaint));
        }
        descriptor::set_nonblocking(&fd, true)?;
        Ok(Self { fd, may_precede_writer: false })
    }

    fn into_blocking<T: From<OwnedFd>>(self) -> io::Result<T> {
        descriptor::set_nonblocking(&self.fd, false)?;
        Ok(self.fd.into())
    }

    fn confirm_end(&self, count: usize) -> io::Result<usize> {
        if count == 0 && self.may_precede_writer && !sys::pipe::has_ended(&self.fd)? {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(count)
    }
}

impl_descriptor!(for End, |this| this.fd);

impl Stream for End {
    /// A pipe in packet mode gives one write at a time.
    const SHORT_READ_DRAINS: bool = false;

    fn sys_read(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.confirm_end(descriptor::read(self, buf)?)
    }

    fn sys_read_vectored(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.confirm_end(descriptor::read_vectored(self, bufs)?)
    }
}
