//! Tasks, and what coordinates them.
//!
//! `lifecycle` spawns, cancels and joins a task of either form, and imports only `group` and
//! `result`. The step tasks, timers, fibers and semaphores build on it.

// In the order of the header. The blank lines stop rustfmt from sorting them.

pub(crate) mod lifecycle;

pub(crate) mod step;

pub(crate) mod timer;

mod fiber;

pub(crate) mod group;

pub(crate) mod semaphore;

mod result;
