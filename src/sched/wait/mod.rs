//! Waiting in order of urgency, and priority inheritance.
//!
//! Every local synchronisation type but `oneshot` is one or two [`RawSemaphore`]s.
//! The future that waits on one is in `driver::acquire`, as it needs the running task and its
//! budget.
//!
//! | file | job |
//! |---|---|
//! | [`semaphore`] | who gets permits |
//! | [`acquire`] | one wait, and what it gives back if it is cancelled |
//! | [`queue`] | the intrusive wait queue, which is all the unsafe code |
//! | [`grants`] | letting an urgent task overtake a waiter that has been granted permits |
//! | [`inheritance`] | donating a waiter's urgency to a mutex's holder, through chains of mutexes |
//! | [`holders`] | the same for all the holders of a counting semaphore |
//! | [`donations`] | the donations that one task has received |

mod acquire;
mod capacity_waiters;
mod donations;
mod grants;
mod holders;
mod inheritance;
mod permits;
mod queue;
mod semaphore;
#[cfg(test)]
mod tests;

pub(crate) use acquire::Acquire;
pub(crate) use capacity_waiters::{CAPACITY, CapacityWaiters};
pub(super) use donations::Donations;
pub(crate) use holders::HolderKey;
pub(super) use inheritance::{LoneWaiterMutex, ReorderLink, reorder_waiters};
pub(crate) use queue::RawSemaphore;
pub(super) use queue::TaskWaiters;
pub(crate) use semaphore::MUTEX;
pub(super) use semaphore::for_each_queue;
