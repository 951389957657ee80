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

pub fn this_binary() -> Command {
    let mut command = super::built_program(env::current_exe().unwrap());
    command.env_remove(IS_CHILD);
    command
}

/// Runs the calling test again in a child, where this call runs `body` and exits.
pub fn child_ending(body: impl FnOnce()) -> Ending {
    ending_of_case(0, |_| body())
}

fn ending_of_case(case: usize, body: impl FnOnce(usize)) -> Ending {
    if let Ok(case) = env::var(IS_CHILD) {
        super::guard_against_hang();
        body(case.parse().unwrap());
        process::exit(BODY_RETURNED);
    }
    let test = thread::current().name().expect("the harness names its threads").to_owned();
    let output = this_binary()
        .args(["--exact", &test, "--nocapture"])
        .env(IS_CHILD, case.to_string())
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

/// As [`in_child`], with a child for each case.
#[cfg(unix)]
#[track_caller]
pub fn each_in_child<T: Copy + std::fmt::Debug>(cases: &[T], body: impl Fn(T)) {
    for (index, case) in cases.iter().enumerate() {
        let Ending { status, stderr } = ending_of_case(index, |index| body(cases[index]));
        assert_eq!(status.code(), Some(BODY_RETURNED), "{case:?} ended with {status}:\n{stderr}");
    }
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
