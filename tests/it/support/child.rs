//! Running a test in a process of its own, where it may change process-wide state.

use std::process::{self, Command, ExitStatus};
use std::{env, thread};

const IS_CHILD: &str = "ONBEAT_TEST_CHILD";
/// Not zero, which the harness also gives when it finds no such test.
const BODY_RETURNED: i32 = 42;

pub struct Ending {
    pub status: ExitStatus,
    pub stderr: String,
}

/// Runs the calling test again in a child, where this call runs `body` and exits.
pub fn child_ending(body: impl FnOnce()) -> Ending {
    if env::var_os(IS_CHILD).is_some() {
        super::guard_against_hang();
        body();
        process::exit(BODY_RETURNED);
    }
    let test = thread::current().name().expect("the harness names its threads").to_owned();
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", &test, "--nocapture"])
        .env(IS_CHILD, "1")
        .output()
        .unwrap();
    print!("{}", String::from_utf8_lossy(&output.stdout));
    Ending { status: output.status, stderr: String::from_utf8_lossy(&output.stderr).into_owned() }
}

/// As [`child_ending`], for a `body` that must return. Gives what the child wrote to stderr.
#[track_caller]
pub fn in_child(body: impl FnOnce()) -> String {
    let Ending { status, stderr } = child_ending(body);
    assert_eq!(status.code(), Some(BODY_RETURNED), "the child ended with {status}:\n{stderr}");
    stderr
}

/// Sets this process's soft limit on a resource, to no more than the hard one.
#[cfg(unix)]
#[allow(unsafe_code)]
pub fn set_limit(resource: libc::c_int, soft: libc::rlim_t) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid to write.
    assert_eq!(unsafe { libc::getrlimit(resource as _, &mut limit) }, 0);
    limit.rlim_cur = soft.min(limit.rlim_max);
    // SAFETY: `limit` is valid to read.
    assert_eq!(unsafe { libc::setrlimit(resource as _, &limit) }, 0);
}

#[cfg(unix)]
pub fn limit_descriptors(count: libc::rlim_t) {
    set_limit(libc::RLIMIT_NOFILE as _, count);
}

/// Gives `SIGPIPE` the action that it has in a C program, which is to end the process.
#[cfg(unix)]
#[allow(unsafe_code)]
pub fn default_sigpipe() {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}
