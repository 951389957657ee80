//! Console events, under the numbers that the C library gives them. Windows calls the handler on a
//! thread of its own, so it may lock.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::net::{Ipv4Addr, UdpSocket};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{io, thread};

use windows_sys::Win32::Foundation::BOOL;
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT, CTRL_SHUTDOWN_EVENT, SetConsoleCtrlHandler,
};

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

pub(crate) fn objection(signal: c_int) -> Option<&'static str> {
    EVENTS.iter().all(|&(_, known)| known != signal).then_some("is not a console event")
}

struct Mailbox {
    signals: Vec<c_int>,
    counts: [AtomicUsize; SIGBREAK as usize + 1],
    /// Connected to itself, as only sockets can be waited on.
    bell: UdpSocket,
}

impl Mailbox {
    fn count(&self, signal: c_int) -> &AtomicUsize {
        &self.counts[signal as usize]
    }

    fn ring(&self) {
        let _ringing_already = self.bell.send(&[0]);
    }
}

fn mailboxes() -> MutexGuard<'static, Vec<Arc<Mailbox>>> {
    static MAILBOXES: Mutex<Vec<Arc<Mailbox>>> = Mutex::new(Vec::new());
    MAILBOXES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An event that nobody wants goes on to the earlier handlers, so this one is never removed.
extern "system" fn on_event(event: u32) -> BOOL {
    let Some(&(_, signal)) = EVENTS.iter().find(|&&(known, _)| known == event) else { return 0 };
    let mut is_handled = false;
    for mailbox in mailboxes().iter().filter(|mailbox| mailbox.signals.contains(&signal)) {
        is_handled = true;
        if mailbox.count(signal).fetch_add(1, SeqCst) == 0 {
            mailbox.ring();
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

pub(crate) struct Subscription(Arc<Mailbox>);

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
        let bell = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        bell.connect(bell.local_addr()?)?;
        bell.set_nonblocking(true)?;
        let mailbox =
            Arc::new(Mailbox { signals: signals.into(), counts: Default::default(), bell });
        mailboxes().push(Arc::clone(&mailbox));
        Ok(Self(mailbox))
    }

    pub(crate) fn hush(&self) -> io::Result<()> {
        while self.0.bell.recv(&mut [0]).is_ok() {}
        Ok(())
    }

    pub(crate) fn ring(&self) {
        self.0.ring();
    }

    pub(crate) fn count(&self, signal: c_int) -> &AtomicUsize {
        self.0.count(signal)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        mailboxes().retain(|mailbox| !Arc::ptr_eq(mailbox, &self.0));
    }
}

super::impl_descriptor!(for Subscription, |this| this.0.bell);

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
