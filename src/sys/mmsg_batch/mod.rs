//! Batches of UDP datagrams on Linux: `sendmmsg` and `recvmmsg`, with segmentation offload.
//!
//! Fewer system calls save little by themselves. The gain is in offload, where a run of datagrams
//! crosses the network stack as one packet.
#![allow(unsafe_code)]

mod recv;
mod send;

use std::ffi::c_int;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem};

use super::socket::Message;

/// What one socket's batches keep between calls.
pub(crate) struct Batcher {
    /// The longest datagrams that are sent in runs. It falls when the system refuses a run.
    max_stride: AtomicUsize,
    coalesces: bool,
}

impl Batcher {
    /// The most messages that one call moves.
    pub(crate) const MESSAGES: usize = 64;
    /// Whether a receive that does not fill the batch has taken all there was.
    pub(crate) const SHORT_BATCH_DRAINS: bool = true;

    pub(crate) fn new(socket: &UdpSocket) -> Self {
        // A kernel without the option would ignore the request, and send a run as one datagram.
        let segments = option(socket, libc::UDP_SEGMENT).is_ok();
        Self {
            max_stride: AtomicUsize::new(if segments { usize::MAX } else { 0 }),
            coalesces: option(socket, libc::UDP_GRO).is_ok_and(|value| value != 0),
        }
    }

    /// Lets the system put a sender's datagrams end to end in one message.
    pub(crate) fn start_coalescing(socket: &UdpSocket) -> io::Result<()> {
        let (on, len): (c_int, _) = (1, size_of::<c_int>() as libc::socklen_t);
        let fd = socket.as_raw_fd();
        // `new` goes by reading the option, which older kernels can only set.
        option(socket, libc::UDP_GRO).map_err(|_| {
            io::Error::new(io::ErrorKind::Unsupported, "this kernel has no UDP receive offload")
        })?;
        // SAFETY: the value is a live `c_int`, of the length that is given.
        check(unsafe {
            libc::setsockopt(fd, libc::SOL_UDP, libc::UDP_GRO, (&raw const on).cast(), len)
        })
        .map(drop)
    }

    #[inline]
    pub(crate) fn coalesces(&self) -> bool {
        self.coalesces
    }

    /// Sends some of `datagrams`, and returns how many.
    pub(crate) fn send<'a>(
        &self,
        socket: &UdpSocket,
        datagrams: impl Iterator<Item = (&'a [u8], Option<SocketAddr>)> + Clone,
    ) -> io::Result<usize> {
        let mut plan = send::Plan::default();
        plan.fill(datagrams.clone(), self.max_stride.load(Relaxed));
        match (plan.send(socket), plan.first_stride()) {
            // The datagrams are longer than the route's MTU, or the route cannot take a run.
            (Err(error), Some(stride))
                if matches!(
                    error.raw_os_error(),
                    Some(libc::EINVAL | libc::EMSGSIZE | libc::EIO)
                ) =>
            {
                plan.fill(datagrams, 0);
                let sent = plan.send(socket)?;
                self.max_stride.fetch_min(stride - 1, Relaxed);
                Ok(sent)
            }
            (sent, _) => sent,
        }
    }

    /// Receives a message into each of the first few `slots`, and adds those to `messages`.
    pub(crate) fn recv<'a>(
        &self,
        socket: &UdpSocket,
        slots: impl Iterator<Item = &'a mut [u8]>,
        messages: &mut Vec<Message<SocketAddr>>,
    ) -> io::Result<()> {
        recv::recv(socket, slots, self.coalesces, messages)
    }
}

/// An array with room for something of each message in a call.
type PerMessage<T> = arrayvec::ArrayVec<T, { Batcher::MESSAGES }>;

fn empty_header() -> libc::mmsghdr {
    // SAFETY: it holds only integers and pointers.
    unsafe { mem::zeroed() }
}

fn option(socket: &UdpSocket, name: c_int) -> io::Result<c_int> {
    let (mut value, mut len): (c_int, _) = (0, size_of::<c_int>() as libc::socklen_t);
    // SAFETY: the output is a live `c_int`, of the length that is given.
    check(unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_UDP, name, (&raw mut value).cast(), &mut len)
    })?;
    Ok(value)
}

fn check(result: c_int) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
