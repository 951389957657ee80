//! The process's signal actions. Ours is installed for the first subscriber of a signal, and the
//! earlier one comes back after the last, or in the child of a `fork`.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::{self, ManuallyDrop};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, ptr};

use rustix::process::Pid;

use super::{Mask, subscribers};
use crate::sys::lock::{Mutex, MutexGuard};

static TABLE: Mutex<Table> = Mutex::new(Table { caught: Vec::new(), follows_forks: false });

/// How many forks lie between the first process that caught a signal and this one.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static FORKING: Cell<Option<ManuallyDrop<Forking>>> = const { Cell::new(None) };
}

/// What the forking thread holds during `fork`, and its mask from before.
type Forking = (MutexGuard<'static, Table>, Mask);

struct Table {
    caught: Vec<Caught>,
    follows_forks: bool,
}

fn table() -> MutexGuard<'static, Table> {
    TABLE.lock()
}

/// A signal that has our action, until this is dropped.
struct Caught {
    signal: c_int,
    subscribers: usize,
    earlier: libc::sigaction,
}

impl Caught {
    fn new(signal: c_int) -> io::Result<Self> {
        // SAFETY: all zeros is a valid `sigaction`.
        let mut action: libc::sigaction = unsafe { mem::zeroed() };
        action.sa_sigaction = handler();
        // A fiber's stack may have no room for a signal frame, and the alternate one for only one.
        action.sa_flags = libc::SA_RESTART | libc::SA_ONSTACK;
        action.sa_mask = Mask::all().0;
        // SAFETY: `on_signal` is async-signal-safe, and has the type that the flags promise.
        let earlier = unsafe { swap_action(signal, &action) }?;
        Ok(Self { signal, subscribers: 1, earlier })
    }
}

impl Drop for Caught {
    fn drop(&mut self) {
        // An action that other code has installed since is not ours to remove.
        if action(self.signal).is_ok_and(|current| current.sa_sigaction == handler()) {
            // SAFETY: the system gave us this action for this signal.
            let _worked_before = unsafe { swap_action(self.signal, &self.earlier) };
        }
    }
}

/// Keeps our action installed for some signals.
pub(super) struct Catch {
    signals: Vec<c_int>,
    generation: usize,
}

impl Catch {
    pub(super) fn new(signals: &[c_int]) -> io::Result<Self> {
        // Before the lock, so that a failure releases that first and then undoes the rest.
        let mut catch = Self { signals: Vec::new(), generation: GENERATION.load(Relaxed) };
        let mut table = table();
        if !table.follows_forks {
            // SAFETY: the child's hook only makes async-signal-safe calls, and frees nothing.
            match unsafe { libc::pthread_atfork(Some(before_fork), Some(resume), Some(in_child)) } {
                0 => table.follows_forks = true,
                code => return Err(io::Error::from_raw_os_error(code)),
            }
        }
        for &signal in signals {
            match table.caught.iter_mut().find(|caught| caught.signal == signal) {
                Some(caught) => caught.subscribers += 1,
                None => table.caught.push(Caught::new(signal)?),
            }
            catch.signals.push(signal);
        }
        Ok(catch)
    }

    /// Whether it was made by a process that this one was forked from. If so, it catches nothing.
    pub(super) fn is_inherited(&self) -> bool {
        self.generation != GENERATION.load(Relaxed)
    }
}

impl Drop for Catch {
    fn drop(&mut self) {
        if !self.is_inherited() {
            table().caught.retain_mut(|caught| {
                caught.subscribers -= self.signals.iter().filter(|&&s| s == caught.signal).count();
                caught.subscribers > 0
            });
        }
    }
}

pub(crate) fn send(process: Pid, signal: c_int) -> io::Result<()> {
    // SAFETY: this touches no memory, and a `Pid` is positive, so it names one process.
    match unsafe { libc::kill(process.as_raw_pid(), signal) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// False also for the numbers that the C library keeps to itself.
pub(super) fn exists(signal: c_int) -> bool {
    action(signal).is_ok()
}

fn action(signal: c_int) -> io::Result<libc::sigaction> {
    // SAFETY: with null, nothing is installed.
    unsafe { swap_action(signal, ptr::null()) }
}

/// # Safety
///
/// `new` is null, or an action that is sound to take at any moment.
unsafe fn swap_action(signal: c_int, new: *const libc::sigaction) -> io::Result<libc::sigaction> {
    // SAFETY: all zeros is a valid `sigaction`, and the caller vouches for `new`.
    unsafe {
        let mut old = mem::zeroed();
        match libc::sigaction(signal, new, &mut old) {
            0 => Ok(old),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// The handler's address. It is in a static because a function may have several.
fn handler() -> libc::sighandler_t {
    static HANDLER: extern "C" fn(c_int) = on_signal;
    HANDLER as libc::sighandler_t
}

extern "C" fn on_signal(signal: c_int) {
    let interrupted = errno::errno();
    subscribers::deliver(signal);
    errno::set_errno(interrupted);
}

/// Locks the table across a `fork`, and blocks signals until the child has reset its copy.
extern "C" fn before_fork() {
    let mask = Mask::all().apply();
    FORKING.set(Some(ManuallyDrop::new((table(), mask))));
}

extern "C" fn in_child() {
    if let Some(mut held) = FORKING.take() {
        held.0.caught.clear();
        subscribers::disown_all();
        GENERATION.fetch_add(1, Relaxed);
        FORKING.set(Some(held));
    }
    resume();
}

extern "C" fn resume() {
    if let Some((table, mask)) = FORKING.take().map(ManuallyDrop::into_inner) {
        drop(table);
        mask.apply();
    }
}
