//! Creating and closing sockets.

use std::ffi::c_int;
use std::net::Shutdown;

use onbeat::io::Async;
use onbeat::net::{TcpListener, TcpOptions, TcpStream, UdpSocket};
#[cfg(unix)]
use onbeat::net::{UnixDatagram, UnixListener, UnixStream};
use socket2::{SockRef, Type};

use crate::error::{Error, Result, ffi_status, ffi_value};
use crate::handle::{Object, object, onbeat_id};
use crate::io::address::{Address, onbeat_address};
use crate::{raw, sys, wait};

/// A listener, a connection, a datagram socket, or another descriptor that was adopted. It is
/// registered once and remembers its readiness, so it costs fewer system calls than a plain one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct onbeat_socket {
    pub(crate) id: onbeat_id,
}

/// The settings of a TCP listener. For others, call setsockopt on its descriptor.
#[repr(C)]
pub struct onbeat_listen_options {
    /// The sizeof this struct.
    size: usize,
    /// How many connections may wait to be accepted. The default is the system's limit.
    backlog: u32,
    /// If not zero, several sockets can listen on the port.
    reuse_port: c_int,
}

pub(crate) enum Socket {
    Tcp(TcpStream),
    TcpListener(TcpListener),
    Udp(UdpSocket),
    #[cfg(unix)]
    Unix(UnixStream),
    #[cfg(unix)]
    UnixListener(UnixListener),
    #[cfg(unix)]
    UnixDatagram(UnixDatagram),
    Other(Async<sys::Owned>),
}

object!(Socket, "socket");

pub(crate) const WRONG_KIND: Error =
    Error::Message(-libc::EOPNOTSUPP, "the call does not suit this kind of socket");

/// Evaluates `$body` for a socket of one of the listed kinds, or returns [`WRONG_KIND`].
macro_rules! with_kinds {
    ($socket:expr, $($kind:ident)|+, |$it:ident| $body:expr) => {
        match &*$socket {
            $(#[allow(unreachable_patterns)] $crate::io::socket::kind!($kind, $it) => $body,)+
            _ => return Err($crate::io::socket::WRONG_KIND),
        }
    };
}
pub(crate) use with_kinds;

/// Expands to the pattern for one kind of socket. Windows has no Unix streams, so there `Unix`
/// repeats the pattern for `Tcp`, and is unreachable.
macro_rules! kind {
    (Unix, $it:ident) => {
        $crate::io::socket::LocalStream($it)
    };
    ($kind:ident, $it:ident) => {
        $crate::io::socket::Socket::$kind($it)
    };
}
#[cfg(windows)]
pub(crate) use Socket::Tcp as LocalStream;
#[cfg(unix)]
pub(crate) use Socket::Unix as LocalStream;
pub(crate) use kind;

impl Socket {
    /// # Safety
    ///
    /// `options` is null or valid for its `size`.
    pub(crate) unsafe fn listen(
        address: Option<&onbeat_address>,
        options: *const onbeat_listen_options,
    ) -> Result<Self> {
        // SAFETY: the caller upholds this function's contract.
        let onbeat_listen_options { backlog, reuse_port, .. } = unsafe { raw::options(options) }?;
        match Address::read(address)? {
            Address::Ip(address) => {
                let tcp = TcpOptions::new().reuse_port(reuse_port != 0);
                let tcp = if backlog == 0 { tcp } else { tcp.backlog(backlog) };
                Ok(Self::TcpListener(tcp.listen(address)?))
            }
            #[cfg(unix)]
            Address::Unix(_) if backlog != 0 || reuse_port != 0 => Err(WRONG_KIND),
            #[cfg(unix)]
            Address::Unix(address) => Ok(Self::UnixListener(UnixListener::bind_addr(&address)?)),
        }
    }

    fn adopt(fd: sys::Owned) -> Result<Self> {
        let socket = SockRef::from(&fd);
        let (kind, local) = (socket.r#type().ok(), socket.local_addr().ok());
        let is_ip = local.as_ref().is_some_and(|local| local.as_socket().is_some());
        #[cfg(unix)]
        let is_unix = local.is_some_and(|local| local.is_unix());
        let listens = sys::is_listener(&fd);
        Ok(match kind {
            Some(Type::STREAM) if is_ip && listens => {
                Self::TcpListener(TcpListener::from_std(fd.into())?)
            }
            Some(Type::STREAM) if is_ip => Self::Tcp(TcpStream::from_std(fd.into())?),
            Some(Type::DGRAM) if is_ip => Self::Udp(UdpSocket::from_std(fd.into())?),
            #[cfg(unix)]
            Some(Type::STREAM) if is_unix && listens => {
                Self::UnixListener(UnixListener::from_std(fd.into())?)
            }
            #[cfg(unix)]
            Some(Type::STREAM) if is_unix => Self::Unix(UnixStream::from_std(fd.into())?),
            #[cfg(unix)]
            Some(Type::DGRAM) if is_unix => Self::UnixDatagram(UnixDatagram::from_std(fd.into())?),
            _ => Self::Other(Async::new(fd)?),
        })
    }

    /// Transfers the descriptor to the caller, in non-blocking mode.
    pub(crate) fn release(self) -> Result<c_int> {
        let fd: sys::Owned = match self {
            Self::Tcp(it) => it.into_std()?.into(),
            Self::TcpListener(it) => it.into_std()?.into(),
            Self::Udp(it) => it.into_std()?.into(),
            #[cfg(unix)]
            Self::Unix(it) => it.into_std()?.into(),
            #[cfg(unix)]
            Self::UnixListener(it) => it.into_std()?.into(),
            #[cfg(unix)]
            Self::UnixDatagram(it) => it.into_std()?.into(),
            Self::Other(it) => it.into_inner(),
        };
        onbeat::io::set_nonblocking(&fd, true)?;
        Ok(sys::release(fd))
    }

    #[inline]
    fn raw_fd(&self) -> c_int {
        match self {
            Self::Tcp(it) => sys::raw_fd(it),
            Self::TcpListener(it) => sys::raw_fd(it),
            Self::Udp(it) => sys::raw_fd(it),
            #[cfg(unix)]
            Self::Unix(it) => sys::raw_fd(it),
            #[cfg(unix)]
            Self::UnixListener(it) => sys::raw_fd(it),
            #[cfg(unix)]
            Self::UnixDatagram(it) => sys::raw_fd(it),
            Self::Other(it) => sys::raw_fd(it),
        }
    }
}

/// Runs the body of an exported function that creates a socket, and writes out the new handle.
pub(crate) fn create(
    socket: Option<&mut onbeat_socket>,
    make: impl FnOnce() -> Result<Socket>,
) -> c_int {
    ffi_status(|| {
        let created = raw::required(socket)?;
        created.id = make()?.insert();
        Ok(())
    })
}

/// Listens on a TCP or a Unix address. With port 0, the system chooses one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_listen(
    address: Option<&onbeat_address>,
    options: *const onbeat_listen_options,
    listener: Option<&mut onbeat_socket>,
) -> c_int {
    // SAFETY: the header requires `options` to be null or valid for its `size`.
    create(listener, || unsafe { Socket::listen(address, options) })
}

/// Accepts from a TCP or a Unix listener, by evaluating `$call` with the listener bound to `$it`.
macro_rules! accept {
    ($socket:expr, $peer:expr, |$it:ident| $call:expr) => {{
        let (connection, from) = match &*$socket {
            Socket::TcpListener($it) => {
                $call.map(|(it, from)| (Socket::Tcp(it), Address::Ip(from)))?
            }
            #[cfg(unix)]
            Socket::UnixListener($it) => {
                $call.map(|(it, from)| (Socket::Unix(it), Address::Unix(from)))?
            }
            _ => return Err(WRONG_KIND),
        };
        from.write_out($peer)?;
        Ok(connection)
    }};
}

/// Waits for a connection. `peer` is optional.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_accept(
    listener: onbeat_socket,
    connection: Option<&mut onbeat_socket>,
    peer: Option<&mut onbeat_address>,
    timeout: i64,
) -> c_int {
    create(connection, || {
        let listener = Socket::get(listener.id)?;
        accept!(listener, peer, |it| listener.wait(timeout, it.accept()))
    })
}

