//! What C passes by pointer: buffers, text, options, results and user data.

use std::ffi::{CStr, c_char, c_int, c_short, c_void};
use std::{mem, ptr, slice};

use onbeat::io::Interest;

use crate::error::{Error, Result, ffi_status};
use crate::sys::{self, pollfd};

/// Releases user data.
pub type onbeat_destroy_fn = Option<extern "C" fn(data: *mut c_void)>;
/// A fiber or a job. Its result goes to whoever waits for it.
pub type onbeat_work_fn = Option<extern "C" fn(data: *mut c_void) -> c_int>;
/// What a timer or a post calls.
pub type onbeat_call_fn = Option<extern "C" fn(data: *mut c_void)>;

/// A caller's pointer. Dropping this calls its `destroy` function, if it has one.
pub(crate) struct UserData {
    pointer: *mut c_void,
    destroy: onbeat_destroy_fn,
}

// SAFETY: each function that moves the data to another thread documents that, and onbeat never
// dereferences the pointer.
unsafe impl Send for UserData {}

impl UserData {
    pub(crate) fn new(pointer: *mut c_void, destroy: onbeat_destroy_fn) -> Self {
        Self { pointer, destroy }
    }

    pub(crate) fn pointer(&self) -> *mut c_void {
        self.pointer
    }

    /// Returns a closure that calls `function` with the data, and then destroys the data.
    pub(crate) fn bind<R>(
        self,
        function: Option<extern "C" fn(*mut c_void) -> R>,
    ) -> Result<impl FnOnce() -> R + Send> {
        let function = callback(function)?;
        Ok(move || function(self.pointer()))
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(destroy) = self.destroy {
            destroy(self.pointer);
        }
    }
}

pub(crate) fn callback<F>(function: Option<F>) -> Result<F> {
    function.ok_or(Error::invalid("the callback is null"))
}

pub(crate) fn required<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or(Error::invalid("a required pointer is null"))
}

/// Writes to an out parameter, unless the caller passed null.
pub(crate) fn write_out<T>(out: Option<&mut T>, value: T) {
    if let Some(out) = out {
        *out = value;
    }
}

/// Checks a pointer and a length, and returns a pointer that `slice::from_raw_parts` accepts.
#[inline]
fn slice_start<T>(items: *mut T, count: usize) -> Result<*mut T> {
    match count {
        0 => Ok(ptr::dangling_mut()),
        _ if items.is_null() => Err(Error::invalid("a buffer is null")),
        _ if count > isize::MAX as usize / size_of::<T>() => Err(Error::invalid("absurd length")),
        _ => Ok(items),
    }
}

/// # Safety
///
/// `items` is null, or valid for `count` items during `'a`.
#[inline]
pub(crate) unsafe fn items<'a, T>(items: *const T, count: usize) -> Result<&'a [T]> {
    // SAFETY: the caller guarantees that a non-null pointer is valid, and `slice_start` handles
    // null and oversized buffers.
    Ok(unsafe { slice::from_raw_parts(slice_start(items.cast_mut(), count)?, count) })
}

/// # Safety
///
/// As for [`items`], and nothing else uses them during `'a`.
#[inline]
pub(crate) unsafe fn items_mut<'a, T>(items: *mut T, count: usize) -> Result<&'a mut [T]> {
    // SAFETY: the caller guarantees that a non-null pointer is valid, and `slice_start` handles
    // null and oversized buffers.
    Ok(unsafe { slice::from_raw_parts_mut(slice_start(items, count)?, count) })
}

/// # Safety
///
/// `text` is null, or a C string during `'a`.
pub(crate) unsafe fn text<'a>(text: *const c_char) -> Result<&'a CStr> {
    if text.is_null() {
        return Err(Error::invalid("a string is null"));
    }
    // SAFETY: the caller upholds this function's contract.
    Ok(unsafe { CStr::from_ptr(text) })
}

/// Reads an options struct that was compiled against any version of the header. Fields that the
/// caller's version lacks are zero, and fields that this version lacks must be zero.
///
/// # Safety
///
/// `T` begins with a `usize`, and any bytes are a valid `T`. `given` is null, or valid for as many
/// bytes as that first field says.
#[inline]
pub(crate) unsafe fn options<T>(given: *const T) -> Result<T> {
    // SAFETY: any bytes are a valid `T`.
    let mut options: T = unsafe { mem::zeroed() };
    if given.is_null() {
        return Ok(options);
    }
    // SAFETY: the caller upholds this function's contract.
    let bytes = unsafe { items(given.cast::<u8>(), given.cast::<usize>().read()) }?;
    if bytes.len() == size_of::<T>() {
        // SAFETY: the caller's struct has the size of a `T`.
        return Ok(unsafe { given.read() });
    }
    if bytes.len() < size_of::<usize>() {
        return Err(Error::invalid("the options' `size` is not set to their sizeof"));
    }
    let (known, newer) = bytes.split_at(bytes.len().min(size_of::<T>()));
    if newer.iter().any(|&byte| byte != 0) {
        return Err(Error::Message(-libc::ENOTSUP, "an option needs a newer version of onbeat"));
    }
    // SAFETY: `known` is no longer than a `T`, and any bytes are a valid `T`.
    unsafe { ptr::copy_nonoverlapping(known.as_ptr(), (&raw mut options).cast(), known.len()) };
    Ok(options)
}

/// Borrows the caller's descriptor for the length of a call.
pub(crate) fn descriptor<'a>(fd: c_int) -> Result<sys::Borrowed<'a>> {
    if fd < 0 {
        return Err(Error::os(libc::EBADF));
    }
    // SAFETY: `fd` is not -1, and the system rejects a descriptor that is not open.
    Ok(unsafe { sys::borrow(fd) })
}

/// Returns each of an entry's events with its `Interest`. As in `poll`, an entry with a negative
/// descriptor has none.
pub(crate) fn interests(
    entry: &pollfd,
) -> Result<impl Iterator<Item = (c_short, Interest)> + use<>> {
    let events = if sys::polled_fd(entry) < 0 { 0 } else { entry.events };
    if events & !(sys::POLLIN | sys::POLLOUT) != 0 {
        return Err(Error::invalid("`events` can have only POLLIN and POLLOUT"));
    }
    let all = [(sys::POLLIN, Interest::Read), (sys::POLLOUT, Interest::Write)];
    Ok(all.into_iter().filter(move |(event, _)| events & event != 0))
}

/// As [`ffi_status`], for a transfer that can fail part way. `work` counts the bytes that it
/// transfers, and the count is written to `progress` even if it fails.
pub(crate) fn with_progress(
    progress: Option<&mut usize>,
    work: impl FnOnce(&mut usize) -> Result<()>,
) -> c_int {
    let mut count = 0;
    let code = ffi_status(|| work(&mut count));
    write_out(progress, count);
    code
}
