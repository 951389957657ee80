//! Diagnostics allocate nothing while they record.

use std::time::Duration;

use onbeat::runtime::Capacity;
use onbeat::{Runtime, task, time};

use crate::{ALLOCATIONS, MOMENT, assert_warms_up_on};

fn observed() -> onbeat::runtime::Builder {
    Runtime::builder()
        .metrics()
        .flight_recorder(64)
        .on_long_poll(Duration::ZERO, |_| ())
        .on_deadline_miss(|_| ())
        .watchdog(Duration::from_secs(1), |_| ())
}

async fn miss_a_deadline() {
    let late = task::Builder::new().name("late").deadline(Duration::ZERO);
    late.spawn(time::sleep(MOMENT)).unwrap().await.unwrap();
}

#[test]
fn once_warm() {
    assert_warms_up_on(&observed().build().unwrap(), miss_a_deadline);
}

#[test]
fn from_the_start_with_a_fixed_capacity() {
    let runtime = observed().capacity(Capacity::new().tasks(4, 256)).build().unwrap();
    let before = ALLOCATIONS.get();
    (0..100).for_each(|_| runtime.block_on(miss_a_deadline()));
    assert_eq!(ALLOCATIONS.get(), before);
    assert!(runtime.metrics().names["late"].deadline_misses >= 100);
}
