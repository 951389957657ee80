//! Data structures and helpers that know nothing of tasks, I/O or the operating system.
//!
//! There are three kinds of waiter list in the crate, as they make different trades:
//!
//! | list | order | threads | memory |
//! |---|---|---|---|
//! | `sched::wait::WaitQueue` | by urgency | one | in the waiter's pinned future |
//! | [`SharedWaitList`] | by priority | any | in the waiter's pinned future |
//! | [`WakerLists`] | by priority | any, under the owner's lock | a slab, for `poll_*` calls that have no future |

mod bounded_queue;
mod linked_list;
mod mpmc;
mod notify;
mod pinned_list;
mod prefault;
mod result_cell;
mod shared_wait_list;
pub(crate) mod sync;
pub(crate) mod unwind;
mod waker_lists;

pub(crate) use bounded_queue::{BoundedQueue, QueueError};
pub(crate) use linked_list::{Link, LinkedList};
pub(crate) use mpmc::MpmcChannel;
pub(crate) use notify::Notify;
pub(crate) use pinned_list::{Node, PinnedList};
pub(crate) use prefault::{reserve_touched, touched_slab};
pub(crate) use result_cell::ResultCell;
pub(crate) use shared_wait_list::{SharedWaitList, WaitListEntry};
pub(crate) use unwind::wake;
pub(crate) use waker_lists::wake_fired;
pub use waker_lists::{WaitKey, WakerList, WakerLists};
