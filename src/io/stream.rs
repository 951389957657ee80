//! The methods that every byte stream has, written once.

use std::io::{self, IoSlice, IoSliceMut};
use std::ops::{Deref, Range};

use super::{AsDescriptor, Call};
use crate::driver::{self, coop};
use crate::sys::descriptor;

/// The most that one call moves while anything could need the thread: some tens of microseconds'
/// worth.
const MAX_CALL: usize = 64 << 10;
/// No system takes more slices in one call.
const MAX_SLICES: usize = 1024;

/// The system calls of a non-blocking byte stream. The defaults suit a descriptor of any kind.
pub(crate) trait Stream: AsDescriptor + Sized {
    /// Whether a read that does not fill its buffer has taken all there was.
    const SHORT_READ_DRAINS: bool;
    /// Whether a long call may be cut short. A descriptor of unknown kind may carry messages.
    const IS_DIVISIBLE: bool = true;

    #[inline]
    fn sys_read(&self, buf: &mut [u8]) -> io::Result<usize> {
        descriptor::read(self, buf)
    }

    fn sys_read_vectored(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        descriptor::read_vectored(self, bufs)
    }

    /// Must not raise a signal.
    fn sys_write(&self, buf: &[u8]) -> io::Result<usize> {
        descriptor::write(self, buf)
    }

    /// Must not raise a signal, and must cut the slices down to what the system takes.
    fn sys_write_vectored(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        descriptor::write_vectored(self, bufs)
    }

    /// How many of `len` bytes the next call is to move.
    #[inline]
    fn call_len(len: usize) -> usize {
        let is_cut = || driver::with(|driver| driver.is_some_and(coop::must_keep_calls_short));
        if Self::IS_DIVISIBLE && len > MAX_CALL && is_cut() { MAX_CALL } else { len }
    }

    /// The slices that the next call is to move. If that is none, it is to move a part of the first
    /// slice after them.
    fn call_slices(bufs: &[impl Deref<Target = [u8]>]) -> Range<usize> {
        let (start, mut total) = (leading_empties(bufs), 0_usize);
        let fitting = bufs[start..].iter().take(MAX_SLICES).take_while(|buf| {
            total = total.saturating_add(buf.len());
            total <= MAX_CALL
        });
        let end = start + fitting.count();
        if Self::call_len(total) < total { start..end } else { start..bufs.len() }
    }

    #[inline]
    fn read_call(&self, buf: &mut [u8]) -> Call<usize> {
        let len = Self::call_len(buf.len());
        let result = self.sys_read(&mut buf[..len]);
        let is_short = matches!(result, Ok(count) if 0 < count && count < len);
        Call { result, was_short_read: Self::SHORT_READ_DRAINS && is_short }
    }

    #[inline]
    fn write_call(&self, buf: &[u8]) -> io::Result<usize> {
        self.sys_write(&buf[..Self::call_len(buf.len())])
    }

    fn read_vectored_call(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let slices = Self::call_slices(bufs);
        match bufs.get_mut(slices.start).filter(|_| slices.is_empty()) {
            Some(long) => self.read_call(long).result,
            None => self.sys_read_vectored(&mut bufs[slices]),
        }
    }

    fn write_vectored_call(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        let slices = Self::call_slices(bufs);
        match bufs.get(slices.start).filter(|_| slices.is_empty()) {
            Some(long) => self.write_call(long),
            None => self.sys_write_vectored(&bufs[slices]),
        }
    }
}

/// The system looks at only so many slices. If those were all empty, a read would look like the end
/// of the stream.
pub(crate) fn leading_empties(bufs: &[impl Deref<Target = [u8]>]) -> usize {
    bufs.iter().take_while(|buf| buf.is_empty()).count()
}

/// Adds one step of a compound operation to its `total`. A step of nothing is the error `stuck`.
#[inline]
pub(crate) fn advance(total: &mut usize, step: usize, stuck: io::ErrorKind) -> io::Result<()> {
    *total += step;
    if step == 0 { Err(stuck.into()) } else { Ok(()) }
}

