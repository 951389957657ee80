//! The cached readiness of one direction of a descriptor. Its edge number does the job of tokio's
//! readiness tick: clearing readiness never erases a later event.

/// How a call showed that a descriptor had nothing more to give or take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drained {
    No = 0,
    /// A read did not fill its buffer. That saves the read that would block, but proves nothing
    /// once the stream has ended or failed.
    ShortRead = 1,
    WouldBlock = 2,
}

/// "After this edge was seen, a call found the descriptor drained" (or did not).
///
/// Edges have process-wide unique numbers, so such a statement never turns false. Threads that race
/// to store one can only make it stale, which costs a system call and loses no wake-up.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Readiness(pub(super) u64);

impl Readiness {
    #[inline]
    pub(super) fn after(edge: u64) -> Self {
        Self(edge << 2)
    }

    #[inline]
    pub(crate) fn with(self, drained: Drained) -> Self {
        Self(self.0 & !3 | drained as u64)
    }

    #[inline]
    pub(crate) fn is_drained(self) -> bool {
        self != self.with(Drained::No)
    }
}
