//! UDP and Unix datagrams.

use std::ffi::{c_int, c_void};

use libc::ssize_t;
#[cfg(unix)]
use onbeat::net::UnixDatagram;
use onbeat::net::{Received, UdpSocket};

use crate::error::{Result, ffi_value};
use crate::handle::Object;
use crate::io::address::{Address, onbeat_address};
use crate::io::socket::{self, Socket, WRONG_KIND, onbeat_socket};
use crate::raw;

/// Makes a UDP or a Unix datagram socket. With port 0, the system chooses one.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_bind(
    address: Option<&onbeat_address>,
    socket: Option<&mut onbeat_socket>,
) -> c_int {
    socket::create(socket, || match Address::read(address)? {
        Address::Ip(address) => Ok(Socket::Udp(UdpSocket::bind(address)?)),
        #[cfg(unix)]
        Address::Unix(address) => Ok(Socket::UnixDatagram(UnixDatagram::bind_addr(&address)?)),
    })
}

/// Without a `timeout`, this fails with `-EAGAIN` where it would wait.
fn send(
    socket: onbeat_socket,
    bytes: &[u8],
    to: Option<&onbeat_address>,
    timeout: Option<i64>,
) -> Result<ssize_t> {
    use {Address::Ip, Socket::Udp};
    #[cfg(unix)]
    use {Address::Unix, Socket::UnixDatagram as Local};

    let socket = Socket::get(socket.id)?;
    let to = to.map(|to| Address::read(Some(to))).transpose()?;
    let sent = match (&*socket, to, timeout) {
        (Udp(it), None, Some(timeout)) => socket.wait(timeout, it.send(bytes))?,
        (Udp(it), None, None) => it.try_send(bytes)?,
        (Udp(it), Some(Ip(to)), Some(timeout)) => socket.wait(timeout, it.send_to(bytes, to))?,
        (Udp(it), Some(Ip(to)), None) => it.try_send_to(bytes, to)?,
        #[cfg(unix)]
        (Local(it), None, Some(timeout)) => socket.wait(timeout, it.send(bytes))?,
        #[cfg(unix)]
        (Local(it), None, None) => it.try_send(bytes)?,
        #[cfg(unix)]
        (Local(it), Some(Unix(to)), Some(timeout)) => {
            socket.wait(timeout, it.send_to_addr(bytes, &to))?
        }
        #[cfg(unix)]
        (Local(it), Some(Unix(to)), None) => it.try_send_to_addr(bytes, &to)?,
        _ => return Err(WRONG_KIND),
    };
    Ok(sent.cast_signed())
}

/// Without a `timeout`, this fails with `-EAGAIN` where it would wait.
fn receive(
    socket: onbeat_socket,
    buffer: &mut [u8],
    from: Option<&mut onbeat_address>,
    truncated: Option<&mut c_int>,
    timeout: Option<i64>,
) -> Result<ssize_t> {
    let socket = Socket::get(socket.id)?;
    macro_rules! receive {
        ($it:ident, $address:path) => {{
            let Received { len, sender, is_truncated, .. } = match timeout {
                Some(timeout) => socket.wait(timeout, $it.recv_datagram(buffer))?,
                None => $it.try_recv_datagram(buffer)?,
            };
            $address(sender).write_out(from)?;
            raw::write_out(truncated, is_truncated.into());
            Ok(len.cast_signed())
        }};
    }
    match &*socket {
        Socket::Udp(it) => receive!(it, Address::Ip),
        #[cfg(unix)]
        Socket::UnixDatagram(it) => receive!(it, Address::Unix),
        _ => Err(WRONG_KIND),
    }
}

/// Sends one datagram, and returns its size. With a null `to`, it goes to the connected peer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_send_to(
    socket: onbeat_socket,
    bytes: *const c_void,
    size: usize,
    to: Option<&onbeat_address>,
    timeout: i64,
) -> ssize_t {
    // SAFETY: the header requires each pointer to be null or valid during the call.
    ffi_value(|| send(socket, unsafe { raw::items(bytes.cast(), size) }?, to, Some(timeout)))
}

/// As onbeat_send_to, from anywhere. With no room, it returns -EAGAIN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_try_send_to(
    socket: onbeat_socket,
    bytes: *const c_void,
    size: usize,
    to: Option<&onbeat_address>,
) -> ssize_t {
    // SAFETY: the header requires each pointer to be null or valid during the call.
    ffi_value(|| send(socket, unsafe { raw::items(bytes.cast(), size) }?, to, None))
}

/// Waits for one datagram, and returns how many bytes it stored; zero is an empty one. `from` and
/// `truncated`, which says whether the datagram was longer than the buffer, are optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_recv_from(
    socket: onbeat_socket,
    buffer: *mut c_void,
    size: usize,
    from: Option<&mut onbeat_address>,
    truncated: Option<&mut c_int>,
    timeout: i64,
) -> ssize_t {
    // SAFETY: the header requires each pointer to be null or valid during the call.
    let buffer = unsafe { raw::items_mut(buffer.cast(), size) };
    ffi_value(|| receive(socket, buffer?, from, truncated, Some(timeout)))
}

/// As onbeat_recv_from, from anywhere. With nothing there, it returns -EAGAIN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_try_recv_from(
    socket: onbeat_socket,
    buffer: *mut c_void,
    size: usize,
    from: Option<&mut onbeat_address>,
    truncated: Option<&mut c_int>,
) -> ssize_t {
    // SAFETY: the header requires each pointer to be null or valid during the call.
    let buffer = unsafe { raw::items_mut(buffer.cast(), size) };
    ffi_value(|| receive(socket, buffer?, from, truncated, None))
}
