//! Making system calls fail, as an old kernel or a container does. A refusal holds for the calling
//! thread and for the threads and processes that it starts, so make it [in a child](super::in_child).
#![allow(unsafe_code)]

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_int, c_long, seccomp_data};

pub const NO_SECCOMP: &str = "has no seccomp filters";

/// Has `call` fail with `code`.
pub fn refuse(call: c_long, code: c_int) {
    refuse_where(call, (0, call as u32), code);
}

pub fn refuse_threads() {
    [libc::SYS_clone, libc::SYS_clone3].into_iter().for_each(|call| refuse(call, libc::EAGAIN));
}

/// Has `madvise` say that it does not know `advice`.
pub fn refuse_advice(advice: c_int) {
    let low_half = if cfg!(target_endian = "big") { 4 } else { 0 };
    let third_argument = std::mem::offset_of!(seccomp_data, args) + 2 * 8 + low_half;
    refuse_where(libc::SYS_madvise, (third_argument as u32, advice as u32), libc::EINVAL);
}

/// Has `call` fail if the word at `offset` of its `seccomp_data` is `value`.
fn refuse_where(call: c_long, (offset, value): (u32, u32), code: c_int) {
    install(&mut [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, call as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, offset, 0),
        step(BPF_JMP | BPF_JEQ, value, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | code as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ]);
}

/// Has this thread, and no other, end at its next system call.
pub fn end_at_next_system_call() {
    install(&mut [step(BPF_RET, libc::SECCOMP_RET_KILL_THREAD, 0)]);
}

fn step(code: u32, k: u32, jf: u8) -> libc::sock_filter {
    libc::sock_filter { code: code as u16, jt: 0, jf, k }
}

fn install(steps: &mut [libc::sock_filter]) {
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the program is valid to read, and only takes calls away.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
    }
}
