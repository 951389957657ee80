//! Runtimes on other threads.

use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use onbeat::pool::{self, Pool};
use onbeat::runtime::{self, Capacity, Spawner};

use super::{MS, guard_against_hang, hang_limit, on_drop, settings};

/// Runs `test` against a runtime that another thread drives, and then against a pool of one.
pub fn each_destination(
    configure: fn(runtime::Builder) -> runtime::Builder,
    test: impl Fn(&Spawner),
) {
    guard_against_hang();
    println!("on a runtime");
    let (tell, told) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            let runtime = configure(settings()).build().unwrap();
            tell.send(runtime.handle()).unwrap();
            runtime.run_until_stopped();
        });
        let handle = told.recv().unwrap();
        let _stop = on_drop(|| handle.stop());
        test(&handle);
    });
    println!("on a pool");
    test(&workers(1).runtime(move |_| configure(runtime::Builder::new())).build().unwrap());
}

/// A pool's default settings, under the hang guard.
pub fn workers(count: usize) -> pool::Builder {
    guard_against_hang();
    Pool::builder().workers(count)
}

pub fn room_for(tasks: usize) -> Capacity {
    Capacity::new().tasks(tasks, 1024).stacks(1, 256 * 1024)
}

/// Returns once a thread of `there` is stuck in one poll, where it stays until the guard is dropped.
pub fn occupy(there: &Spawner) -> impl Sized + use<> {
    let ((tell, has_started), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    there.post(move || _ = (tell.send(()), released.recv())).unwrap();
    has_started.recv().unwrap();
    release
}

/// Retries `condition` until it holds, and fails the calling test if `what` does not happen in time.
/// That is well before the hang guard would abort the whole suite.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let (start, limit) = (Instant::now(), hang_limit() / 3);
    while !condition() {
        assert!(start.elapsed() < limit, "waited {limit:?} in vain until {what}");
        thread::sleep(MS);
    }
}
