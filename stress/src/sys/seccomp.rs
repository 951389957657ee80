//! Having another thread decide whether a system call is made: see seccomp_unotify(2). This reaches
//! calls that do not go through libc too, and needs no hook in the library. It takes Linux 5.8.
#![allow(unsafe_code)]

use std::mem::{self, offset_of};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{io, process};

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_int, c_long};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

/// Holds if the low half of an argument has `value` under `mask`.
#[derive(Clone, Copy)]
pub struct Bits {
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
pub fn intercept(calls: impl Iterator<Item = (c_long, Bits)>) -> io::Result<Listener> {
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    let low_half = if cfg!(target_endian = "big") { 4 } else { 0 };
    let each = calls.flat_map(|(call, bits)| {
        [
            load(offset_of!(libc::seccomp_data, nr)),
            step(BPF_JMP | BPF_JEQ, call as u32, 4),
            load(offset_of!(libc::seccomp_data, args) + 8 * bits.argument + low_half),
            step(BPF_ALU | BPF_AND, bits.mask, 0),
            step(BPF_JMP | BPF_JEQ, bits.value, 1),
            step(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0),
        ]
    });
    let mut steps: Vec<_> = each.chain([step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0)]).collect();
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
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
    /// `None` once no thread has the filter.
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

    /// False if a signal came first, so that the call starts again.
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
    /// Children inherit the filter.
    pub fn is_of_this_process(&self) -> bool {
        // SAFETY: with no signal, this only asks whether the thread is one of ours.
        unsafe { libc::syscall(libc::SYS_tgkill, process::id(), self.thread, 0) == 0 }
    }
}
