//! `Stream` for whatever gives one thing after another.
//!
//! A wait lives in its future, which must stay put. So a stream is one box that holds the source and
//! its current wait. Making it allocates, and using it never does.

use std::borrow::Borrow;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{self, FusedStream, Stream, StreamExt};

use crate::net::{TcpListener, TcpStream};
#[cfg(unix)]
use crate::net::{UnixListener, UnixStream};
use crate::signal::{self, Delivery};
use crate::sync::{self, oneshot, remote, watch};
use crate::time::{Interval, Tick};

/// Calls `next` with `source`, which it gives back with each item, until it gives `None`.
fn unfold<S, T, F: Future<Output = Option<(T, S)>>>(
    source: S,
    next: impl FnMut(S) -> F,
) -> impl FusedStream<Item = T> + Unpin {
    Box::pin(stream::unfold(source, next).fuse())
}

macro_rules! incoming {
    ($listener:ty, $stream:ty) => {
        impl $listener {
            /// The results of [`accept`](Self::accept), as a stream that never ends.
            ///
            /// # Cancel safety
            ///
            /// A connection is accepted only in the poll that gives it.
            pub fn incoming(&self) -> impl FusedStream<Item = io::Result<$stream>> + Unpin {
                Self::accept_all(self)
            }

            /// As [`incoming`](Self::incoming), with the stream owning the listener.
            pub fn into_incoming(self) -> impl FusedStream<Item = io::Result<$stream>> + Unpin {
                Self::accept_all(self)
            }

            fn accept_all(
                listener: impl Borrow<Self>,
            ) -> impl FusedStream<Item = io::Result<$stream>> + Unpin {
                unfold(listener, |listener| async move {
                    Some((listener.borrow().accept().await.map(|(stream, _)| stream), listener))
                })
            }
        }
    };
}

incoming!(TcpListener, TcpStream);
#[cfg(unix)]
incoming!(UnixListener, UnixStream);

impl Interval {
    /// The [ticks](Self::tick), as a stream that never ends.
    ///
    /// # Cancel safety
    ///
    /// A tick is used up only in the poll that gives it.
    pub fn into_stream(self) -> impl FusedStream<Item = Tick> + Unpin {
        unfold(self, |mut interval| async move { Some((interval.tick().await, interval)) })
    }
}

/// The results of [`recv`](signal::Listener::recv). It never ends.
impl Stream for signal::Listener {
    type Item = io::Result<Delivery>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_recv(cx).map(Some)
    }
}

impl FusedStream for signal::Listener {
    fn is_terminated(&self) -> bool {
        false
    }
}

macro_rules! messages {
    ($($receiver:ty),*) => {$(
        impl<T> $receiver {
            /// The messages, as a stream that ends once the channel is closed and empty.
            ///
            /// # Cancel safety
            ///
            /// A message is taken only in the poll that gives it. Between polls the stream keeps its
            /// place among the receivers, so one message may wait for it until it is polled again
            /// or dropped.
            pub fn into_stream(self) -> impl FusedStream<Item = T> + Unpin {
                unfold(self, |receiver| async move {
                    let message = receiver.recv().await.ok()?;
                    Some((message, receiver))
                })
            }
        }
    )*};
}

messages!(sync::Receiver<T>, remote::Receiver<T>);

impl<T: Clone> watch::Receiver<T> {
    /// The latest value after each [change](Self::changed), as a stream that ends once every sender
    /// is gone.
    ///
    /// # Cancel safety
    ///
    /// A value counts as seen only in the poll that gives it.
    pub fn into_stream(self) -> impl FusedStream<Item = T> + Unpin {
        unfold(self, |mut receiver| async move {
            receiver.changed().await.ok()?;
            let value = receiver.borrow().clone();
            Some((value, receiver))
        })
    }
}

impl<T> oneshot::Receiver<T> {
    /// A stream of the one value, or of none if the sender is dropped unused.
    ///
    /// # Cancel safety
    ///
    /// The value is taken only in the poll that gives it.
    pub fn into_stream(self) -> impl FusedStream<Item = T> + Unpin {
        unfold(Some(self), |receiver| async move { Some((receiver?.await.ok()?, None)) })
    }
}
