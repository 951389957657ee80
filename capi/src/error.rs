//! Error codes and messages, and the wrappers that keep a panic from unwinding into C.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_int};
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fmt, iter};

use onbeat::fiber::WaitError;
use onbeat::runtime::{Exhausted, Refused};
use onbeat::task::{SpawnError, TaskError};

/// The handle's object has ended, or was closed during the wait.
pub const ONBEAT_ESTALE: c_int = -5001;
/// The handle belongs to another thread.
pub const ONBEAT_ETHREAD: c_int = -5002;
/// The call cannot be made from here, such as a wait outside a fiber.
pub const ONBEAT_ECONTEXT: c_int = -5003;
/// The stream or the file ended before all the bytes that were asked for.
pub const ONBEAT_EEOF: c_int = -5004;
/// A fiber ignored its cancellation, and was abandoned with its stack.
pub const ONBEAT_EABANDONED: c_int = -5005;
/// A fault in onbeat itself was contained.
pub const ONBEAT_EPANIC: c_int = -5006;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A failed call. Its message is formatted only in `onbeat_last_error`, so `-EAGAIN` is cheap.
pub(crate) enum Error {
    /// A code, and what went wrong.
    Message(c_int, &'static str),
    /// A code, and the kind of handle that was refused.
    Handle(c_int, &'static str),
    /// A positive `errno` value, whose message comes from `strerror`.
    Errno(c_int),
    Io(io::Error),
}

impl Error {
    pub(crate) const fn invalid(message: &'static str) -> Self {
        Self::Message(-libc::EINVAL, message)
    }

    pub(crate) const fn busy(message: &'static str) -> Self {
        Self::Message(-libc::EBUSY, message)
    }

    pub(crate) const fn context(message: &'static str) -> Self {
        Self::Message(ONBEAT_ECONTEXT, message)
    }

    pub(crate) const fn os(errno: c_int) -> Self {
        Self::Errno(errno)
    }

    fn code(&self) -> c_int {
        match self {
            Self::Message(code, _) | Self::Handle(code, _) => *code,
            Self::Errno(errno) => -errno,
            Self::Io(error) => {
                errno_in(error).map_or_else(|| code_of(error.kind()), |errno| -errno)
            }
        }
    }
}

/// Finds the system's error among the sources, as onbeat wraps it to add a path or an address.
fn errno_in(error: &io::Error) -> Option<c_int> {
    iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
        .find_map(|error| crate::sys::errno(error.downcast_ref()?))
}

fn code_of(kind: ErrorKind) -> c_int {
    -match kind {
        ErrorKind::UnexpectedEof => return ONBEAT_EEOF,
        ErrorKind::WouldBlock => libc::EAGAIN,
        ErrorKind::TimedOut => libc::ETIMEDOUT,
        ErrorKind::InvalidInput | ErrorKind::InvalidData => libc::EINVAL,
        ErrorKind::OutOfMemory => libc::ENOMEM,
        ErrorKind::NotFound => libc::ENOENT,
        ErrorKind::NotConnected => libc::ENOTCONN,
        ErrorKind::NotSeekable => libc::ESPIPE,
        ErrorKind::BrokenPipe => libc::EPIPE,
        ErrorKind::IsADirectory => libc::EISDIR,
        ErrorKind::PermissionDenied => libc::EACCES,
        ErrorKind::Unsupported => libc::ENOTSUP,
        _ => libc::EIO,
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Message(_, message) => f.write_str(message),
            Self::Handle(ONBEAT_ESTALE, kind) => write!(f, "the {kind} handle is stale"),
            Self::Handle(ONBEAT_ETHREAD, kind) => write!(f, "the {kind} belongs to another thread"),
            Self::Handle(_, kind) => write!(f, "the {kind} handle is null"),
            Self::Errno(errno) => {
                // SAFETY: `strerror` accepts any number, and returns a C string.
                unsafe { CStr::from_ptr(libc::strerror(*errno)) }.to_string_lossy().fmt(f)
            }
            Self::Io(error) => error.fmt(f),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Exhausted> for Error {
    fn from(error: Exhausted) -> Self {
        Self::Io(error.into())
    }
}

impl From<WaitError> for Error {
    fn from(error: WaitError) -> Self {
        match error {
            WaitError::Cancelled => Self::Message(-libc::ECANCELED, "the fiber was cancelled"),
            WaitError::TimedOut => Self::Message(-libc::ETIMEDOUT, "timed out"),
            _ => Self::context("only a fiber can make this call"),
        }
    }
}

impl From<SpawnError> for Error {
    fn from(error: SpawnError) -> Self {
        match error {
            SpawnError::ShuttingDown => {
                Self::Message(-libc::ECANCELED, "the loop is shutting down")
            }
            SpawnError::GroupFull => Self::Message(-libc::EAGAIN, "the group is at its limit"),
            SpawnError::NoRuntime => Self::context("the loop has shut down"),
            _ => Self::Io(error.into()),
        }
    }
}

impl<W> From<Refused<W>> for Error {
    fn from(refused: Refused<W>) -> Self {
        match refused {
            Refused::Full(_) => Self::Message(-libc::EAGAIN, "the queue of posted work is full"),
            _ => Self::Message(-libc::ECANCELED, "the loop is shutting down"),
        }
    }
}

impl From<TaskError> for Error {
    fn from(_: TaskError) -> Self {
        Self::Message(ONBEAT_ESTALE, "the task has ended")
    }
}

thread_local! {
    static LAST_ERROR: Cell<Option<Error>> = const { Cell::new(None) };
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// A C return type that can hold every error code.
pub(crate) trait ReturnValue {
    fn from_code(code: c_int) -> Self;
}

macro_rules! impl_return_value {
    ($($type:ty),*) => {$(
        impl ReturnValue for $type {
            fn from_code(code: c_int) -> Self {
                code as Self
            }
        }
    )*};
}

impl_return_value!(c_int, i64, isize);

/// Runs the body of an exported function, and returns its value or a negative code. A panic becomes
/// `ONBEAT_EPANIC`, and any error is saved for `onbeat_last_error`.
#[inline]
pub(crate) fn ffi_value<T: ReturnValue>(work: impl FnOnce() -> Result<T>) -> T {
    const PANICKED: Error = Error::Message(ONBEAT_EPANIC, "onbeat panicked: see stderr");

    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or(Err(PANICKED))
        .unwrap_or_else(|error| T::from_code(set_last_error(error)))
}

/// As [`ffi_value`], for a function that returns zero on success.
#[inline]
pub(crate) fn ffi_status(work: impl FnOnce() -> Result<()>) -> c_int {
    ffi_value(|| work().map(|()| 0))
}

#[inline(never)]
fn set_last_error(error: Error) -> c_int {
    let code = error.code();
    let _thread_is_ending = LAST_ERROR.try_with(|last| last.set(Some(error)));
    code
}

/// Describes this thread's last failed call, with the path, address or limit at fault. Call it
/// before the next wait, as a thread's fibers share one last error. The text is valid until this is
/// next called on the thread.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_last_error() -> *const c_char {
    let text = MESSAGE.try_with(|message| {
        if let Ok(Some(error)) = LAST_ERROR.try_with(Cell::take) {
            message.replace(CString::new(error.to_string()).unwrap_or_default());
        }
        message.borrow().as_ptr()
    });
    text.unwrap_or(c"".as_ptr())
}

/// Describes a negative code in general, as strerror does.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_strerror(code: c_int) -> *const c_char {
    let text: &CStr = match code {
        ONBEAT_ESTALE => c"Stale handle",
        ONBEAT_ETHREAD => c"Handle of another thread",
        ONBEAT_ECONTEXT => c"Call not possible from here",
        ONBEAT_EEOF => c"Unexpected end of data",
        ONBEAT_EABANDONED => c"A fiber was given up",
        ONBEAT_EPANIC => c"Internal fault in onbeat",
        0.. => c"No error",
        // SAFETY: `strerror` accepts any number.
        _ => return unsafe { libc::strerror(code.saturating_neg()) },
    };
    text.as_ptr()
}
