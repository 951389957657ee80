//! Threads that take no signals.

use super::signal::Mask;

/// Calls `spawn` with signals blocked, so that its thread has them blocked from the start.
pub(crate) fn with_signals_blocked<R>(spawn: impl FnOnce() -> R) -> R {
    Mask::for_helpers().during(spawn)
}
