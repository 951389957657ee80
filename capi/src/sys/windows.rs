//! Windows, whose error codes are translated to the C library's `errno` values.

use std::ffi::{CStr, c_int};
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::io::{AsRawSocket, AsSocket, BorrowedHandle, FromRawSocket, IntoRawSocket};
pub(crate) use std::os::windows::io::{BorrowedSocket as Borrowed, OwnedSocket as Owned};
use std::path::Path;

use socket2::SockRef;
use windows_sys::Win32::Foundation::{ERROR_CANCELLED, ERROR_TOO_MANY_OPEN_FILES};
use windows_sys::Win32::Networking::WinSock as ws;
pub(crate) use windows_sys::Win32::Networking::WinSock::{
    POLLIN, POLLOUT, SD_BOTH as SHUT_RDWR, SD_RECEIVE as SHUT_RD, SD_SEND as SHUT_WR,
    SOCKADDR_STORAGE as sockaddr_storage, WSAPOLLFD as pollfd,
};

pub(crate) type socklen_t = c_int;
pub(crate) type mode_t = u16;

pub(crate) const O_ACCMODE: c_int = libc::O_WRONLY | libc::O_RDWR;

/// # Safety
///
/// `fd` is not negative, and stays open during `'a`.
pub(crate) unsafe fn borrow<'a>(fd: c_int) -> Borrowed<'a> {
    // SAFETY: the caller upholds this function's contract.
    unsafe { Borrowed::borrow_raw(fd as _) }
}

/// Takes over the caller's socket, if it is one.
pub(crate) fn adopt(fd: c_int) -> Option<Owned> {
    // SAFETY: the borrow only checks that `fd` is a socket, and the caller transfers its ownership.
    unsafe {
        (fd >= 0 && SockRef::from(&borrow(fd)).r#type().is_ok())
            .then(|| Owned::from_raw_socket(fd as _))
    }
}

/// Takes over a descriptor of the C library: duplicates its handle, and closes the descriptor.
pub(crate) fn adopt_file(fd: c_int) -> Option<File> {
    // SAFETY: the caller transfers ownership of `fd`, whose handle is open until `close`.
    unsafe {
        let handle = (fd >= 0).then(|| libc::get_osfhandle(fd)).filter(|&handle| handle > 0)?;
        let own = BorrowedHandle::borrow_raw(handle as _).try_clone_to_owned();
        libc::close(fd);
        own.ok().map(File::from)
    }
}

pub(crate) fn raw_fd(io: &impl AsSocket) -> c_int {
    io.as_socket().as_raw_socket() as c_int
}

pub(crate) fn release(io: impl Into<Owned>) -> c_int {
    io.into().into_raw_socket() as c_int
}

pub(crate) fn polled_fd(entry: &pollfd) -> c_int {
    entry.fd as c_int
}

pub(crate) fn is_listener(socket: &Owned) -> bool {
    let (mut listens, mut length) = (0 as c_int, size_of::<c_int>() as c_int);
    let (socket, value) = (socket.as_raw_socket() as _, (&raw mut listens).cast());
    // SAFETY: the value is an `int` of that length. A failure leaves it zero.
    unsafe { ws::getsockopt(socket, ws::SOL_SOCKET, ws::SO_ACCEPTCONN, value, &mut length) };
    listens != 0
}

/// Whether a non-blocking `connect` has begun and will finish later.
pub(crate) fn is_in_progress(error: &io::Error) -> bool {
    error.kind() == ErrorKind::WouldBlock
}

/// Paths are UTF-8.
pub(crate) fn path(text: &CStr) -> Option<&Path> {
    text.to_str().ok().map(Path::new)
}

/// Applies all but the access mode of `flags`. A new file inherits its directory's permissions.
pub(crate) fn add_flags(options: &mut OpenOptions, flags: c_int, _: mode_t) -> io::Result<()> {
    use libc::{O_APPEND, O_BINARY, O_CREAT, O_EXCL, O_NOINHERIT, O_TRUNC};

    if flags & !(O_ACCMODE | O_APPEND | O_BINARY | O_CREAT | O_EXCL | O_NOINHERIT | O_TRUNC) != 0 {
        let message = "on Windows, `flags` can add only O_APPEND, O_CREAT, O_EXCL and O_TRUNC";
        return Err(io::Error::new(ErrorKind::Unsupported, message));
    }
    let has = |wanted| flags & wanted == wanted;
    options.append(has(O_APPEND)).truncate(has(O_TRUNC));
    options.create(has(O_CREAT)).create_new(has(O_CREAT | O_EXCL));
    Ok(())
}

/// Translates a Windows error to an `errno` value. On `None`, the caller uses the error's kind.
pub(crate) fn errno(error: &io::Error) -> Option<c_int> {
    const CANCELLED: c_int = ERROR_CANCELLED as c_int;
    const TOO_MANY_FILES: c_int = ERROR_TOO_MANY_OPEN_FILES as c_int;

    Some(match (error.raw_os_error()?, error.kind()) {
        (CANCELLED, _) => libc::ECANCELED,
        (TOO_MANY_FILES | ws::WSAEMFILE, _) => libc::EMFILE,
        (ws::WSAENOTSOCK, _) => libc::ENOTSOCK,
        (ws::WSAEMSGSIZE, _) => libc::EMSGSIZE,
        (ws::WSAENOBUFS, _) => libc::ENOBUFS,
        (ws::WSAEAFNOSUPPORT, _) => libc::EAFNOSUPPORT,
        (ws::WSAEDESTADDRREQ, _) => libc::EDESTADDRREQ,
        (ws::WSAESHUTDOWN, _) => libc::EPIPE,
        (_, ErrorKind::AddrInUse) => libc::EADDRINUSE,
        (_, ErrorKind::AddrNotAvailable) => libc::EADDRNOTAVAIL,
        (_, ErrorKind::AlreadyExists) => libc::EEXIST,
        (_, ErrorKind::ConnectionAborted) => libc::ECONNABORTED,
        (_, ErrorKind::ConnectionRefused) => libc::ECONNREFUSED,
        (_, ErrorKind::ConnectionReset) => libc::ECONNRESET,
        (_, ErrorKind::FileTooLarge) => libc::EFBIG,
        (_, ErrorKind::HostUnreachable) => libc::EHOSTUNREACH,
        (_, ErrorKind::NetworkDown) => libc::ENETDOWN,
        (_, ErrorKind::NetworkUnreachable) => libc::ENETUNREACH,
        (_, ErrorKind::NotADirectory) => libc::ENOTDIR,
        (_, ErrorKind::StorageFull) => libc::ENOSPC,
        _ => return None,
    })
}
