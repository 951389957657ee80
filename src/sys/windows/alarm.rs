//! Precise timeouts on Windows. A completion port's timeout goes by the system's tick, which is
//! 15.6 ms unless a program shortens it. A high-resolution timer does not, but mio keeps its port
//! to itself, so a thread waits for the timer and wakes the unparker.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;
use std::time::Duration;
use std::{io, ptr};

use mio::{Registry, Token};
use windows_sys::Win32::Foundation::WAIT_OBJECT_0;
use windows_sys::Win32::System::Threading::{
    CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, CancelWaitableTimer, CreateThread,
    CreateWaitableTimerExW, GetCurrentThread, INFINITE, SetThreadPriority, SetWaitableTimer,
    THREAD_PRIORITY_TIME_CRITICAL, TIMER_ALL_ACCESS, WaitForSingleObject,
};

/// mio turns a timeout of more than 49 days into none.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 86_400);

pub(crate) struct Alarm {
    timer: Arc<Timer>,
    has_thread: bool,
    is_set: bool,
}

impl Alarm {
    pub(crate) fn new(_: &Registry, _: Token, unparker: &Waker) -> io::Result<Self> {
        // Before Windows 10 version 1803, there are only timers that go by the tick.
        let timer = Timer::new(CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, unparker)
            .or_else(|_| Timer::new(0, unparker))?;
        Ok(Self { timer: Arc::new(timer), has_thread: false, is_set: false })
    }

    /// Arranges for the next poll to end by `until`, which is `delay` from now, and returns the
    /// timeout to poll with. There is one only while the system refuses a thread.
    pub(crate) fn set(&mut self, wake: Option<(u64, Duration)>) -> io::Result<Option<Duration>> {
        let delay = wake.map(|(_until, delay)| delay.min(LONGEST_WAIT));
        match delay {
            Some(delay) => {
                self.has_thread = self.has_thread || self.start_thread();
                self.timer.start(delay)?;
            }
            None if self.is_set => self.timer.cancel(),
            None => {}
        }
        self.is_set = delay.is_some();
        Ok(delay.filter(|_| !self.has_thread))
    }

    /// The unparker has a token of its own, so this is never called.
    pub(crate) fn rang(&mut self) {}

    /// Not through `std`, which would allocate, at a moment that no warm-up can be sure to reach.
    fn start_thread(&self) -> bool {
        let timer = Arc::into_raw(Arc::clone(&self.timer));
        // SAFETY: the thread takes over the reference. If there is no thread, it is taken back.
        unsafe {
            let thread =
                CreateThread(ptr::null(), 0, Some(thread_main), timer.cast(), 0, ptr::null_mut());
            let thread = OwnedHandle::try_from(HandleOrNull::from_raw_handle(thread));
            thread.inspect_err(|_| drop(Arc::from_raw(timer))).is_ok()
        }
    }
}

/// # Safety
///
/// `timer` is from `Arc::<Timer>::into_raw`, and is given up.
unsafe extern "system" fn thread_main(timer: *mut c_void) -> u32 {
    // SAFETY: the caller's promise.
    let timer = unsafe { Arc::<Timer>::from_raw(timer.cast()) };
    // SAFETY: this touches no memory. The loop must not wait for a thread that it outranks.
    unsafe { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL) };
    while timer.wait() {
        timer.unparker.wake_by_ref();
    }
    0
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.timer.is_retired.store(true, SeqCst);
        let _worked_before = self.timer.start(Duration::ZERO);
    }
}

/// Each expiry ends one wait.
struct Timer {
    handle: OwnedHandle,
    unparker: Waker,
    is_retired: AtomicBool,
}

impl Timer {
    fn new(flags: u32, unparker: &Waker) -> io::Result<Self> {
        // SAFETY: the attributes and the name may be null. The result is null, or a handle of ours.
        let handle = unsafe {
            let created = CreateWaitableTimerExW(ptr::null(), ptr::null(), flags, TIMER_ALL_ACCESS);
            HandleOrNull::from_raw_handle(created)
        };
        let handle = handle.try_into().map_err(|_| io::Error::last_os_error())?;
        Ok(Self { handle, unparker: unparker.clone(), is_retired: AtomicBool::new(false) })
    }

    fn start(&self, delay: Duration) -> io::Result<()> {
        // It counts in units of 100 ns, and a negative time is relative.
        let due = -(delay.as_nanos().div_ceil(100).max(1) as i64);
        // SAFETY: the handle is open, `due` is live, and there is no routine to call.
        match unsafe {
            SetWaitableTimer(self.handle.as_raw_handle(), &due, 0, None, ptr::null(), 0)
        } {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    fn cancel(&self) {
        // SAFETY: the handle is open.
        unsafe { CancelWaitableTimer(self.handle.as_raw_handle()) };
    }

    /// Blocks until it expires. False once it is retired.
    fn wait(&self) -> bool {
        // SAFETY: the handle is open.
        let outcome = unsafe { WaitForSingleObject(self.handle.as_raw_handle(), INFINITE) };
        outcome == WAIT_OBJECT_0 && !self.is_retired.load(SeqCst)
    }
}
