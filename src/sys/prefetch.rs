//! A hint to the processor's cache.
#![allow(unsafe_code)]

/// Starts to fetch `address`, which need not be valid. Only x86-64 takes the hint.
#[inline]
pub(crate) fn prefetch(address: *const ()) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

            // SAFETY: every x86-64 processor has the instruction, and it never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
        _ => { _ = address }
    }
}
