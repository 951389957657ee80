//! Groups datagrams into runs, and sends each run as one message that the system cuts up again.

use std::io::{self, IoSlice};
use std::mem::{self, offset_of};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use arrayvec::ArrayVec;
use socket2::SockAddr;

use super::{PerMessage, check, empty_header};

/// The most datagrams in one call, which bounds how long it holds the thread.
const DATAGRAMS: usize = 128;
/// `UDP_MAX_SEGMENTS` in the kernels where it is lowest.
const RUN_DATAGRAMS: usize = 64;
/// The most that fits in one IPv4 packet.
const RUN_BYTES: usize = 65_507;

/// Datagrams for one address, all of one length but the last, which may be shorter.
struct Run {
    to: Option<SocketAddr>,
    stride: usize,
    count: usize,
    bytes: usize,
}

impl Run {
    fn takes(&self, len: usize, to: Option<SocketAddr>) -> bool {
        (1..=self.stride).contains(&len)
            && self.bytes == self.count * self.stride
            && self.count < RUN_DATAGRAMS
            && self.bytes + len <= RUN_BYTES
            && self.to == to
    }
}

/// A `UDP_SEGMENT` control message.
#[repr(C)]
struct Segment {
    header: libc::cmsghdr,
    stride: u16,
}

impl Segment {
    fn new(stride: usize) -> Self {
        // SAFETY: it holds only integers.
        let mut header: libc::cmsghdr = unsafe { mem::zeroed() };
        header.cmsg_len = (offset_of!(Self, stride) + size_of::<u16>()) as _;
        header.cmsg_level = libc::SOL_UDP;
        header.cmsg_type = libc::UDP_SEGMENT;
        Self { header, stride: stride as u16 }
    }
}

/// What one call will send.
#[derive(Default)]
pub(super) struct Plan<'a> {
    datagrams: ArrayVec<IoSlice<'a>, DATAGRAMS>,
    runs: PerMessage<Run>,
}

impl<'a> Plan<'a> {
    /// Plans for as many of `datagrams` as fit. Those longer than `max_stride` go alone.
    pub(super) fn fill(
        &mut self,
        datagrams: impl Iterator<Item = (&'a [u8], Option<SocketAddr>)>,
        max_stride: usize,
    ) {
        self.datagrams.clear();
        self.runs.clear();
        for (data, to) in datagrams.take(DATAGRAMS) {
            let len = data.len();
            if let Some(run) = self.runs.last_mut()
                && run.stride <= max_stride
                && run.takes(len, to)
            {
                run.count += 1;
                run.bytes += len;
            } else if self.runs.try_push(Run { to, stride: len, count: 1, bytes: len }).is_err() {
                break;
            }
            self.datagrams.push(IoSlice::new(data));
        }
    }

    /// The length of the first message's datagrams, if it has several.
    pub(super) fn first_stride(&self) -> Option<usize> {
        self.runs.first().filter(|run| run.count > 1).map(|run| run.stride)
    }

    /// Returns how many datagrams were sent.
    pub(super) fn send(&self, socket: &UdpSocket) -> io::Result<usize> {
        let (mut ancillary, mut headers) = (PerMessage::new(), PerMessage::new());
        ancillary.extend(
            self.runs.iter().map(|run| (run.to.map(SockAddr::from), Segment::new(run.stride))),
        );
        let mut rest = &self.datagrams[..];
        for (run, (to, segment)) in self.runs.iter().zip(&ancillary) {
            let mut header = empty_header();
            // `IoSlice` is guaranteed to be an `iovec`.
            header.msg_hdr.msg_iov = rest.as_ptr().cast_mut().cast();
            header.msg_hdr.msg_iovlen = run.count as _;
            rest = &rest[run.count..];
            if let Some(to) = to {
                header.msg_hdr.msg_name = to.as_ptr().cast_mut().cast();
                header.msg_hdr.msg_namelen = to.len();
            }
            if run.count > 1 {
                header.msg_hdr.msg_control = std::ptr::from_ref(segment).cast_mut().cast();
                header.msg_hdr.msg_controllen = size_of::<Segment>() as _;
            }
            headers.push(header);
        }
        let (fd, count) = (socket.as_raw_fd(), headers.len() as _);
        // SAFETY: each header points at slices, an address and a control message that outlive the
        // call, with their true lengths. The kernel writes only to the headers.
        let sent = check(unsafe {
            libc::sendmmsg(fd, headers.as_mut_ptr(), count, libc::MSG_NOSIGNAL as _)
        })?;
        Ok(self.runs[..sent].iter().map(|run| run.count).sum())
    }
}
