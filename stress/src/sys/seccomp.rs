//! Lets another thread decide whether a system call is executed: see seccomp_unotify(2). This also
//! catches calls that bypass libc, and needs no hook in the library. It requires Linux 5.8.
#![allow(unsafe_code)]

use std::mem::{self, offset_of};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{io, process};

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_int, c_long};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

/// Matches a call if the low 32 bits of an argument, masked with `mask`, equal `value`.
#[derive(Clone, Copy)]
pub struct ArgFilter {
    pub argument: usize,
    pub mask: u32,
    pub value: u32,
}

pub struct Listener(OwnedFd);

/// A system call that waits for its answer.
pub struct Call {
    id: u64,
    thread: u32,
    pub number: c_long,
    pub first_argument: u64,
}

/// Sends these calls to the listener, from this thread and from all that it starts.
pub fn intercept(calls: impl Iterator<Item = (c_long, ArgFilter)>) -> io::Result<Listener> {
    let instruction = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    let low_half = if cfg!(target_endian = "big") { 4 } else { 0 };
    let each = calls.flat_map(|(call, filter)| {
        [
            load(offset_of!(libc::seccomp_data, nr)),
            instruction(BPF_JMP | BPF_JEQ, call as u32, 4),
            load(offset_of!(libc::seccomp_data, args) + 8 * filter.argument + low_half),
            instruction(BPF_ALU | BPF_AND, filter.mask, 0),
            instruction(BPF_JMP | BPF_JEQ, filter.value, 1),
            instruction(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0),
        ]
    });
    let mut instructions: Vec<_> =
        each.chain([instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0)]).collect();
    let program =
        libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    // SAFETY: the program is valid to read.
    match unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) } {
        -1 => Err(io::Error::other(format!("seccomp: {}", io::Error::last_os_error()))),
        // SAFETY: the call has just opened it.
        listener => Ok(Listener(unsafe { OwnedFd::from_raw_fd(listener as c_int) })),
    }
}

impl Listener {
    /// Waits for the next intercepted call. Returns `None` once no thread has the filter.
    pub fn next(&self) -> io::Result<Option<Call>> {
        loop {
            let mut polled = [PollFd::new(&self.0, PollFlags::IN)];
            retry_on_intr(|| poll(&mut polled, None))?;
            if polled[0].revents().contains(PollFlags::HUP) {
                return Ok(None);
            } else if !polled[0].revents().contains(PollFlags::IN) {
                continue;
            }
            // SAFETY: zeroes are valid for it, and are what the kernel asks for.
            let mut notice: libc::seccomp_notif = unsafe { mem::zeroed() };
            // SAFETY: the request writes one of those. It fails if a signal has ended the call.
            if unsafe {
                libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice)
            } == 0
            {
                let libc::seccomp_notif { id, pid: thread, data, .. } = notice;
                let (number, first_argument) = (data.nr.into(), data.args[0]);
                return Ok(Some(Call { id, thread, number, first_argument }));
            }
        }
    }

    pub fn pass(&self, call: Call) {
        self.answer(call, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    /// Fails the call with `code`. Returns false if a signal interrupted it first, in which case
    /// the kernel restarts it.
    pub fn fail(&self, call: Call, code: c_int) -> bool {
        self.answer(call, -code, 0)
    }

    fn answer(&self, call: Call, error: c_int, flags: u32) -> bool {
        let answer = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags };
        // SAFETY: the request reads one of those.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) == 0 }
    }
}

impl Call {
    /// Whether the caller is one of this process's threads. Child processes inherit the filter.
    pub fn is_of_this_process(&self) -> bool {
        // SAFETY: with no signal, this only asks whether the thread is one of ours.
        unsafe { libc::syscall(libc::SYS_tgkill, process::id(), self.thread, 0) == 0 }
    }
}