/// Gives a type whose `source` field is a `Source<impl Stream>` its `read` or `write` methods, and
/// the matching `futures-io` trait for itself and for references. `write` takes the method that
/// closing the stream calls. A leading `<T>` is the type's parameter, which is a descriptor.
/// `read_exact` and `write_all` are the parts that need only a `read` or a `write` method.
macro_rules! stream_methods {
    ($(<$param:ident>)? read for $type:ty) => {
        $crate::io::stream_methods!($(<$param>)? read_exact for $type);

        const _: () = {
            use std::io::{self, IoSliceMut};
            use std::pin::Pin;
            use std::task::{Context, Poll};

            use $crate::io::{Interest, Stream, leading_empties};

            impl$(<$param: $crate::io::AsDescriptor>)? $type {
                /// Reads some bytes into `buf`, and returns how many. Zero means the end of the
                /// stream, or an empty `buf`.
                ///
                /// # Cancel safety
                ///
                /// If it is cancelled, nothing was read.
                #[inline]
                pub async fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
                    if buf.is_empty() {
                        return self.source.read_nothing().await;
                    }
                    self.source.io(Interest::Read,  |io| io.read_call(buf)).await
                }

                /// As [`read`](Self::read), filling the slices in order.
                ///
                /// # Cancel safety
                ///
                /// If it is cancelled, nothing was read.
                pub async fn read_vectored(
                    &self,
                    bufs: &mut [IoSliceMut<'_>],
                ) -> io::Result<usize> {
                    if leading_empties(bufs) == bufs.len() {
                        return self.source.read_nothing().await;
                    }
                    self.source.io(Interest::Read, |io| io.read_vectored_call(bufs)).await
                }

                /// Reads without waiting: with nothing to read, the error is `WouldBlock`.
                #[inline]
                pub fn try_read(&self, buf: &mut [u8]) -> io::Result<usize> {
                    if buf.is_empty() {
                        return Ok(0);
                    }
                    self.source.try_io(Interest::Read, |io| io.read_call(buf))
                }

                /// Waits until a read would not block. This is level-triggered, and stays right
                /// when other code reads the descriptor.
                ///
                /// # Cancel safety
                ///
                /// It changes nothing.
                pub async fn readable(&self) -> io::Result<()> {
                    self.source.ready(Interest::Read).await
                }
            }

            impl$(<$param: $crate::io::AsDescriptor>)? futures_io::AsyncRead for &$type {
                #[inline]
                fn poll_read(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    buf: &mut [u8],
                ) -> Poll<io::Result<usize>> {
                    if buf.is_empty() {
                        return self.source.poll_read_nothing(cx);
                    }
                    self.source.poll_io(Interest::Read, cx, |io| io.read_call(buf))
                }

                fn poll_read_vectored(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    bufs: &mut [IoSliceMut<'_>],
                ) -> Poll<io::Result<usize>> {
                    if leading_empties(bufs) == bufs.len() {
                        return self.source.poll_read_nothing(cx);
                    }
                    self.source.poll_io(Interest::Read, cx, |io| io.read_vectored_call(bufs))
                }
            }

            impl$(<$param: $crate::io::AsDescriptor>)? futures_io::AsyncRead for $type {
                #[inline]
                fn poll_read(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    buf: &mut [u8],
                ) -> Poll<io::Result<usize>> {
                    Pin::new(&mut &*self).poll_read(cx, buf)
                }

                fn poll_read_vectored(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    bufs: &mut [IoSliceMut<'_>],
                ) -> Poll<io::Result<usize>> {
                    Pin::new(&mut &*self).poll_read_vectored(cx, bufs)
                }
            }
        };
    };
    ($(<$param:ident>)? read_exact for $type:ty) => {
        const _: () = {
            use std::io;

            impl$(<$param: $crate::io::AsDescriptor>)? $type {
                /// Fills `buf`. An early end of the stream is the error `UnexpectedEof`.
                ///
                /// # Cancel safety
                ///
                /// If it is cancelled or fails, an unknown part of `buf` has been filled.
                /// [`read_exact_tracked`](Self::read_exact_tracked) says how much.
                #[inline]
                pub async fn read_exact(&self, buf: &mut [u8]) -> io::Result<()> {
                    self.read_exact_tracked(buf, &mut 0).await
                }

                /// Fills `buf[*filled..]`, adding to `filled` as bytes arrive.
                ///
                /// # Cancel safety
                ///
                /// However it ends, `filled` is right, and a call with the same arguments goes on
                /// from there.
                #[inline]
                pub async fn read_exact_tracked(
                    &self,
                    buf: &mut [u8],
                    filled: &mut usize,
                ) -> io::Result<()> {
                    while *filled < buf.len() {
                        let count = self.read(&mut buf[*filled..]).await?;
                        $crate::io::advance(filled, count, io::ErrorKind::UnexpectedEof)?;
                    }
                    Ok(())
                }
            }
        };
    };
    ($(<$param:ident>)? write_all for $type:ty) => {
        const _: () = {
            use std::io;

            impl$(<$param: $crate::io::AsDescriptor>)? $type {
                /// Writes all of `buf`.
                ///
                /// # Cancel safety
                ///
                /// If it is cancelled or fails, an unknown part of `buf` has been written.
                /// [`write_all_tracked`](Self::write_all_tracked) says how much.
                #[inline]
                pub async fn write_all(&self, buf: &[u8]) -> io::Result<()> {
                    self.write_all_tracked(buf, &mut 0).await
                }

                /// Writes `buf[*written..]`, adding to `written` as bytes leave.
                ///
                /// # Cancel safety
                ///
                /// However it ends, `written` is right, and a call with the same arguments goes on
                /// from there.
                #[inline]
                pub async fn write_all_tracked(
                    &self,
                    buf: &[u8],
                    written: &mut usize,
                ) -> io::Result<()> {
                    while *written < buf.len() {
                        let count = self.write(&buf[*written..]).await?;
                        $crate::io::advance(written, count, io::ErrorKind::WriteZero)?;
                    }
                    Ok(())
                }
            }
        };
    };
    ($(<$param:ident>)? write for $type:ty, closed by $close:expr) => {
        $crate::io::stream_methods!($(<$param>)? write_all for $type);

        const _: () = {
            use std::io::{self, IoSlice};
            use std::pin::Pin;
            use std::task::{Context, Poll};

            use $crate::io::{Interest, Stream};

            impl$(<$param: $crate::io::AsDescriptor>)? $type {
                /// Writes some of `buf`, and returns how much. Writing to a closed stream is an
                /// error, and never a signal.
                ///
                /// # Cancel safety
                ///
                /// If it is cancelled, nothing was written.
                #[inline]
                pub async fn write(&self, buf: &[u8]) -> io::Result<usize> {
                    self.source.io(Interest::Write,  |io| io.write_call(buf)).await
                }

                /// As [`write`](Self::write), taking the slices in order. More slices or bytes
                /// than the system takes at once make a short write.
                ///
                /// # Cancel safety
                ///
                /// If it is cancelled, nothing was written.
                pub async fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
                    self.source.io(Interest::Write, |io| io.write_vectored_call(bufs)).await
                }

                /// Writes all of the slices, advancing `bufs` past what has been written.
                ///
                /// # Cancel safety
                ///
                /// However it ends, `bufs` is what remains to be written.
                pub async fn write_all_vectored(
                    &self,
                    bufs: &mut &mut [IoSlice<'_>],
                ) -> io::Result<()> {
                    IoSlice::advance_slices(bufs, 0);
                    while !bufs.is_empty() {
                        match self.write_vectored(bufs).await? {
                            0 => return Err(io::ErrorKind::WriteZero.into()),
                            count => IoSlice::advance_slices(bufs, count),
                        }
                    }
                    Ok(())
                }

                /// Writes without waiting: with no room, the error is `WouldBlock`.
                #[inline]
                pub fn try_write(&self, buf: &[u8]) -> io::Result<usize> {
                    self.source.try_io(Interest::Write, |io| io.write_call(buf))
                }

                /// Waits until a write would not block. This is level-triggered, and stays right
                /// when other code writes to the descriptor.
                ///
                /// # Cancel safety
                ///
                /// It changes nothing.
                pub async fn writable(&self) -> io::Result<()> {
                    self.source.ready(Interest::Write).await
                }
            }

            impl$(<$param: $crate::io::AsDescriptor>)? futures_io::AsyncWrite for &$type {
                #[inline]
                fn poll_write(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    buf: &[u8],
                ) -> Poll<io::Result<usize>> {
                    self.source.poll_io(Interest::Write, cx, |io| io.write_call(buf))
                }

                fn poll_write_vectored(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    bufs: &[IoSlice<'_>],
                ) -> Poll<io::Result<usize>> {
                    self.source.poll_io(Interest::Write, cx, |io| io.write_vectored_call(bufs))
                }

                fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                    Poll::Ready(Ok(()))
                }

                fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                    let close: fn(&$type) -> io::Result<()> = $close;
                    Poll::Ready(close(*self))
                }
            }

            impl$(<$param: $crate::io::AsDescriptor>)? futures_io::AsyncWrite for $type {
                #[inline]
                fn poll_write(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    buf: &[u8],
                ) -> Poll<io::Result<usize>> {
                    Pin::new(&mut &*self).poll_write(cx, buf)
                }

                fn poll_write_vectored(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    bufs: &[IoSlice<'_>],
                ) -> Poll<io::Result<usize>> {
                    Pin::new(&mut &*self).poll_write_vectored(cx, bufs)
                }

                fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                    Pin::new(&mut &*self).poll_flush(cx)
                }

                fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                    Pin::new(&mut &*self).poll_close(cx)
                }
            }
        };
    };
}
pub(crate) use stream_methods;
