//! Reading memory that Rust may count as uninitialised.
#![allow(unsafe_code)]

use std::arch::asm;
use std::mem::MaybeUninit;

/// The bits that the machine has at `address`, as a debugger would see them.
///
/// # Safety
///
/// The word is mapped and aligned, and no other thread is writing it.
#[inline]
pub(super) unsafe fn peek(address: *const usize) -> usize {
    let word;
    // SAFETY: any bits are a valid `MaybeUninit`. The assembly has no instruction, and what it
    // leaves in a register is initialised.
    unsafe {
        let bits = address.cast::<MaybeUninit<usize>>().read_volatile();
        asm!("/* {0} */", inout(reg) bits => word, options(nomem, nostack, preserves_flags));
    }
    word
}
