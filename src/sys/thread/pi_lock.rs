//! A lock with priority inheritance, and a condition variable for it, on Linux's futexes.
//!
//! An ordinary thread may be preempted while it holds a lock that a real-time loop needs. The
//! kernel then runs that thread at the loop's priority until it unlocks. Without contention,
//! locking and unlocking are one compare-and-swap each, as in `std`.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;
use std::{hint, thread};

use rustix::thread::futex::{self, Flags, Timespec};

/// It does not poison. No user code runs under our locks, so the data is whole.
pub type Mutex<T> = lock_api::Mutex<RawMutex, T>;
pub(crate) type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;

/// Most critical sections are over sooner than a system call.
const SPINS: usize = 100;

/// Zero, or the holder's thread id, to which the kernel adds a bit while there are waiters.
#[derive(Debug)]
pub struct RawMutex(AtomicU32);

thread_local!(static THREAD_ID: Cell<u32> = const { Cell::new(0) });

#[inline]
fn thread_id() -> u32 {
    match THREAD_ID.get() {
        0 => read_thread_id(),
        id => id,
    }
}

#[cold]
fn read_thread_id() -> u32 {
    static AT_FORK: Once = Once::new();
    extern "C" fn forget() {
        THREAD_ID.set(0);
    }
    // SAFETY: the handler only writes a thread-local that has no destructor.
    AT_FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forget)) });
    THREAD_ID.set(rustix::thread::gettid().as_raw_nonzero().get().unsigned_abs());
    THREAD_ID.get()
}

// SAFETY: the word changes from zero only to the id of one thread, by that thread or by the kernel
// as it hands the lock over. The guard is not `Send`, so that same thread unlocks.
unsafe impl lock_api::RawMutex for RawMutex {
    const INIT: Self = Self(AtomicU32::new(0));

    type GuardMarker = lock_api::GuardNoSend;

    #[inline]
    fn lock(&self) {
        if !self.try_lock() {
            self.lock_contended();
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        self.0.compare_exchange(0, thread_id(), Acquire, Relaxed).is_ok()
    }

    #[inline]
    unsafe fn unlock(&self) {
        if self.0.compare_exchange(thread_id(), 0, Release, Relaxed).is_err() {
            self.unlock_contended();
        }
    }
}

impl RawMutex {
    #[cold]
    fn lock_contended(&self) {
        loop {
            for _ in 0..SPINS {
                if self.0.load(Relaxed) == 0 && lock_api::RawMutex::try_lock(self) {
                    return;
                }
                hint::spin_loop();
            }
            if futex::lock_pi(&self.0, Flags::PRIVATE, None).is_ok() {
                // Pairs with `unlock_contended`. The kernel orders memory, but no checker sees
                // that.
                self.0.load(Acquire);
                return;
            }
            // The kernel was built without these futexes, or has no memory for one.
            thread::sleep(Duration::from_micros(20));
        }
    }

    #[cold]
    fn unlock_contended(&self) {
        self.0.fetch_or(0, Release);
        if futex::unlock_pi(&self.0, Flags::PRIVATE).is_err() {
            // It was locked before a `fork`, under the parent's id, so it has no waiter.
            self.0.store(0, Release);
        }
    }
}

/// Counts notifications, so that one between an unlock and the sleep is not missed.
#[derive(Default)]
pub(crate) struct Condvar(AtomicU32);

impl Condvar {
    pub(crate) const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    pub(crate) fn notify_one(&self) {
        self.notify(1);
    }

    pub(crate) fn notify_all(&self) {
        self.notify(i32::MAX.unsigned_abs());
    }

    fn notify(&self, threads: u32) {
        self.0.fetch_add(1, Relaxed);
        let _cannot_fail = futex::wake(&self.0, Flags::PRIVATE, threads);
    }

    /// Unlocks, sleeps until a notification or `timeout`, and locks again. It can return early.
    pub(crate) fn wait_for<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        timeout: Option<Duration>,
    ) -> MutexGuard<'a, T> {
        let seen = self.0.load(Relaxed);
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        MutexGuard::unlocked(&mut guard, || {
            let _is_early = futex::wait(&self.0, Flags::PRIVATE, seen, timeout.as_ref());
        });
        guard
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn it_excludes_and_no_notification_is_lost() {
        let (turn, changed) = (Mutex::new(0), Condvar::default());
        thread::scope(|scope| {
            for me in 0..4 {
                let (turn, changed) = (&turn, &changed);
                scope.spawn(move || {
                    for _ in 0..2000 {
                        let mut turn = turn.lock();
                        while *turn % 4 != me {
                            turn = changed.wait_for(turn, None);
                        }
                        *turn += 1;
                        changed.notify_all();
                    }
                });
            }
        });
        assert_eq!(turn.into_inner(), 8000);
    }

    /// The kernel sets this bit only for a waiter from which the holder then inherits.
    #[test]
    fn a_waiter_blocks_where_the_kernel_knows_the_holder() {
        let (mutex, is_locked) = (RawMutex(AtomicU32::new(0)), Barrier::new(2));
        let lock_and = |work: &dyn Fn()| {
            lock_api::RawMutex::lock(&mutex);
            work();
            // SAFETY: this thread has just locked it.
            unsafe { lock_api::RawMutex::unlock(&mutex) };
        };
        thread::scope(|scope| {
            scope.spawn(|| {
                is_locked.wait();
                lock_and(&|| ());
            });
            lock_and(&|| {
                is_locked.wait();
                let has_waiter = || {
                    thread::sleep(Duration::from_millis(1));
                    mutex.0.load(Relaxed) == thread_id() | futex::WAITERS
                };
                assert!((0..10_000).any(|_| has_waiter()));
            });
        });
        assert_eq!(mutex.0.into_inner(), 0);
    }
}
