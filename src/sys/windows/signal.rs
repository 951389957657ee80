//! Console events, under the numbers that the C library gives them. Windows calls the handler on a
//! thread of its own, so it may lock.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::net::{Ipv4Addr, UdpSocket};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::{io, thread};

use windows_sys::Win32::Foundation::BOOL;
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT, CTRL_SHUTDOWN_EVENT, SetConsoleCtrlHandler,
};

use crate::sys::lock::{Mutex, MutexGuard};

/// The C library has no such signal. This is its number on Unix.
pub(crate) const SIGHUP: c_int = 1;
pub(crate) const SIGINT: c_int = 2;
pub(crate) const SIGTERM: c_int = 15;
pub(crate) const SIGBREAK: c_int = 21;

const EVENTS: [(u32, c_int); 4] = [
    (CTRL_CLOSE_EVENT, SIGHUP),
    (CTRL_C_EVENT, SIGINT),
    (CTRL_SHUTDOWN_EVENT, SIGTERM),
    (CTRL_BREAK_EVENT, SIGBREAK),
];

/// Passes the names and numbers of the signals to a macro.
macro_rules! named_signals {
    ($define:ident) => {
        $define! {
            /// `SIGHUP`: the console is closing. Windows ends the process about five seconds later.
            HANGUP = $crate::sys::signal::SIGHUP, "SIGHUP";
            /// `SIGTERM`: the system is shutting down, and will end the process soon.
            /// Only a service is told.
            TERMINATE = $crate::sys::signal::SIGTERM, "SIGTERM";
            /// `SIGINT`: Ctrl-C.
            INTERRUPT = $crate::sys::signal::SIGINT, "SIGINT";
            /// `SIGBREAK`: Ctrl-Break.
            BREAK = $crate::sys::signal::SIGBREAK, "SIGBREAK";
        }
    };
}
pub(crate) use named_signals;

pub(crate) fn why_uncatchable(signal: c_int) -> Option<&'static str> {
    EVENTS.iter().all(|&(_, known)| known != signal).then_some("is not a console event")
}

struct Subscriber {
    signals: Vec<c_int>,
    counts: [AtomicUsize; SIGBREAK as usize + 1],
    /// Connected to itself, as only sockets can be waited on.
    socket: UdpSocket,
}

impl Subscriber {
    fn count(&self, signal: c_int) -> &AtomicUsize {
        &self.counts[signal as usize]
    }

    fn notify(&self) {
        let _full = self.socket.send(&[0]);
    }
}

fn subscribers() -> MutexGuard<'static, Vec<Arc<Subscriber>>> {
    static SUBSCRIBERS: Mutex<Vec<Arc<Subscriber>>> = Mutex::new(Vec::new());
    SUBSCRIBERS.lock()
}

/// An event that nobody wants goes on to the earlier handlers, so this one is never removed.
extern "system" fn on_event(event: u32) -> BOOL {
    let Some(&(_, signal)) = EVENTS.iter().find(|&&(known, _)| known == event) else { return 0 };
    let mut is_handled = false;
    for subscriber in subscribers().iter().filter(|subscriber| subscriber.signals.contains(&signal))
    {
        is_handled = true;
        if subscriber.count(signal).fetch_add(1, SeqCst) == 0 {
            subscriber.notify();
        }
    }
    if is_handled && matches!(signal, SIGHUP | SIGTERM) {
        // The process ends as soon as this returns, so leave it all the time that Windows allows.
        loop {
            thread::park();
        }
    }
    is_handled.into()
}

pub(crate) struct Subscription(Arc<Subscriber>);

impl Subscription {
    pub(crate) fn new(signals: &[c_int]) -> io::Result<Self> {
        static INSTALLED: OnceLock<()> = OnceLock::new();
        if INSTALLED.get().is_none() {
            // SAFETY: the handler is a safe function. If a race adds it twice, the second is called
            // only for events that the first did nothing with.
            if unsafe { SetConsoleCtrlHandler(Some(on_event), 1) } == 0 {
                return Err(io::Error::last_os_error());
            }
            INSTALLED.get_or_init(|| ());
        }
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.connect(socket.local_addr()?)?;
        socket.set_nonblocking(true)?;
        let subscriber =
            Arc::new(Subscriber { signals: signals.into(), counts: Default::default(), socket });
        subscribers().push(Arc::clone(&subscriber));
        Ok(Self(subscriber))
    }

    pub(crate) fn drain(&self) -> io::Result<()> {
        while self.0.socket.recv(&mut [0]).is_ok() {}
        Ok(())
    }

    pub(crate) fn notify(&self) {
        self.0.notify();
    }

    pub(crate) fn count(&self, signal: c_int) -> &AtomicUsize {
        self.0.count(signal)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        subscribers().retain(|subscriber| !Arc::ptr_eq(subscriber, &self.0));
    }
}

super::impl_descriptor!(for Subscription, |this| this.0.socket);

/// Threads have no signal mask here.
#[derive(Clone, Copy)]
pub(crate) struct Mask;

impl Mask {
    pub(crate) fn current() -> Self {
        Self
    }

    pub(crate) fn during<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}
