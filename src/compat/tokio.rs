//! tokio's `AsyncRead` and `AsyncWrite`, in terms of the `futures-io` traits.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::uninit;
use crate::fs::File;
use crate::io::{AsDescriptor, Async, DuplexStream};
use crate::net::TcpStream;
use crate::stdio;
#[cfg(unix)]
use crate::{io::pipe, net::UnixStream};

#[inline]
fn poll_read(
    reader: Pin<&mut impl futures_io::AsyncRead>,
    cx: &mut Context<'_>,
    buf: &mut ReadBuf<'_>,
) -> Poll<io::Result<()>> {
    if buf.initialized().len() < buf.capacity() {
        return uninit::poll_read(reader, cx, buf.remaining(), |bytes| buf.put_slice(bytes));
    }
    let count = ready!(reader.poll_read(cx, buf.initialize_unfilled()))?;
    buf.advance(count);
    Poll::Ready(Ok(()))
}

/// A leading `[T]` is the type's parameter, which is a descriptor.
macro_rules! impl_read {
    ($($([$param:ident])? for $type:ty),*) => {$(
        impl$(<$param: AsDescriptor>)? AsyncRead for $type {
            #[inline]
            fn poll_read(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &mut ReadBuf<'_>,
            ) -> Poll<io::Result<()>> {
                poll_read(self, cx, buf)
            }
        }
    )*};
}

/// `vectored` says whether the types write many slices in one call.
macro_rules! impl_write {
    (vectored: $vectored:literal, $($([$param:ident])? for $type:ty),*) => {$(
        impl$(<$param: AsDescriptor>)? AsyncWrite for $type {
            #[inline]
            fn poll_write(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &[u8],
            ) -> Poll<io::Result<usize>> {
                futures_io::AsyncWrite::poll_write(self, cx, buf)
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bufs: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                futures_io::AsyncWrite::poll_write_vectored(self, cx, bufs)
            }

            fn is_write_vectored(&self) -> bool {
                $vectored
            }

            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                futures_io::AsyncWrite::poll_flush(self, cx)
            }

            fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                futures_io::AsyncWrite::poll_close(self, cx)
            }
        }
    )*};
}

impl_read!(for TcpStream, for &TcpStream, [T] for Async<T>, [T] for &Async<T>);
impl_write!(vectored: true, for TcpStream, for &TcpStream, [T] for Async<T>, [T] for &Async<T>);

impl_read!(for DuplexStream, for &DuplexStream);
impl_write!(vectored: true, for DuplexStream, for &DuplexStream);

impl_read!(for File, for stdio::Reader, for &stdio::Reader);
impl_write!(vectored: false, for File, for stdio::Writer, for &stdio::Writer);

#[cfg(unix)]
impl_read!(for UnixStream, for &UnixStream, for pipe::Reader, for &pipe::Reader);
#[cfg(unix)]
impl_write!(vectored: true, for UnixStream, for &UnixStream, for pipe::Writer, for &pipe::Writer);
