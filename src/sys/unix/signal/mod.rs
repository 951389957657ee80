//! Catching signals, by the self-pipe trick: the handler counts a delivery for each subscriber, and
//! writes a byte to its socket.

mod actions;
mod mask;
mod subscribers;

use std::ffi::c_int;
use std::io;
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::AtomicUsize;

pub(crate) use actions::send;
pub(crate) use mask::Mask;
use subscribers::SubscriberRef;

/// One more than the highest signal number of any system.
const SIGNAL_LIMIT: usize = 129;

/// Passes the names and numbers of the common signals to a macro.
macro_rules! named_signals {
    ($define:ident) => {
        $define! {
            /// `SIGHUP`: the terminal has gone. Daemons take it as a request to reload.
            HANGUP = libc::SIGHUP, "SIGHUP";
            /// `SIGINT`: Ctrl-C.
            INTERRUPT = libc::SIGINT, "SIGINT";
            /// `SIGQUIT`: Ctrl-\\.
            QUIT = libc::SIGQUIT, "SIGQUIT";
            /// `SIGKILL`, which can be sent but not caught.
            KILL = libc::SIGKILL, "SIGKILL";
            /// `SIGUSR1`.
            USER1 = libc::SIGUSR1, "SIGUSR1";
            /// `SIGUSR2`.
            USER2 = libc::SIGUSR2, "SIGUSR2";
            /// `SIGPIPE`: a write had no reader. This crate's own writes never raise it.
            PIPE = libc::SIGPIPE, "SIGPIPE";
            /// `SIGALRM`: the timer of `alarm` or `setitimer` has run out.
            ALARM = libc::SIGALRM, "SIGALRM";
            /// `SIGTERM`: a request to shut down.
            TERMINATE = libc::SIGTERM, "SIGTERM";
            /// `SIGCHLD`: a child has ended, stopped or gone on.
            CHILD = libc::SIGCHLD, "SIGCHLD";
            /// `SIGCONT`: a stopped process goes on.
            CONTINUE = libc::SIGCONT, "SIGCONT";
            /// `SIGSTOP`, which can be sent but not caught.
            STOP = libc::SIGSTOP, "SIGSTOP";
            /// `SIGTSTP`: Ctrl-Z.
            SUSPEND = libc::SIGTSTP, "SIGTSTP";
            /// `SIGWINCH`: the terminal has changed size.
            WINDOW_CHANGE = libc::SIGWINCH, "SIGWINCH";
        }
    };
}
pub(crate) use named_signals;

/// Why `signal` cannot be subscribed to, as the rest of a sentence that begins with its name.
pub(crate) fn why_uncatchable(signal: c_int) -> Option<&'static str> {
    match signal {
        libc::SIGKILL | libc::SIGSTOP => Some("cannot be caught"),
        libc::SIGSEGV | libc::SIGBUS | libc::SIGFPE | libc::SIGILL => {
            Some("reports a fault, which would repeat for ever if it were caught")
        }
        _ if !(1..SIGNAL_LIMIT as c_int).contains(&signal) || !actions::exists(signal) => {
            Some("is not one that this system lets a program catch")
        }
        _ => None,
    }
}

/// Counts the deliveries of some signals. Its descriptor is readable while a count is not zero.
pub(crate) struct Subscription {
    /// First, so that the earlier actions are back before deliveries stop being counted.
    catch: actions::Catch,
    subscriber: SubscriberRef,
    read_end: UnixDatagram,
}

impl Subscription {
    /// All of `signals` must be [catchable](why_uncatchable).
    pub(crate) fn new(signals: &[c_int]) -> io::Result<Self> {
        super::stdio::fill_closed();
        // Unlike a pipe, a datagram socket can outlive its peer without raising `SIGPIPE`.
        let (read_end, write_end) = UnixDatagram::pair()?;
        read_end.set_nonblocking(true)?;
        write_end.set_nonblocking(true)?;
        let subscriber = SubscriberRef::new(signals, write_end.into());
        Ok(Self { catch: actions::Catch::new(signals)?, subscriber, read_end })
    }

    /// Makes the descriptor unreadable until the next delivery or [`notify`](Self::notify).
    pub(crate) fn drain(&self) -> io::Result<()> {
        if self.catch.is_inherited() {
            return Err(io::Error::other(
                "this signal listener was made before `fork`, and belongs to the parent process",
            ));
        }
        while self.read_end.recv(&mut [0]).is_ok() {}
        Ok(())
    }

    pub(crate) fn notify(&self) {
        self.subscriber.notify();
    }

    /// The deliveries of `signal` that nobody has taken.
    pub(crate) fn count(&self, signal: c_int) -> &AtomicUsize {
        self.subscriber.count(signal)
    }
}

super::impl_descriptor!(for Subscription, |this| this.read_end);
