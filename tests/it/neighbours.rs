//! What the loop does about other threads on its CPU: the short time slice, and resting under
//! `SCHED_FIFO`.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use onbeat::process::Command;
use onbeat::{Priority, blocking, task, time};

use crate::support::*;

const SHORT: u64 = 100_000;

fn slice_in(sched: &str) -> Option<u64> {
    sched.lines().find(|line| line.starts_with("se.slice"))?.rsplit(' ').next()?.parse().ok()
}

/// The calling thread's time slice in nanoseconds, if the kernel has such a thing.
fn my_slice() -> Option<u64> {
    slice_in(&fs::read_to_string("/proc/thread-self/sched").ok()?)
}

/// The default slice, if a thread can ask for a shorter one here.
fn default_slice() -> Option<u64> {
    let release = rustix::system::uname().release().to_str().unwrap().to_owned();
    let version =
        Vec::from_iter(release.split(['.', '-']).map_while(|part| part.parse::<u32>().ok()));
    my_slice().filter(|&slice| version >= vec![6, 12] && slice > SHORT)
}

#[test]
fn the_slice_is_short_from_the_first_runtime_to_the_last() {
    let Some(default) = default_slice() else { return };
    let opted_out = settings().short_os_slice(false).build().unwrap();
    assert_eq!(my_slice(), Some(default));
    let (first, second) = (real_runtime(), real_runtime());
    drop((opted_out, first));
    assert_eq!(my_slice(), Some(SHORT));
    drop(second);
    assert_eq!(my_slice(), Some(default));
}

#[test]
fn no_helper_or_child_inherits_the_slice_or_loses_a_nice_value() {
    let Some(default) = default_slice() else { return };
    // A negative value needs privilege. Without that, this repeats the first case.
    each_in_child(&[0, -1], |nice| {
        let _is_refused = rustix::process::setpriority_process(None, nice);
        let get_nice = || rustix::process::getpriority_process(None).unwrap();
        let nice = get_nice();
        real_runtime().block_on(async {
            let in_helper = blocking::run(move || (my_slice(), get_nice())).await.unwrap();
            assert_eq!(in_helper, (Some(default), nice));
            let child = Command::new("cat").arg("/proc/self/sched").stdout(Stdio::piped()).spawn();
            let output = child.unwrap().wait_with_output().await.unwrap();
            assert_eq!(slice_in(&String::from_utf8(output.stdout).unwrap()), Some(default));
            assert_eq!(my_slice(), Some(SHORT));
        });
    });
}

/// How often the calling thread has gone to sleep.
fn sleeps() -> u64 {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    line.unwrap().trim().parse().unwrap()
}

#[test]
fn a_busy_loop_rests_often_under_sched_fifo_and_never_otherwise() {
    // Beside other tests the thread also sleeps on locks of the process, such as its memory map's.
    in_child(|| {
        let is_throttled =
            fs::read_to_string("/proc/sys/kernel/sched_rt_runtime_us").unwrap().trim() != "-1";
        let fifo = || settings().sched_fifo(1);
        for (settings, rests) in
            [(settings(), false), (fifo(), is_throttled), (fifo().metrics(), is_throttled)]
        {
            let Ok(runtime) = settings.build() else { continue };
            let (before, end) = (sleeps(), Instant::now() + 250 * MS);
            let busy = async move {
                while time::now() < end {
                    task::checkpoint().await;
                }
            };
            runtime.block_on(runtime.enter(|| at(Priority::LOW).spawn(busy)).unwrap()).unwrap();
            assert_eq!(sleeps() - before > 20, rests, "{} sleeps", sleeps() - before);
        }
    });
}