/// As onbeat_accept, from anywhere. With no connection there, it returns -EAGAIN.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_try_accept(
    listener: onbeat_socket,
    connection: Option<&mut onbeat_socket>,
    peer: Option<&mut onbeat_address>,
) -> c_int {
    create(connection, || accept!(Socket::get(listener.id)?, peer, |it| it.try_accept()))
}

/// Connects to a TCP or a Unix address.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_connect(
    address: Option<&onbeat_address>,
    connection: Option<&mut onbeat_socket>,
    timeout: i64,
) -> c_int {
    create(connection, || match Address::read(address)? {
        Address::Ip(to) => Ok(Socket::Tcp(wait::block_on(timeout, TcpStream::connect(to))??)),
        #[cfg(unix)]
        Address::Unix(to) => {
            Ok(Socket::Unix(wait::block_on(timeout, UnixStream::connect_addr(&to))??))
        }
    })
}

/// Takes over a socket, a pipe, a terminal or a device, and makes it non-blocking. If this fails,
/// `fd` is closed.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_socket_adopt(fd: c_int, socket: Option<&mut onbeat_socket>) -> c_int {
    let fd = sys::adopt(fd).ok_or(Error::os(libc::EBADF));
    create(socket, || Socket::adopt(fd?))
}

/// Returns a socket's descriptor, for setsockopt or a step's wait. The socket still owns it.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_socket_fd(socket: onbeat_socket) -> c_int {
    ffi_value(|| Ok(Socket::get(socket.id)?.raw_fd()))
}

/// Returns the address that a socket is bound to.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_socket_address(
    socket: onbeat_socket,
    address: Option<&mut onbeat_address>,
) -> c_int {
    ffi_status(|| {
        let fd = raw::descriptor(Socket::get(socket.id)?.raw_fd())?;
        *raw::required(address)? = SockRef::from(&fd).local_addr()?.into();
        Ok(())
    })
}

/// Ends a connection's SHUT_RD, SHUT_WR or SHUT_RDWR direction.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_socket_shutdown(socket: onbeat_socket, how: c_int) -> c_int {
    ffi_status(|| {
        let how = match how {
            sys::SHUT_RD => Shutdown::Read,
            sys::SHUT_WR => Shutdown::Write,
            sys::SHUT_RDWR => Shutdown::Both,
            _ => return Err(Error::invalid("`how` is SHUT_RD, SHUT_WR or SHUT_RDWR")),
        };
        Ok(with_kinds!(Socket::get(socket.id)?, Tcp | Unix, |it| it.shutdown(how))?)
    })
}

/// Frees the handle, and returns the descriptor, which the caller now owns, for instance for
/// another thread to adopt. It stays non-blocking. While a fiber waits on the socket, this returns
/// -EBUSY.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_socket_release(socket: onbeat_socket) -> c_int {
    ffi_value(|| Socket::take(socket.id)?.release())
}

/// Closes a socket. Fibers that wait on it get ONBEAT_ESTALE.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_socket_close(socket: onbeat_socket) -> c_int {
    ffi_status(|| Socket::remove(socket.id).map(drop))
}
