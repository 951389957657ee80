//! Turning a fault in a fiber's guard into a message and an abort.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{fmt, io, mem, process, ptr};

use corosensei::stack::Stack as _;

use super::stack::{self, Stack};
use crate::sys::OverflowCheck;

/// Apple's systems and FreeBSD can report a guard as `SIGBUS`.
const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
/// No less than `SIGSTKSZ`, which is 128 KiB on Darwin.
const SIGNAL_STACK_BYTES: usize = 128 * 1024;

/// The check, and the actions that were there before ours.
static HANDLER: OnceLock<(OverflowCheck, [libc::sigaction; 2])> = OnceLock::new();

thread_local! {
    static SIGNAL_STACK: RefCell<Option<SignalStack>> = const { RefCell::new(None) };
}

/// Lets `check` see the faults of the calling thread. Other faults go where they went before.
pub(crate) fn catch_overflows(check: OverflowCheck) -> io::Result<()> {
    HANDLER.get_or_init(|| (check, SIGNALS.map(install)));
    // The handler cannot run on the stack that overflowed. Rust's own threads have another already.
    if current_signal_stack().ss_flags & libc::SS_DISABLE != 0 {
        let stack = SignalStack::install()?;
        SIGNAL_STACK.try_with(|slot| slot.replace(Some(stack))).map_err(io::Error::other)?;
    }
    Ok(())
}

fn install(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and `on_fault` has the type that the flags promise.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(signal, &action, &mut previous);
        previous
    }
}

type InfoHandler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // While the handler is being installed, returning repeats the fault.
    let Some((check, previous)) = HANDLER.get() else { return };
    // SAFETY: the kernel passes a valid `siginfo_t`, with an address for these signals.
    check(Some(unsafe { (*info).si_addr() }.addr()), abort_with);

    let previous = &previous[usize::from(signal == SIGNALS[1])];
    // SAFETY: this does what the kernel would have done with the earlier action.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, ptr::null_mut());
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, InfoHandler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

fn abort_with(message: fmt::Arguments<'_>) -> ! {
    /// `std`'s stderr is in a `RefCell`, which the fiber may have borrowed.
    struct RawStderr;

    impl fmt::Write for RawStderr {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let _ = rustix::io::write(rustix::stdio::stderr(), text.as_bytes());
            Ok(())
        }
    }

    let _ = fmt::write(&mut RawStderr, message);
    process::abort()
}

fn current_signal_stack() -> libc::stack_t {
    // SAFETY: all zeros is a valid `stack_t`, and this call only fills it in.
    unsafe {
        let mut current = mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut current);
        current
    }
}

struct SignalStack(Stack);

impl SignalStack {
    fn install() -> io::Result<Self> {
        let mut stacks = Vec::new();
        stack::map(SIGNAL_STACK_BYTES, 1, &mut stacks)?;
        let stack = Self(stacks.remove(0));
        // SAFETY: the range is the top of a stack that stays mapped until `drop` disables it.
        match unsafe { libc::sigaltstack(&stack.range(0), ptr::null_mut()) } {
            0 => Ok(stack),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn range(&self, ss_flags: c_int) -> libc::stack_t {
        let ss_size = SIGNAL_STACK_BYTES;
        let ss_sp = ptr::with_exposed_provenance_mut(self.0.base().get() - ss_size);
        libc::stack_t { ss_sp, ss_flags, ss_size }
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        if current_signal_stack().ss_sp == self.range(0).ss_sp {
            // SAFETY: disabling the signal stack touches no memory.
            unsafe { libc::sigaltstack(&self.range(libc::SS_DISABLE), ptr::null_mut()) };
        }
    }
}
