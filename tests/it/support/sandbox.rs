//! Taking system calls away, for tests that run [in a child](super::in_child).
#![allow(unsafe_code)]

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

/// Has a system call fail with `code` on this thread and those that it starts, as in a container.
pub fn refuse(call: libc::c_long, code: libc::c_int) {
    install(&mut [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | code as u32, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ]);
}

pub fn refuse_threads() {
    [libc::SYS_clone, libc::SYS_clone3].into_iter().for_each(|call| refuse(call, libc::EAGAIN));
}

/// Has this thread, and no other, end at its next system call.
pub fn end_at_next_system_call() {
    install(&mut [step(libc::BPF_RET, libc::SECCOMP_RET_KILL_THREAD, 0)]);
}
