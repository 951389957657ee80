//! The processor's own counter, which is a few times cheaper to read than the system's clock.
#![allow(unsafe_code)]

/// More ticks than this, around one reading of the clock, mean that the thread was interrupted.
pub(crate) const TICKS_PER_READING: u64 = 1000;

/// A count that rises at a steady rate, if the processor has one.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn ticks() -> Option<u64> {
    use std::arch::x86_64::{__cpuid, _rdtsc};
    use std::sync::LazyLock;

    /// The "invariant TSC" bit. Every x86-64 processor has this leaf.
    static IS_STEADY: LazyLock<bool> = LazyLock::new(|| __cpuid(0x8000_0007).edx & 1 << 8 != 0);

    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    IS_STEADY.then(|| unsafe { _rdtsc() })
}

#[cfg(not(target_arch = "x86_64"))]
#[inline]
pub(crate) fn ticks() -> Option<u64> {
    None
}
