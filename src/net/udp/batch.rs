//! Sending and receiving many datagrams at a time.

use std::net::SocketAddr;
use std::{fmt, io};

use super::{UdpSocket, needs_batch};
use crate::io::{Call, Interest};
use crate::net::Received;
use crate::sys::Batcher;
use crate::sys::socket::Message;

/// One datagram of a batch to send. It converts from a reference to bytes, which go to the connected
/// peer, and from a pair of that and an address.
#[derive(Clone, Copy, Debug)]
pub struct Outgoing<'a> {
    data: &'a [u8],
    to: Option<SocketAddr>,
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Outgoing<'a> {
    #[inline]
    fn from(data: &'a T) -> Self {
        Self { data: data.as_ref(), to: None }
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<(&'a T, SocketAddr)> for Outgoing<'a> {
    #[inline]
    fn from((data, to): (&'a T, SocketAddr)) -> Self {
        Self { data: data.as_ref(), to: Some(to) }
    }
}

/// The buffers that [`UdpSocket::recv_batch`] fills. Make one and use it again and again.
///
/// ```
/// use onbeat::net::{RecvBatch, UdpSocket};
///
/// async fn echo(socket: &UdpSocket) -> std::io::Result<()> {
///     let mut batch = RecvBatch::new(32, 1500);
///     loop {
///         socket.recv_batch(&mut batch).await?;
///         socket.send_batch(batch.iter().map(|(data, received)| (data, received.sender))).await?;
///     }
/// }
/// ```
pub struct RecvBatch {
    slots: Box<[u8]>,
    slot_size: usize,
    messages: Vec<Message<SocketAddr>>,
}

impl RecvBatch {
    /// The most slots that a batch has.
    pub const MAX_SLOTS: usize = Batcher::MESSAGES;
    /// The size of a slot that holds any datagram, and any run that
    /// [receive offload](super::UdpOptions::recv_offload) makes. No slot is larger.
    pub const OFFLOAD_SLOT: usize = 1 << 16;

    /// Makes `slots` buffers of `slot_size` bytes. Each takes one datagram, or with receive offload
    /// one run of them. More than can be used of either is cut down.
    ///
    /// # Panics
    ///
    /// If either is zero.
    #[track_caller]
    pub fn new(slots: usize, slot_size: usize) -> Self {
        assert!(slots > 0 && slot_size > 0, "a `RecvBatch` needs at least one slot of one byte");
        let (slots, slot_size) = (slots.min(Self::MAX_SLOTS), slot_size.min(Self::OFFLOAD_SLOT));
        let messages = Vec::with_capacity(slots);
        Self { slots: vec![0; slots * slot_size].into(), slot_size, messages }
    }

    /// How many datagrams the last receive gave.
    pub fn len(&self) -> usize {
        self.messages.iter().map(datagrams_in).sum()
    }

    /// Whether it holds no datagram, as after a receive that failed or was cancelled.
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// The datagrams of the last receive, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Received)> + Clone {
        Datagrams { batch: self, message: 0, start: 0 }
    }
}

impl fmt::Debug for RecvBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|(_, received)| received)).finish()
    }
}

fn datagrams_in(message: &Message<SocketAddr>) -> usize {
    if message.len <= message.stride { 1 } else { message.len.div_ceil(message.stride) }
}

#[derive(Clone)]
struct Datagrams<'a> {
    batch: &'a RecvBatch,
    message: usize,
    /// Where the next datagram is in that message.
    start: usize,
}

impl<'a> Iterator for Datagrams<'a> {
    type Item = (&'a [u8], Received);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let message = self.batch.messages.get(self.message)?;
        let len = message.stride.min(message.len - self.start);
        let data = &self.batch.slots[self.message * self.batch.slot_size + self.start..][..len];
        self.start += len;
        let is_last = self.start == message.len;
        if is_last {
            (self.message, self.start) = (self.message + 1, 0);
        }
        let is_truncated = is_last && message.is_truncated;
        Some((data, Received { len, sender: message.sender, is_truncated }))
    }
}

