//! Why a task could not start, did not finish, or cannot be reached.

use std::any::Any;
use std::borrow::Cow;
use std::{fmt, io};

use crate::sched::Exhausted;
use crate::util::sync::Mutex;

/// Why a task could not be spawned. The runtime stays usable.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SpawnError {
    /// The calling thread is not inside a runtime.
    #[error("no onbeat runtime on this thread: spawn from a task, or inside `Runtime::enter`")]
    NoRuntime,
    /// The runtime is shutting down.
    #[error("the runtime is shutting down")]
    ShuttingDown,
    /// A fixed capacity has no room.
    #[error(transparent)]
    Exhausted(#[from] Exhausted),
    /// A bounded [group](crate::task::Group) has as many tasks running as it may.
    #[error("the group is at its limit of running tasks")]
    GroupFull,
    /// The system refused a guarded stack for a fiber.
    #[error(
        "no guarded fiber stack of {size} bytes: the process is at its limit of memory, \
         address space or memory mappings (vm.max_map_count on Linux): {cause}"
    )]
    Stack {
        /// The stack's size in bytes.
        size: usize,
        /// The system's error.
        cause: io::Error,
    },
    /// The platform cannot switch stacks. Only Windows on ARM cannot.
    #[error("this platform has no fibers: spawn an async task or a step task")]
    NoFibers,
    /// The system refused a helper thread.
    #[error("cannot start a helper thread: the process is at its limit of threads or memory: {0}")]
    Thread(io::Error),
}

impl From<SpawnError> for io::Error {
    fn from(error: SpawnError) -> Self {
        let kind = match error {
            SpawnError::NoRuntime | SpawnError::ShuttingDown => io::ErrorKind::Other,
            SpawnError::NoFibers => io::ErrorKind::Unsupported,
            SpawnError::GroupFull => io::ErrorKind::QuotaExceeded,
            SpawnError::Exhausted(_) | SpawnError::Stack { .. } | SpawnError::Thread(_) => {
                io::ErrorKind::OutOfMemory
            }
        };
        Self::new(kind, error)
    }
}

/// Why a [`TaskRef`](super::TaskRef) could not act on its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    /// The task has ended.
    #[error("task not found: it has ended")]
    NotFound,
    /// The call works only on the thread of the task's runtime.
    #[error("the task belongs to a runtime on another thread")]
    WrongThread,
    /// The future of `block_on` must give its output, so it cannot be cancelled.
    #[error("the future of `block_on` cannot be cancelled")]
    Root,
}

impl From<TaskError> for io::Error {
    fn from(error: TaskError) -> Self {
        let kind = match error {
            TaskError::NotFound => io::ErrorKind::NotFound,
            TaskError::WrongThread | TaskError::Root => io::ErrorKind::InvalidInput,
        };
        Self::new(kind, error)
    }
}

/// Why a task gave no output: it was cancelled, or it panicked. A task that was sent to another
/// thread may also have failed to start.
pub struct JoinError(Option<Box<Fault>>);

enum Fault {
    Panic {
        task: Option<Cow<'static, str>>,
        message: Option<String>,
        /// In a mutex only so that the error is `Sync`.
        payload: Mutex<Box<dyn Any + Send>>,
    },
    Refused(SpawnError),
}

impl JoinError {
    pub(crate) const CANCELLED: Self = Self(None);

    #[cold]
    pub(crate) fn panicked(task: Option<Cow<'static, str>>, payload: Box<dyn Any + Send>) -> Self {
        let message = match payload.downcast_ref::<&str>() {
            Some(&text) => Some(text.to_owned()),
            None => payload.downcast_ref::<String>().cloned(),
        };
        Self(Some(Box::new(Fault::Panic { task, message, payload: Mutex::new(payload) })))
    }

    #[cold]
    pub(crate) fn refused(error: SpawnError) -> Self {
        match error {
            SpawnError::ShuttingDown => Self::CANCELLED,
            error => Self(Some(Box::new(Fault::Refused(error)))),
        }
    }

    /// Whether the task was cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_none()
    }

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.0.as_deref(), Some(Fault::Panic { .. }))
    }

    /// Why the thread that the task was sent to could not start it, if that is what happened.
    pub fn spawn_error(&self) -> Option<&SpawnError> {
        let Fault::Refused(error) = self.0.as_deref()? else { return None };
        Some(error)
    }

    /// The name of the task that panicked, if it had one.
    pub fn task_name(&self) -> Option<&str> {
        let Fault::Panic { task, .. } = self.0.as_deref()? else { return None };
        task.as_deref()
    }

    /// The panic's payload, as [`std::panic::resume_unwind`] takes it.
    ///
    /// # Errors
    ///
    /// Gives the error back if the task did not panic.
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send>, Self> {
        match *self.0.ok_or(Self::CANCELLED)? {
            Fault::Panic { payload, .. } => Ok(payload.into_inner()),
            Fault::Refused(error) => Err(Self::refused(error)),
        }
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_deref() {
            None => f.write_str("task was cancelled"),
            Some(Fault::Refused(error)) => write!(f, "task could not start: {error}"),
            Some(Fault::Panic { task, message, .. }) => {
                f.write_str("task ")?;
                if let Some(name) = task {
                    write!(f, "{name:?} ")?;
                }
                f.write_str("panicked")?;
                message.as_ref().map_or(Ok(()), |message| write!(f, ": {message}"))
            }
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinError({self})")
    }
}

impl std::error::Error for JoinError {}

impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> Self {
        if error.is_cancelled() { crate::sys::cancelled() } else { Self::other(error) }
    }
}
