//! The unsafe core of a task: its memory, its waker, and which thread may touch it.
//!
//! The API of this module is safe. A mistake in the scheduling code around it can run the wrong
//! task, panic or leak, but cannot cause undefined behaviour. There are two exceptions: "Links"
//! below, and tasks that borrow, whose conditions are in `fiber/scoped_spawn.rs`.
//!
//! # Memory
//!
//! ```text
//! Arena (never freed) ──▶ Header (72 bytes, never freed, reused) ──▶ block: the body, then its outcome
//!   └─ Scheduler (one for each runtime)                         └──▶ Trailer: only if the task needs one
//! ```
//!
//! A header is never freed and never changes arena. So a `Waker` or a `TaskRef` is a bare pointer
//! with no reference count, and a stale wake is a spurious poll of the header's next task.
//!
//! # Who may touch what
//!
//! | what | who |
//! |---|---|
//! | an arena's remote wake queue, timer queue, `wants_wake_times` and `owner` | any thread: they are atomic or locked |
//! | a header's `arena`, `identity` and remote wake link | any thread: they are immutable or atomic |
//! | everything else, which is plain `Cell`s | the arena's owner thread |
//!
//! A thread owns an arena for as long as it has a *strong reference* to it. These are counted, as
//! by an `Rc`: each [`OwnedScheduler`] is one, and so is each header in use. When the last goes,
//! the scheduler, the blocks and the trailers are moved out and dropped on that thread. The empty
//! arena passes to the next runtime through a mutex.
//!
//! The types carry this rule. A [`Task`] and a `&Scheduler` are `!Send`, and their lifetime borrows
//! from a strong reference. A [`TaskPtr`] can go anywhere, shows only the first two rows, and
//! becomes a `Task` only after a check of the thread.
//!
//! # A header's stage
//!
//! The stage says what is in the block, and who still uses the header. Raw accesses depend on it,
//! on `poll` and on the trailer pointer's tag, which are all private to this module. The scheduling
//! state (`task::state`) is separate.
//!
//! | bit | meaning |
//! |---|---|
//! | `LIVE` | the scheduler has not retired the task |
//! | `BODY` | the block holds the body; `poll` is `Some` unless the body is being polled or dropped |
//! | `HANDLE` | a [`RawJoinHandle`] exists, or has been turned into a [`Forwarder`] |
//! | `OUTCOME` | the block holds an outcome for that handle |
//!
//! | | from | to | in |
//! |---|---|---|---|
//! | 1 | free | `LIVE BODY HANDLE` | `OwnedScheduler::spawn_borrowing` |
//! | 2 | free | `LIVE` | `OwnedScheduler::allocate_root` |
//! | 3 | `LIVE BODY HANDLE` | `LIVE BODY` | `RawJoinHandle::drop`: the task is detached |
//! | 4 | `LIVE BODY HANDLE` | `LIVE HANDLE OUTCOME` | `storage::poll`: the body has ended |
//! | 5 | `LIVE BODY` | `LIVE` | `storage::poll`: the body has ended, and its outcome is dropped |
//! | 6 | `LIVE HANDLE OUTCOME` | `LIVE` | `RawJoinHandle::drop`, while the task waits for its children |
//! | 7 | `LIVE HANDLE OUTCOME` | `HANDLE OUTCOME` | `Task::retire`, which notifies the joiner |
//! | 8 | `LIVE` | free | `Task::retire` |
//! | 9 | `HANDLE OUTCOME` | free | `RawJoinHandle::try_take` or `drop` |
//!
//! User code runs during 4 and 5 (destructors), and may drop the handle then. So `storage::poll`
//! reads `HANDLE` only after the last of it. User code also runs during 6 and 9 (the panic hook),
//! and as a foreign waker is cloned. Those callers read the stage again afterwards.
//!
//! # Links
//!
//! The run queue is an intrusive list, so it stores tasks without a lifetime, in a [`TaskLink`].
//! The one rule that the compiler does not check is that **a link is a field of a scheduler or a
//! header, and points at a task of that same arena**. So `Scheduler::wake` and `Scheduler::run`
//! must be given their own scheduler's tasks, which debug builds check as a task is queued.

mod arena;
mod header;
mod remote_wakes;
mod storage;
mod trailer_ptr;
mod waker;

pub(crate) use arena::OwnedScheduler;
pub(crate) use header::Task;
pub(in crate::sched) use header::{TaskLink, TaskPtr};
pub(super) use storage::{Forwarder, RawJoinHandle, Receiver};
pub(crate) use waker::{LoopWaker, StoredWaker, is_task_waker, with_current};

/// The bytes that each task takes here, beside its block.
pub(in crate::sched) const BYTES_PER_TASK: usize =
    size_of::<header::Header>() + size_of::<trailer_ptr::Slot>();

#[cfg(all(test, target_pointer_width = "64"))]
#[test]
fn a_header_is_nine_words() {
    assert_eq!(size_of::<header::Header>(), 72);
}
