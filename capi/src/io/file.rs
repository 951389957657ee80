//! Files.

use std::cell::{Ref, RefCell, RefMut};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::SeekFrom;
use std::path::Path;

use libc::ssize_t;
use onbeat::fs;

use crate::error::{Error, Result, ffi_status, ffi_value};
use crate::handle::{Object, object, onbeat_id};
use crate::sys::{self, mode_t};
use crate::{raw, wait};

/// In place of an offset: use the file's position, and move it.
pub const ONBEAT_AT_POSITION: i64 = -1;

/// A file whose operations never block the loop. Many fibers can use offsets at once. A call at the
/// position needs exclusive use of the file, and a conflict is -EBUSY.
///
/// A write that is cancelled or times out either never starts or runs to its end, on a copy of the
/// bytes. If it then fails, the next write, sync or close says so.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct onbeat_file {
    pub(crate) id: onbeat_id,
}

pub(crate) struct File(RefCell<fs::File>);

object!(File, "file");

impl File {
    const IN_USE: Error = Error::busy("a call at the file's position needs the file to itself");

    pub(crate) fn shared(&self) -> Result<Ref<'_, fs::File>> {
        self.0.try_borrow().or(Err(Self::IN_USE))
    }

    fn exclusive(&self) -> Result<RefMut<'_, fs::File>> {
        self.0.try_borrow_mut().or(Err(Self::IN_USE))
    }
}

fn path(text: &CStr) -> Result<&Path> {
    sys::path(text).ok_or(Error::invalid("the path is not UTF-8"))
}

fn open_options(flags: c_int, mode: mode_t) -> Result<std::fs::OpenOptions> {
    let (reads, writes) = match flags & sys::O_ACCMODE {
        libc::O_RDONLY => (true, false),
        libc::O_WRONLY => (false, true),
        libc::O_RDWR => (true, true),
        _ => return Err(Error::invalid("`flags` needs O_RDONLY, O_WRONLY or O_RDWR")),
    };
    let mut options = std::fs::OpenOptions::new();
    sys::add_flags(options.read(reads).write(writes), flags, mode)?;
    Ok(options)
}

/// Returns `None` for `ONBEAT_AT_POSITION`, which means the file's current position.
fn parse_offset(offset: i64) -> Result<Option<u64>> {
    match offset {
        ONBEAT_AT_POSITION => Ok(None),
        _ => offset.try_into().map(Some).or(Err(Error::invalid("the offset is negative"))),
    }
}

fn create(file: Option<&mut onbeat_file>, make: impl FnOnce() -> Result<fs::File>) -> c_int {
    ffi_status(|| {
        let created = raw::required(file)?;
        created.id = File(make()?.into()).insert();
        Ok(())
    })
}

/// Opens a file, with the `flags` and `mode` of open. It is closed on exec.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_file_open(
    path: *const c_char,
    flags: c_int,
    mode: mode_t,
    file: Option<&mut onbeat_file>,
    timeout: i64,
) -> c_int {
    create(file, || {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let path = self::path(unsafe { raw::text(path) }?)?;
        Ok(wait::block_on(timeout, fs::OpenOptions::from(open_options(flags, mode)?).open(path))??)
    })
}

/// Opens a device or a FIFO without waiting for it, and returns the descriptor. `flags` are as for
/// onbeat_file_open. A terminal never becomes the controlling one.
#[cfg(unix)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_fd_open(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    ffi_value(|| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let path = self::path(unsafe { raw::text(path) }?)?;
        let options = open_options(flags | libc::O_NONBLOCK | libc::O_NOCTTY, mode)?;
        Ok(sys::release(options.open(path)?))
    })
}

/// Takes over an open file, at its position. If this fails, `fd` is closed.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_file_adopt(
    fd: c_int,
    file: Option<&mut onbeat_file>,
    timeout: i64,
) -> c_int {
    let fd = sys::adopt_file(fd).ok_or(Error::os(libc::EBADF));
    create(file, || Ok(wait::block_on(timeout, fs::File::from_std(fd?))??))
}

/// Reads at `offset` or ONBEAT_AT_POSITION, and returns how many bytes it stored. Zero is the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_file_read(
    file: onbeat_file,
    buffer: *mut c_void,
    size: usize,
    offset: i64,
    timeout: i64,
) -> ssize_t {
    ffi_value(|| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let buffer = unsafe { raw::items_mut(buffer.cast(), size) }?;
        let file = File::get(file.id)?;
        match parse_offset(offset)? {
            Some(offset) => file.wait(timeout, file.shared()?.read_at(buffer, offset)),
            None => file.wait(timeout, file.exclusive()?.read(buffer)),
        }
        .map(usize::cast_signed)
    })
}

