//! Plain descriptors, which the caller owns.

use std::ffi::c_int;
use std::future::poll_fn;
use std::task::Poll;

use onbeat::io::{self, Interest};
use socket2::{SockRef, Type};

use crate::error::{Error, ffi_status, ffi_value};
use crate::io::address::onbeat_address;
use crate::io::socket::{Socket, onbeat_listen_options};
use crate::sys::{self, pollfd};
use crate::{raw, wait};

fn wait(fd: c_int, interest: Interest, timeout: i64) -> c_int {
    ffi_status(|| Ok(wait::block_on(timeout, io::ready(&raw::descriptor(fd)?, interest))??))
}

/// Waits until a read of `fd` would not block. This is level-triggered, and leaves its mode alone.
/// Keep it open meanwhile.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_wait_readable(fd: c_int, timeout: i64) -> c_int {
    wait(fd, Interest::Read, timeout)
}

/// Waits until a write to `fd` would not block, or its connect has ended.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_wait_writable(fd: c_int, timeout: i64) -> c_int {
    wait(fd, Interest::Write, timeout)
}

/// As poll, for POLLIN and POLLOUT, but it suspends only the fiber, and a timeout is -ETIMEDOUT. An
/// error or a hang-up shows as readiness. It allocates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_poll(fds: *mut pollfd, count: usize, timeout: i64) -> c_int {
    ffi_value(|| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let fds = unsafe { raw::items_mut(fds, count) }?;
        let mut waits = Vec::new();
        for (index, entry) in fds.iter_mut().enumerate() {
            entry.revents = 0;
            for (event, interest) in raw::interests(entry)? {
                let fd = raw::descriptor(sys::polled_fd(entry))?;
                waits.push((index, event, Box::pin(async move { io::ready(&fd, interest).await })));
            }
        }
        let any_is_ready = poll_fn(|cx| {
            for (index, event, wait) in &mut waits {
                if wait.as_mut().poll(cx)?.is_ready() {
                    fds[*index].revents |= *event;
                }
            }
            match fds.iter().filter(|entry| entry.revents != 0).count() {
                0 => Poll::Pending,
                ready => Poll::Ready(Ok(ready as c_int)),
            }
        });
        wait::block_on(timeout, any_is_ready)?
    })
}

/// As onbeat_listen, but returns a plain descriptor. Like every descriptor from the onbeat_fd
/// functions, it is non-blocking and closed on exec.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_fd_listen(
    address: Option<&onbeat_address>,
    options: *const onbeat_listen_options,
) -> c_int {
    // SAFETY: the header requires `options` to be null or valid for its `size`.
    ffi_value(|| unsafe { Socket::listen(address, options) }?.release())
}

/// Returns the descriptor of a waiting connection, or -EAGAIN. `peer` is optional.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_fd_accept(listener: c_int, peer: Option<&mut onbeat_address>) -> c_int {
    ffi_value(|| {
        let (connection, from) = SockRef::from(&raw::descriptor(listener)?).accept()?;
        connection.set_nonblocking(true)?;
        raw::write_out(peer, from.into());
        Ok(sys::release(connection))
    })
}

/// Starts to connect, and returns the descriptor. Once that is writable, call onbeat_fd_connected.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_fd_connect(address: Option<&onbeat_address>) -> c_int {
    ffi_value(|| {
        let address = raw::required(address)?.to_raw()?;
        let socket = socket2::Socket::new(address.domain(), Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        match socket.connect(&address) {
            Err(error) if !sys::is_in_progress(&error) => Err(error.into()),
            _ => Ok(sys::release(socket)),
        }
    })
}

/// Returns zero if a connect has succeeded, and -EINPROGRESS if it is still in progress. The system
/// reports the reason for a failure only once.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_fd_connected(fd: c_int) -> c_int {
    ffi_status(|| {
        let fd = raw::descriptor(fd)?;
        let socket = SockRef::from(&fd);
        match (socket.peer_addr(), socket.take_error()?) {
            (_, Some(error)) => Err(error.into()),
            (Ok(_), None) => Ok(()),
            (Err(_), None) => Err(Error::os(libc::EINPROGRESS)),
        }
    })
}

/// Sets whether calls on `fd` return EAGAIN rather than block. All its duplicates share the mode.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_fd_set_nonblocking(fd: c_int, nonblocking: c_int) -> c_int {
    ffi_status(|| Ok(io::set_nonblocking(&raw::descriptor(fd)?, nonblocking != 0)?))
}
