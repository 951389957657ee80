//! Cancelling many tasks together.
//!
//! A crowd is cancelled in portions (see `sched::deferred`). No task can tell: one whose turn comes
//! before its portion does first [checks for itself](super::Task::notice_deferred_cancel).

mod group;
mod token;

pub(crate) use group::GroupState;
pub(crate) use token::CANCEL_TOKEN;
pub use token::CancelToken;
pub(super) use token::{Cancellation, Member};
