//! The pool of fiber stacks.
//!
//! A spawn only reserves a stack. The fiber takes one when it first runs, and gets the one that was
//! used last, so fibers that never wait all run on the same warm memory.

mod class;
mod pool;

pub(crate) use class::{PooledStack, StackId};
pub use pool::StackMark;
pub(crate) use pool::{StackPool, StackReservation, fixed_size};
