//! Precise timeouts on Windows. A completion port's timeout goes by the system's tick, which is
//! 15.6 ms unless a program shortens it. A high-resolution timer does not, but mio keeps its port
//! to itself, so a thread waits for the timer and rings the doorbell.
#![allow(unsafe_code)]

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
    CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, CancelWaitableTimer, CreateWaitableTimerExW,
    GetCurrentThread, INFINITE, SetThreadPriority, SetWaitableTimer, THREAD_PRIORITY_TIME_CRITICAL,
    TIMER_ALL_ACCESS, WaitForSingleObject,
};

use crate::sys::start_helper;

/// mio turns a timeout of more than 49 days into none.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 86_400);

pub(crate) struct Alarm {
    timer: Arc<Timer>,
    doorbell: Waker,
    has_ringer: bool,
    is_set: bool,
}

impl Alarm {
    pub(crate) fn new(_: &Registry, _: Token, doorbell: &Waker) -> io::Result<Self> {
        // Before Windows 10 version 1803, there are only timers that go by the tick.
        let timer = Timer::new(CREATE_WAITABLE_TIMER_HIGH_RESOLUTION).or_else(|_| Timer::new(0))?;
        Ok(Self {
            timer: Arc::new(timer),
            doorbell: doorbell.clone(),
            has_ringer: false,
            is_set: false,
        })
    }

    /// Arranges for the next poll to end by `until`, which is `delay` from now, and returns the
    /// timeout to poll with. There is one only while the system refuses a thread.
    pub(crate) fn set(&mut self, wake: Option<(u64, Duration)>) -> io::Result<Option<Duration>> {
        let delay = wake.map(|(_until, delay)| delay.min(LONGEST_WAIT));
        match delay {
            Some(delay) => {
                self.has_ringer = self.has_ringer || self.start_ringer().is_ok();
                self.timer.start(delay)?;
            }
            None if self.is_set => self.timer.cancel(),
            None => {}
        }
        self.is_set = delay.is_some();
        Ok(delay.filter(|_| !self.has_ringer))
    }

    /// The doorbell has a token of its own, so this is never called.
    pub(crate) fn rang(&mut self) {}

    fn start_ringer(&self) -> io::Result<()> {
        let (timer, doorbell) = (Arc::clone(&self.timer), self.doorbell.clone());
        start_helper("onbeat-alarm", move || {
            // SAFETY: this touches no memory. The loop must not wait for a thread that it outranks.
            unsafe { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL) };
            while timer.wait() {
                doorbell.wake_by_ref();
            }
        })
    }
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
    is_retired: AtomicBool,
}

impl Timer {
    fn new(flags: u32) -> io::Result<Self> {
        // SAFETY: the attributes and the name may be null. The result is null, or a handle of ours.
        let handle = unsafe {
            let created = CreateWaitableTimerExW(ptr::null(), ptr::null(), flags, TIMER_ALL_ACCESS);
            HandleOrNull::from_raw_handle(created)
        };
        let handle = handle.try_into().map_err(|_| io::Error::last_os_error())?;
        Ok(Self { handle, is_retired: AtomicBool::new(false) })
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
