//! The supervisor example, run as its user would.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use onbeat::signal::Signal;
use rustix::process::{Pid, getpgid};

use crate::examples::example;
use crate::support::unix::send_signal;
use crate::support::*;

#[test]
fn it_restarts_with_back_off_and_leaves_no_child_after_sigterm() {
    skip_under!(Qemu, "cannot report that `posix_spawn` found no program");
    guard_against_hang();
    let mut supervisor = example("supervisor")
        .args(["sh", "-c", "exit 3", "--and", "sleep", "100", "--and", "/no/such/program", "--and"])
        .args(["sh", "-c", "trap '' TERM; echo deaf; exec sleep 100"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(supervisor.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut log = Vec::new();
    for awaited in ["deaf", "2: started", "3: restarts", "4: started", "1: restarts in 200ms"] {
        while !log.iter().any(|line: &String| line.contains(awaited)) {
            log.push(lines.next().unwrap());
        }
    }
    send_signal(supervisor.id(), Signal::TERMINATE);
    log.extend(lines);
    assert!(supervisor.wait().unwrap().success());

    let after = |start: &str| Vec::from_iter(log.iter().filter_map(|it| it.strip_prefix(start)));
    assert_eq!(after("service 1: restarts in ")[..3], ["50ms", "100ms", "200ms"]);
    assert_eq!(after("service 1: ended with ")[0], "exit status: 3");
    assert_mentions(after("service 2: stopped with ")[0], "SIGTERM");
    assert_mentions(after("service 3: ")[0], "/no/such/program");
    assert_mentions(after("service 4: stopped with ")[0], "SIGKILL");
    for id in [after("service 2: started as "), after("service 4: started as ")].concat() {
        assert!(getpgid(Pid::from_raw(id.parse().unwrap())).is_err(), "{id} lives on");
    }
}