impl UdpSocket {
    /// Waits for a datagram, fills `batch` with it and as many more as have arrived, and returns how
    /// many there are. On Linux that is one system call.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, nothing was received.
    pub async fn recv_batch(&self, batch: &mut RecvBatch) -> io::Result<usize> {
        batch.messages.clear();
        self.source.io(Interest::Read, |_| self.recv_batch_call(batch)).await
    }

    /// As [`recv_batch`](Self::recv_batch), without waiting.
    pub fn try_recv_batch(&self, batch: &mut RecvBatch) -> io::Result<usize> {
        batch.messages.clear();
        self.source.try_io(Interest::Read, |_| self.recv_batch_call(batch))
    }

    /// Sends all of `datagrams`, in order. Each is anything that converts into [`Outgoing`], so
    /// `data.chunks(1200)` will do.
    ///
    /// On Linux, neighbours of the same length and address cross the network stack as one packet,
    /// which is several times cheaper. The receiver gets the same datagrams either way.
    ///
    /// # Errors
    ///
    /// As for [`send`](Self::send), with one gap. Linux's `sendmmsg` discards the error that stops
    /// it midway. So a report that the peer's port is closed goes unseen if it arrives during a
    /// system call of a batch. No datagram is skipped, and a report that arrives between two calls
    /// fails the next send or receive.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, an unknown number have been sent.
    /// [`send_batch_tracked`](Self::send_batch_tracked) says how many.
    pub async fn send_batch<'a>(
        &self,
        datagrams: impl Iterator<Item: Into<Outgoing<'a>>> + Clone,
    ) -> io::Result<()> {
        self.send_batch_tracked(datagrams, &mut 0).await
    }

    /// Sends all but the first `*sent` of `datagrams`, adding to `sent` as they leave.
    ///
    /// # Cancel safety
    ///
    /// However it ends, `sent` is right, and a call with the same arguments goes on from there. To
    /// pass over a datagram that failed, add one first.
    pub async fn send_batch_tracked<'a>(
        &self,
        datagrams: impl Iterator<Item: Into<Outgoing<'a>>> + Clone,
        sent: &mut usize,
    ) -> io::Result<()> {
        // Were it an `IntoIterator`, the compiler could not show this future to be `Send` for a `map`.
        let mut rest = datagrams;
        rest.by_ref().take(*sent).for_each(drop);
        while rest.clone().next().is_some() {
            let count = self.source.io(Interest::Write, |_| self.send_batch_call(&rest)).await?;
            *sent += count;
            rest.by_ref().take(count).for_each(drop);
        }
        Ok(())
    }

    /// Sends the first few of `datagrams` without waiting, and returns how many. If there is no room
    /// for the first, the error is `WouldBlock`. See also [`send_batch`](Self::send_batch).
    pub fn try_send_batch<'a>(
        &self,
        datagrams: impl Iterator<Item: Into<Outgoing<'a>>> + Clone,
    ) -> io::Result<usize> {
        self.source.try_io(Interest::Write, |_| self.send_batch_call(&datagrams))
    }

    fn send_batch_call<'a>(
        &self,
        datagrams: &(impl Iterator<Item: Into<Outgoing<'a>>> + Clone),
    ) -> io::Result<usize> {
        let datagrams = datagrams.clone().map(Into::into).map(|Outgoing { data, to }| (data, to));
        self.batcher.send(self.source.get_ref(), datagrams)
    }

    fn recv_batch_call(&self, batch: &mut RecvBatch) -> Call<usize> {
        if self.batcher.coalesces() && batch.slot_size < RecvBatch::OFFLOAD_SLOT {
            return Call { result: Err(needs_batch()), was_short_read: false };
        }
        let slots = batch.slots.chunks_exact_mut(batch.slot_size);
        let room = slots.len();
        let result = self.batcher.recv(self.source.get_ref(), slots, &mut batch.messages);
        let was_short_read = Batcher::SHORT_BATCH_DRAINS && batch.messages.len() < room;
        Call { result: result.map(|()| batch.len()), was_short_read }
    }
}
