//! Receives many messages in one call, each of which may hold a run of datagrams.

use std::ffi::c_int;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::{iter, ptr};

use socket2::{SockAddr, SockAddrStorage};

use super::{Batcher, PerMessage, check, empty_header};
use crate::sys::socket::{Message, Sender};

/// Room for the `UDP_GRO` control message, and for those that socket options can put before it.
type Control = MaybeUninit<[u64; 32]>;

pub(super) fn recv<'a>(
    socket: &UdpSocket,
    slots: impl Iterator<Item = &'a mut [u8]>,
    coalesces: bool,
    messages: &mut Vec<Message<SocketAddr>>,
) -> io::Result<()> {
    let (mut parts, mut headers) = (PerMessage::new(), PerMessage::new());
    let mut controls = [Control::uninit(); Batcher::MESSAGES];
    parts.extend(slots.map(|slot| (IoSliceMut::new(slot), SockAddrStorage::zeroed())));
    for ((slot, sender), control) in parts.iter_mut().zip(&mut controls) {
        let mut header = empty_header();
        // `IoSliceMut` is guaranteed to be an `iovec`.
        header.msg_hdr.msg_iov = ptr::from_mut(slot).cast();
        header.msg_hdr.msg_iovlen = 1;
        header.msg_hdr.msg_namelen = sender.size_of();
        header.msg_hdr.msg_name = ptr::from_mut(sender).cast();
        if coalesces {
            header.msg_hdr.msg_control = control.as_mut_ptr().cast();
            header.msg_hdr.msg_controllen = size_of::<Control>() as _;
        }
        headers.push(header);
    }
    let (fd, count) = (socket.as_raw_fd(), headers.len() as _);
    // SAFETY: each header points at a slot, an address and perhaps a control buffer, which are
    // borrowed uniquely beyond the call and have the lengths that are given.
    let count =
        check(unsafe { libc::recvmmsg(fd, headers.as_mut_ptr(), count, 0, ptr::null_mut()) })?;
    for (header, (_, sender)) in headers.iter().zip(parts.drain(..count)) {
        let len = header.msg_len as usize;
        // SAFETY: the kernel wrote an address of that length.
        let sender = unsafe { SockAddr::new(sender, header.msg_hdr.msg_namelen) };
        messages.push(Message {
            len,
            // SAFETY: the kernel filled the header, and `controls` is still there.
            stride: unsafe { stride(&header.msg_hdr) }.unwrap_or(len),
            is_truncated: header.msg_hdr.msg_flags & libc::MSG_TRUNC != 0,
            sender: Sender::decode(&sender)?,
        });
    }
    Ok(())
}

/// The length of a message's datagrams, if it has several.
///
/// # Safety
///
/// The header's control buffer must be live, and as a receive left it.
unsafe fn stride(header: &libc::msghdr) -> Option<usize> {
    // SAFETY: the macros stay within what the kernel wrote. They are given pointers that reach the
    // whole buffer, and this kind of message holds a `c_int`.
    unsafe {
        let present = |control: *mut libc::cmsghdr| (!control.is_null()).then_some(control);
        let next = |&control: &*mut libc::cmsghdr| present(libc::CMSG_NXTHDR(header, control));
        iter::successors(present(libc::CMSG_FIRSTHDR(header)), next)
            .find(|&control| {
                ((*control).cmsg_level, (*control).cmsg_type) == (libc::SOL_UDP, libc::UDP_GRO)
            })
            .map(|control| libc::CMSG_DATA(control).cast::<c_int>().read_unaligned() as usize)
    }
}
