//! The run queue: which ready task runs next.
//!
//! Scheduling is by fixed priority. Within a priority, tasks that have a deadline go first,
//! earliest deadline first (EDF), and the rest are FIFO. The starvation guard can override all of
//! that for a small share of the time.

mod class;
mod deadline;
mod edf_heap;
mod live_counts;
mod miss_watch;
mod run_queue;
mod starvation;

pub(super) use class::Order;
pub(crate) use class::{QueueClass, TimerClass, Urgency};
pub(crate) use deadline::Deadline;
pub(crate) use edf_heap::EdfHeap;
pub(super) use live_counts::LiveCounts;
pub(super) use miss_watch::{MissWatch, MissWatchEntry};
pub(super) use run_queue::{RunQueue, Tails};
pub(crate) use starvation::{StarvationGuard, StarvedTurn};
