//! A default runtime gives the memory of idle stacks back.

use std::hint::black_box;
use std::time::{Duration, Instant};

use onbeat::{Runtime, fiber, time};

use crate::support::{LOCALS_ELSEWHERE, skip_under};

const DEPTH: usize = 32 * 1024;

/// Fills `DEPTH` bytes of the stack, and returns the lowest address.
#[inline(never)]
fn dig() -> usize {
    black_box(&mut [1_u8; DEPTH]).as_ptr().addr()
}

fn is_resident(address: usize) -> bool {
    let (page, mut flags) = (address - address % rustix::param::page_size(), 0);
    // SAFETY: one page is asked about, and `flags` has room for one answer.
    let result = unsafe { libc::mincore(page as _, 1, &mut flags) };
    result == 0 && flags & 1 == 1
}

#[test]
fn stacks_that_stay_idle_after_a_burst_lose_their_memory_and_keep_their_marks() {
    const FIBERS: usize = 200;
    skip_under!(AddressSanitizer, LOCALS_ELSEWHERE);
    let runtime = Runtime::new().unwrap();
    for _burst in 0..2 {
        runtime.block_on(async {
            let spawn = |_| fiber::spawn(|| fiber::yield_now().map(|()| dig())).unwrap();
            let mut addresses = Vec::new();
            for fiber in Vec::from_iter((0..FIBERS).map(spawn)) {
                addresses.push(fiber.await.unwrap().unwrap());
            }
            let resident = || addresses.iter().filter(|&&address| is_resident(address)).count();
            assert_eq!(resident(), FIBERS);

            let start = Instant::now();
            while resident() > FIBERS / 10 {
                assert!(start.elapsed() < Duration::from_secs(30), "{} remain", resident());
                time::sleep(Duration::from_millis(20)).await;
            }
        });
        let marks = runtime.stack_marks();
        assert!(marks.iter().filter(|mark| mark.high_water >= DEPTH).count() >= FIBERS);
    }
}
