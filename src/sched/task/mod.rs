//! Tasks: their memory, their states, and the handles to them. No other module touches a header.
//!
//! | to see | read |
//! |---|---|
//! | the states, and every transition | [`state`] |
//! | spawning, waking, polling and ending | [`lifecycle`] |
//! | cancelling | `TaskRef::cancel`, then `body::poll_unless_cancelled` |
//! | changes of priority and deadline | [`priority_change`] |
//! | why the unsafe code is sound | [`raw`] |

mod body;
mod error;
mod form;
mod inspect;
mod join;
mod lifecycle;
mod locals;
mod options;
mod parent_link;
mod priority_change;
mod raw;
mod remote_join;
#[cfg(feature = "tracing")]
mod spans;
mod state;
mod task_ref;
mod trailer;

pub(crate) use body::{Body, Outcome, bytes_of};
pub use error::{JoinError, SpawnError, TaskError};
pub use form::Form;
pub(crate) use inspect::{CHILDREN, TaskCursor};
pub use inspect::{TaskCounts, TaskState};
pub(crate) use join::JOIN;
pub use join::JoinHandle;
pub use locals::AccessError;
pub(crate) use options::{Options, Site};
pub(super) use raw::{BYTES_PER_TASK, TaskLink, TaskPtr};
pub(crate) use raw::{LoopWaker, OwnedScheduler, StoredWaker, Task, is_task_waker, with_current};
pub use remote_join::RemoteJoinHandle;
pub(crate) use remote_join::{Promise, REMOTE_JOIN};
pub(super) use state::State;
pub use task_ref::TaskRef;
