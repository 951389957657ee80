//! What tasks and timers need to know of their loop, and which loop this thread is running.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use onbeat::{Runtime, runtime};

use crate::error::{Error, Result};
use crate::handle::{Object, object, onbeat_id};
use crate::registry::Registry;

/// A scheduler, a poller and timers, for one thread.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct onbeat_loop {
    pub(crate) id: onbeat_id,
}

pub(crate) struct Loop {
    /// This is `None` for a pool's worker, which owns its runtime, and while `onbeat_loop_destroy`
    /// shuts the runtime down.
    runtime: RefCell<Option<Runtime>>,
    pub(crate) cancel_epoch: CancelEpoch,
    pub(crate) diagnostics: Cell<DiagnosticsConfig>,
}

/// Counts the times that all of a loop's tasks have been cancelled. A timer compares it with the
/// value at which it spawned its task, to learn that the task is cancelled before it is dropped.
pub(crate) type CancelEpoch = Rc<Cell<u64>>;

/// Which diagnostics were enabled when the loop was created.
#[derive(Clone, Copy, Default)]
pub(crate) struct DiagnosticsConfig {
    pub(crate) metrics: bool,
    pub(crate) trace: bool,
}

object!(Loop, "loop");

static LOOPS: Registry<runtime::Handle> = Registry::new();

thread_local! {
    /// The loop that this thread is running.
    static RUNNING: Cell<Option<onbeat_id>> = const { Cell::new(None) };
}

/// Marks the thread as running a loop, until it is dropped. Runs cannot nest.
pub(crate) struct RunGuard(pub(crate) onbeat_id);

impl RunGuard {
    pub(crate) fn ensure_not_running() -> Result<()> {
        const NESTED: Error = Error::context("this call would block the loop that it is made in");
        RUNNING.get().map_or(Ok(()), |_| Err(NESTED))
    }

    pub(crate) fn new(id: onbeat_id) -> Result<Self> {
        Self::ensure_not_running()?;
        RUNNING.set(Some(id));
        Ok(Self(id))
    }
}

impl Drop for RunGuard {
    fn drop(&mut self) {
        RUNNING.set(None);
    }
}

impl Loop {
    pub(crate) fn open(runtime: Option<Runtime>, remote: runtime::Handle) -> onbeat_id {
        let id = Self {
            runtime: RefCell::new(runtime),
            cancel_epoch: CancelEpoch::default(),
            diagnostics: Cell::default(),
        }
        .insert();
        LOOPS.insert(id, remote);
        id
    }

    /// Makes the loop's handle stale on every thread.
    pub(crate) fn unregister(id: onbeat_id) -> Result<()> {
        LOOPS.remove(id);
        Self::remove(id).map(drop)
    }

    /// Looks up a loop from any thread.
    pub(crate) fn remote(id: onbeat_id) -> Result<runtime::Handle> {
        LOOPS.find::<Self>(id)
    }

    /// Calls `work` with the runtime, if this loop owns it.
    pub(crate) fn with_runtime<R>(&self, work: impl FnOnce(&Runtime) -> R) -> Result<R> {
        let output = self.runtime.borrow().as_ref().map(work);
        output.ok_or(Error::context("the loop is a pool's, or is being destroyed"))
    }

    /// Takes the runtime out, to shut it down.
    pub(crate) fn take_runtime(&self) -> Option<Runtime> {
        self.runtime.take()
    }

    pub(crate) fn running() -> Option<onbeat_id> {
        RUNNING.get()
    }

    /// Fails unless this thread is running the loop, as only its own fibers may wait for its tasks.
    pub(crate) fn require_running(loop_id: onbeat_id) -> Result<()> {
        const OUTSIDE: Error = Error::context("only a fiber on a task's loop can wait for it");
        if Self::running() == Some(loop_id) { Ok(()) } else { Err(OUTSIDE) }
    }

    /// As [`enter`](Self::enter), but skips the lookup and the change of context if the loop is
    /// already running.
    #[inline]
    pub(crate) fn enter_if_outside<R>(id: onbeat_id, work: impl FnOnce() -> R) -> Result<R> {
        if Self::running() == Some(id) { Ok(work()) } else { Ok(Self::get(id)?.enter(work)) }
    }

    #[inline]
    pub(crate) fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        match &*self.runtime.borrow() {
            Some(runtime) => runtime.enter(work),
            None => work(),
        }
    }
}
