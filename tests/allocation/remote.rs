//! Sending to another thread.

use std::hint::black_box;

use onbeat::Runtime;
use onbeat::pool::Pool;
use onbeat::runtime::{self, Capacity, Spawner};
use onbeat::sync::remote;

use super::{ALLOCATIONS, MOMENT};

fn allocations_in(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

/// Whether a closure of four words was taken.
fn post(there: &Spawner) -> bool {
    let words = [7_usize; 4];
    there.post(move || _ = black_box(words)).is_ok()
}

#[test]
fn a_realtime_send_from_the_first_whether_it_is_taken_or_not() {
    let (tx, rx) = remote::channel(2);
    let (tx, runtime) = (tx.into_realtime(MOMENT), Runtime::new().unwrap());
    runtime.spawn(async move { rx.recv().await }).unwrap();
    runtime.run_until_idle();
    let send = || assert_eq!([1, 2, 3].map(|n| tx.try_send(n).is_ok()), [true, true, false]);
    assert_eq!(allocations_in(send), 0);
    runtime.run();
    assert_eq!(allocations_in(|| assert!(tx.try_send(4).is_err())), 0);
}

#[test]
fn posting_and_running_what_was_posted() {
    let runtime = Runtime::builder().command_capacity(4).build().unwrap();
    let handle = runtime.handle();
    let round = || {
        assert_eq!((0..5).filter(|_| post(&handle)).count(), 4);
        runtime.run();
    };
    assert!(allocations_in(round) > 0, "the counter does not count");
    assert_eq!(allocations_in(|| (0..100).for_each(|_| round())), 0);
}

#[test]
fn posting_to_a_fixed_pool_from_the_first() {
    let fixed = |_| runtime::Builder::new().capacity(Capacity::new().tasks(4, 256));
    let pool = Pool::builder().workers(2).runtime(fixed).build().unwrap();
    let posts = || assert!((0..1000).filter(|_| post(&pool)).count() >= 32);
    assert_eq!(allocations_in(posts), 0);
}
