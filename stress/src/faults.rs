//! Fault injection: which system calls fail, and with what errors. The kernel never executes a call
//! that is made to fail.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{fmt, io};

use fastrand::Rng;
use libc::{
    EAGAIN, EBUSY, ECONNABORTED, EINTR, EIO, EMFILE, ENOBUFS, ENOMEM, ENOSPC, ENOSYS, EOPNOTSUPP,
    EPERM, c_int, c_long,
};

use crate::sys::seccomp::{self, ArgFilter, Listener};

struct Rule {
    name: &'static str,
    call: c_long,
    when: ArgFilter,
    errors: &'static [(&'static str, c_int)],
}

const ALWAYS: ArgFilter = ArgFilter { argument: 0, mask: 0, value: 0 };
/// Excludes the lengths 1 and 8. The runtime uses those to wake a thread through a pipe or an
/// eventfd, and a real kernel does not fail such calls.
const SOME_LENGTHS: ArgFilter = ArgFilter { argument: 2, mask: 7, value: 5 };
const SOME_DESCRIPTORS: ArgFilter = ArgFilter { argument: 0, mask: 3, value: 3 };
const ADD_OR_MODIFY: ArgFilter = ArgFilter { argument: 1, mask: 1, value: 1 };
const STACK_FLAGS: u32 = (libc::MAP_NORESERVE | libc::MAP_STACK) as u32;
const FIBER_STACKS: ArgFilter = ArgFilter { argument: 3, mask: STACK_FLAGS, value: STACK_FLAGS };
const GUARD_INSTALL: ArgFilter = ArgFilter { argument: 2, mask: u32::MAX, value: 102 };

macro_rules! rules {
    ($($call:ident, $when:ident: $($error:ident)*;)*) => {
        &[$(Rule {
            name: stringify!($call),
            call: libc::$call,
            when: $when,
            errors: &[$((stringify!($error), $error)),*],
        }),*]
    };
}

const RULES: &[Rule] = rules! {
    SYS_socket, ALWAYS: EMFILE ENOBUFS;
    SYS_socketpair, ALWAYS: EMFILE;
    SYS_connect, ALWAYS: ENOBUFS;
    SYS_accept4, ALWAYS: EMFILE ENOBUFS ECONNABORTED;
    SYS_sendto, SOME_LENGTHS: ENOBUFS;
    SYS_recvfrom, SOME_LENGTHS: ENOMEM;
    SYS_sendmsg, SOME_DESCRIPTORS: ENOBUFS;
    SYS_sendmmsg, ALWAYS: ENOBUFS;
    SYS_recvmmsg, ALWAYS: ENOMEM;
    SYS_pipe2, ALWAYS: EMFILE;
    SYS_read, SOME_LENGTHS: ENOMEM;
    SYS_write, SOME_LENGTHS: ENOMEM;
    SYS_readv, SOME_DESCRIPTORS: ENOMEM;
    SYS_writev, SOME_DESCRIPTORS: ENOMEM;
    SYS_splice, ALWAYS: ENOMEM;
    SYS_openat, ALWAYS: EMFILE EINTR;
    SYS_pread64, ALWAYS: EIO EINTR;
    SYS_pwrite64, ALWAYS: ENOSPC EINTR;
    SYS_preadv2, ALWAYS: EAGAIN EOPNOTSUPP;
    SYS_fdatasync, ALWAYS: EIO EINTR;
    SYS_io_uring_setup, ALWAYS: EPERM ENOSYS ENOMEM;
    SYS_io_uring_enter, ALWAYS: EINTR EAGAIN EBUSY;
    SYS_epoll_create1, ALWAYS: EMFILE;
    SYS_epoll_ctl, ADD_OR_MODIFY: ENOMEM ENOSPC;
    SYS_eventfd2, ALWAYS: EMFILE;
    SYS_timerfd_create, ALWAYS: EMFILE;
    SYS_pidfd_open, ALWAYS: EMFILE;
    SYS_clone, ALWAYS: EAGAIN;
    SYS_clone3, ALWAYS: EAGAIN;
    SYS_mmap, FIBER_STACKS: ENOMEM;
    SYS_madvise, GUARD_INSTALL: ENOMEM;
};

