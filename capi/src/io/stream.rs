//! Sending and receiving bytes.

use std::ffi::{c_int, c_void};
use std::ops::Bound::{Excluded, Included, Unbounded};

use libc::ssize_t;
use onbeat::fs::Sent;

use crate::error::{Error, ffi_status, ffi_value};
use crate::handle::Object;
use crate::io::file::{File, onbeat_file};
use crate::io::socket::{Socket, onbeat_socket, with_kinds};
use crate::{raw, wait};

/// Waits for bytes, and returns how many it stored. Zero is the end of the stream. If it fails, it
/// has taken none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_recv(
    socket: onbeat_socket,
    buffer: *mut c_void,
    size: usize,
    timeout: i64,
) -> ssize_t {
    ffi_value(|| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let buffer = unsafe { raw::items_mut(buffer.cast(), size) }?;
        let socket = Socket::get(socket.id)?;
        with_kinds!(socket, Tcp | Unix | Other, |it| socket.wait(timeout, it.read(buffer)))
            .map(usize::cast_signed)
    })
}

/// Fills the buffer, or returns ONBEAT_EEOF. Even if it fails, the optional `received` is how many
/// bytes were transferred.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_recv_exact(
    socket: onbeat_socket,
    buffer: *mut c_void,
    size: usize,
    received: Option<&mut usize>,
    timeout: i64,
) -> c_int {
    raw::with_progress(received, |count| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let buffer = unsafe { raw::items_mut(buffer.cast(), size) }?;
        let socket = Socket::get(socket.id)?;
        with_kinds!(socket, Tcp | Unix | Other, |it| {
            socket.wait(timeout, it.read_exact_tracked(buffer, count))
        })
    })
}

/// As onbeat_recv, from anywhere. With nothing there, it returns -EAGAIN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_try_recv(
    socket: onbeat_socket,
    buffer: *mut c_void,
    size: usize,
) -> ssize_t {
    ffi_value(|| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let buffer = unsafe { raw::items_mut(buffer.cast(), size) }?;
        let socket = Socket::get(socket.id)?;
        Ok(with_kinds!(socket, Tcp | Unix | Other, |it| it.try_read(buffer))?.cast_signed())
    })
}

/// Waits for room, and returns how many bytes it sent. A closed peer is -EPIPE, and never a signal.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_send(
    socket: onbeat_socket,
    bytes: *const c_void,
    size: usize,
    timeout: i64,
) -> ssize_t {
    ffi_value(|| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let bytes = unsafe { raw::items(bytes.cast(), size) }?;
        let socket = Socket::get(socket.id)?;
        with_kinds!(socket, Tcp | Unix | Other, |it| socket.wait(timeout, it.write(bytes)))
            .map(usize::cast_signed)
    })
}

/// Sends all the bytes. Even if it fails, the optional `sent` is how many bytes were transferred.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_send_all(
    socket: onbeat_socket,
    bytes: *const c_void,
    size: usize,
    sent: Option<&mut usize>,
    timeout: i64,
) -> c_int {
    raw::with_progress(sent, |count| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let bytes = unsafe { raw::items(bytes.cast(), size) }?;
        let socket = Socket::get(socket.id)?;
        with_kinds!(socket, Tcp | Unix | Other, |it| {
            socket.wait(timeout, it.write_all_tracked(bytes, count))
        })
    })
}

/// As onbeat_send, from anywhere. With no room, it returns -EAGAIN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_try_send(
    socket: onbeat_socket,
    bytes: *const c_void,
    size: usize,
) -> ssize_t {
    ffi_value(|| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let bytes = unsafe { raw::items(bytes.cast(), size) }?;
        let socket = Socket::get(socket.id)?;
        Ok(with_kinds!(socket, Tcp | Unix | Other, |it| it.try_write(bytes))?.cast_signed())
    })
}

/// Sends `length` bytes of a file from `offset`, or with UINT64_MAX all the rest. Large ranges are
/// not copied on Linux. Even if it fails, the optional `sent` is how many bytes were transferred.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_send_file(
    socket: onbeat_socket,
    file: onbeat_file,
    offset: u64,
    length: u64,
    sent: Option<&mut u64>,
    timeout: i64,
) -> c_int {
    let mut progress = Sent::default();
    let code = ffi_status(|| {
        let end = match length {
            u64::MAX => Unbounded,
            _ => Excluded(offset.checked_add(length).ok_or(Error::os(libc::EOVERFLOW))?),
        };
        let (socket, file) = (Socket::get(socket.id)?, File::get(file.id)?);
        let (source, range) = (file.shared()?, (Included(offset), end));
        with_kinds!(socket, Tcp | Unix, |it| {
            let send = socket.while_open(it.send_file_tracked(&source, range, &mut progress));
            Ok(wait::block_on(timeout, file.while_open(send))????)
        })
    });
    raw::write_out(sent, progress.bytes);
    code
}