/// Fills the buffer, or returns ONBEAT_EEOF. Even if it fails, the optional `filled` is how many
/// bytes were transferred.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_file_read_exact(
    file: onbeat_file,
    buffer: *mut c_void,
    size: usize,
    offset: i64,
    filled: Option<&mut usize>,
    timeout: i64,
) -> c_int {
    raw::with_progress(filled, |count| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let buffer = unsafe { raw::items_mut(buffer.cast(), size) }?;
        let file = File::get(file.id)?;
        match parse_offset(offset)? {
            Some(at) => file.wait(timeout, file.shared()?.read_exact_at_tracked(buffer, at, count)),
            None => file.wait(timeout, file.exclusive()?.read_exact_tracked(buffer, count)),
        }
    })
}

/// Writes at `offset` or ONBEAT_AT_POSITION, and returns how many bytes it wrote.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_file_write(
    file: onbeat_file,
    bytes: *const c_void,
    size: usize,
    offset: i64,
    timeout: i64,
) -> ssize_t {
    ffi_value(|| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let bytes = unsafe { raw::items(bytes.cast(), size) }?;
        let file = File::get(file.id)?;
        match parse_offset(offset)? {
            Some(offset) => file.wait(timeout, file.shared()?.write_at(bytes, offset)),
            None => file.wait(timeout, file.exclusive()?.write(bytes)),
        }
        .map(usize::cast_signed)
    })
}

/// Writes all the bytes. Even if it fails, the optional `written` is how many are known to have
/// been written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_file_write_all(
    file: onbeat_file,
    bytes: *const c_void,
    size: usize,
    offset: i64,
    written: Option<&mut usize>,
    timeout: i64,
) -> c_int {
    raw::with_progress(written, |count| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let bytes = unsafe { raw::items(bytes.cast(), size) }?;
        let file = File::get(file.id)?;
        match parse_offset(offset)? {
            Some(at) => file.wait(timeout, file.shared()?.write_all_at_tracked(bytes, at, count)),
            None => file.wait(timeout, file.exclusive()?.write_all_tracked(bytes, count)),
        }
    })
}

/// Moves the position as lseek does, and returns it.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_file_seek(
    file: onbeat_file,
    offset: i64,
    whence: c_int,
    timeout: i64,
) -> i64 {
    ffi_value(|| {
        let to = match (whence, u64::try_from(offset)) {
            (libc::SEEK_SET, Ok(offset)) => SeekFrom::Start(offset),
            (libc::SEEK_CUR, _) => SeekFrom::Current(offset),
            (libc::SEEK_END, _) => SeekFrom::End(offset),
            _ => return Err(Error::invalid("`whence` is unknown, or the position is negative")),
        };
        let file = File::get(file.id)?;
        file.wait(timeout, file.exclusive()?.seek(to)).map(u64::cast_signed)
    })
}

/// Returns the file's length.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_file_length(file: onbeat_file, timeout: i64) -> i64 {
    ffi_value(|| {
        let file = File::get(file.id)?;
        Ok(file.wait(timeout, file.shared()?.metadata())?.len().cast_signed())
    })
}

/// Truncates the file, or extends it with zeros.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_file_set_length(file: onbeat_file, length: u64, timeout: i64) -> c_int {
    ffi_status(|| {
        let file = File::get(file.id)?;
        file.wait(timeout, file.shared()?.set_len(length))
    })
}

/// Waits until the file's data and metadata have reached the disk.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_file_sync(file: onbeat_file, timeout: i64) -> c_int {
    ffi_status(|| {
        let file = File::get(file.id)?;
        file.wait(timeout, file.shared()?.sync_all())
    })
}

/// Waits for what is in flight, closes the file, and returns any error not yet reported. The handle
/// is freed whatever the result, except for -EBUSY while another fiber uses it.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_file_close(file: onbeat_file, timeout: i64) -> c_int {
    ffi_status(|| Ok(wait::block_on(timeout, File::take(file.id)?.0.into_inner().close())??))
}

/// Closes a file from anywhere, without waiting. A write in flight goes on, and an error goes to
/// stderr. Fibers that wait on it get ONBEAT_ESTALE.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_file_destroy(file: onbeat_file) -> c_int {
    ffi_status(|| File::remove(file.id).map(drop))
}