static COUNTS: [[AtomicU64; 3]; RULES.len()] =
    [const { [const { AtomicU64::new(0) }; 3] }; RULES.len()];
/// A bit for each error number that this round has injected.
static INJECTED: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

/// The calls that fail in one round.
#[derive(Clone)]
pub struct Faults {
    rules: Vec<usize>,
    one_in: u32,
    rng: Rng,
}

impl Faults {
    /// Chooses a random subset of the rules, so that no kind of failure always hides another.
    pub fn choose(rng: &mut Rng) -> Self {
        let rules = (0..RULES.len()).filter(|_| rng.bool()).collect();
        Self { rules, one_in: 2 << rng.u32(1..5), rng: rng.fork() }
    }

    /// Installs the filter. Matching calls of this thread, and of threads that it starts later,
    /// then block until [`inject`](Self::inject) answers them.
    pub fn intercept(&self) -> io::Result<Listener> {
        seccomp::intercept(self.rules.iter().map(|&rule| (RULES[rule].call, RULES[rule].when)))
    }

    /// Allows or fails each intercepted call, until every filtered thread has exited.
    pub fn inject(mut self, listener: &Listener) -> io::Result<()> {
        while let Some(call) = listener.next()? {
            let rule =
                RULES.iter().position(|rule| rule.call == call.number).expect("it has a rule");
            let is_to_stderr = call.number == libc::SYS_write && call.first_argument <= 2;
            let should_succeed = self.rng.u32(..self.one_in) > 0 || IS_STOPPED.load(Relaxed);
            if should_succeed || is_to_stderr || !call.is_of_this_process() {
                listener.pass(call);
                continue;
            }
            let which = self.rng.usize(..RULES[rule].errors.len());
            let (_, code) = RULES[rule].errors[which];
            INJECTED[code as usize / 64].fetch_or(1 << (code % 64), Relaxed);
            COUNTS[rule][which].fetch_add(listener.fail(call, code).into(), Relaxed);
        }
        Ok(())
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "one in {} of", self.one_in)?;
        for &rule in &self.rules {
            write!(f, " {}", RULES[rule].call_name())?;
        }
        Ok(())
    }
}

impl Rule {
    fn call_name(&self) -> &str {
        self.name.trim_start_matches("SYS_")
    }
}

/// Clears the record of injected errors at the start of a round.
pub fn forget_injected() {
    for bits in &INJECTED {
        bits.store(0, Relaxed);
    }
}

/// Stops injecting faults, so that printing a failure report cannot itself fail.
pub fn stop() {
    IS_STOPPED.store(true, Relaxed);
}

/// Whether this round has injected `error`, and it is one that the library may pass on.
pub fn is_injected(error: &io::Error) -> bool {
    let was_injected = |code: c_int| INJECTED[code as usize / 64].load(Relaxed) >> (code % 64) & 1;
    let text = error.to_string();
    let is = |code| was_injected(code) == 1 && text.contains(&format!("(os error {code})"));
    // A raw `EAGAIN` is a `WouldBlock` that the operation should have waited out. Only the wrapped
    // one from a failed `clone` may reach the caller.
    let is_refused_clone = is(EAGAIN) && error.raw_os_error().is_none();
    is_refused_clone || [EMFILE, ENOBUFS, ENOMEM, ECONNABORTED, EIO, ENOSPC].into_iter().any(is)
}

pub struct Table;

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "injected failures")?;
        for (rule, counts) in RULES.iter().zip(&COUNTS) {
            let each = rule.errors.iter().zip(counts);
            let each = each.map(|((name, _), count)| format!("{} {name}", count.load(Relaxed)));
            writeln!(f, "{:20}{}", rule.call_name(), each.collect::<Vec<_>>().join(", "))?;
        }
        Ok(())
    }
}
