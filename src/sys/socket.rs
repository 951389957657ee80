//! Sending and receiving one message on any socket.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::mem::MaybeUninit;
use std::net::{SocketAddr, UdpSocket};

use socket2::{SockAddr, Socket};

const NO_SIGNAL: c_int = cfg_select! {
    unix => libc::MSG_NOSIGNAL,
    windows => 0,
};
const PEEK: c_int = cfg_select! {
    unix => libc::MSG_PEEK,
    windows => windows_sys::Win32::Networking::WinSock::MSG_PEEK,
};

/// Whether a receive leaves the message for the next one.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Take,
    Peek,
}

/// One received datagram, or several of one sender that the system has put end to end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Message<A> {
    pub(crate) len: usize,
    /// The length of each datagram but the last.
    pub(crate) stride: usize,
    pub(crate) is_truncated: bool,
    pub(crate) sender: A,
}

/// An address that the system may give as a sender's.
pub(crate) trait Sender: Sized {
    fn decode(raw: &SockAddr) -> io::Result<Self>;
}

impl Sender for SocketAddr {
    #[inline]
    fn decode(raw: &SockAddr) -> io::Result<Self> {
        // A socket that was shut down gives an empty message from nobody.
        raw.as_socket().ok_or_else(|| io::ErrorKind::NotConnected.into())
    }
}

#[cfg(unix)]
impl Sender for std::os::unix::net::SocketAddr {
    fn decode(raw: &SockAddr) -> io::Result<Self> {
        #[cfg(target_os = "android")]
        use std::os::android::net::SocketAddrExt;
        #[cfg(target_os = "linux")]
        use std::os::linux::net::SocketAddrExt;

        #[cfg(any(target_os = "linux", target_os = "android"))]
        if let Some(name) = raw.as_abstract_namespace() {
            return Self::from_abstract_name(name);
        }
        // The empty path is the unnamed address. It also stands for a path too long for `std`.
        raw.as_unix().map_or_else(|| Self::from_pathname(""), Ok)
    }
}

#[inline]
pub(crate) fn send(socket: &Socket, buf: &[u8]) -> io::Result<usize> {
    socket.send_with_flags(buf, NO_SIGNAL)
}

pub(crate) fn peek(socket: &Socket, buf: &mut [u8]) -> io::Result<usize> {
    // SAFETY: socket2 promises to write only initialised bytes.
    socket.peek(unsafe { as_uninit(buf) })
}

/// Receives one datagram, cut down to the size of `buf`.
#[inline]
pub(crate) fn recv<A: Sender>(
    socket: &Socket,
    buf: &mut [u8],
    mode: Mode,
) -> io::Result<Message<A>> {
    let flags = match mode {
        Mode::Take => 0,
        Mode::Peek => PEEK,
    };
    // SAFETY: socket2 promises to write only initialised bytes.
    let buf = unsafe { as_uninit(buf) };
    let (len, is_truncated, sender) = recv_cut(socket, buf, flags)?;
    Ok(Message { len, stride: len, is_truncated, sender: A::decode(&sender)? })
}

#[inline]
fn recv_cut(
    socket: &Socket,
    buf: &mut [MaybeUninit<u8>],
    flags: c_int,
) -> io::Result<(usize, bool, SockAddr)> {
    let room = buf.len();
    cfg_select! {
        any(target_os = "linux", target_os = "android") => {
            // Cheaper than `recvmsg`. The flag asks for the length before the cut.
            let (len, sender) = socket.recv_from_with_flags(buf, flags | libc::MSG_TRUNC)?;
            Ok((len.min(room), len > room, sender))
        }
        _ => {
            let bufs = &mut [socket2::MaybeUninitSlice::new(buf)];
            let (len, outcome, sender) = socket.recv_from_vectored_with_flags(bufs, flags)?;
            Ok((if outcome.is_truncated() { room } else { len }, outcome.is_truncated(), sender))
        }
    }
}

/// Windows tells even an unconnected socket that an earlier datagram found its port closed, so a
/// server's receive would fail whenever a client went away. Other systems need not be asked.
pub(crate) fn ignore_refusals(socket: &UdpSocket, ignore: bool) {
    cfg_select! {
        windows => {
            use std::os::windows::io::AsRawSocket;
            use std::ptr::null_mut;

            use windows_sys::Win32::Networking::WinSock::{SIO_UDP_CONNRESET, WSAIoctl};

            let (socket, report) = (socket.as_raw_socket() as _, c_int::from(!ignore));
            let (input, len) = ((&raw const report).cast(), size_of_val(&report) as u32);
            // SAFETY: the input is a live `BOOL`. There is no output, and the call is not overlapped.
            let _a_provider_may_lack_it = unsafe {
                WSAIoctl(socket, SIO_UDP_CONNRESET, input, len, null_mut(), 0, &mut 0, null_mut(), None)
            };
        }
        unix => { let _ = (socket, ignore); }
    }
}

/// # Safety
///
/// Nothing uninitialised may be written to the result.
#[inline]
unsafe fn as_uninit(buf: &mut [u8]) -> &mut [MaybeUninit<u8>] {
    // SAFETY: the layouts are the same, and the caller keeps the bytes initialised.
    unsafe { &mut *(std::ptr::from_mut(buf) as *mut [MaybeUninit<u8>]) }
}
