//! Runtimes of a fixed capacity, and the figures to size one by.

use std::cell::Cell;
use std::hint::black_box;
use std::io::{self, ErrorKind};
use std::{iter, net};

use onbeat::Runtime;
use onbeat::net::{TcpListener, TcpStream};
use onbeat::runtime::{Capacity, Exhausted, Resource, Usage};
use onbeat::step::{self, Step};
use onbeat::task::{AccessError, Builder, SpawnError};
use onbeat::{fiber, task_local, time};

use crate::support::*;

const KIB: usize = 1024;

fn exhausted<T>(refused: Result<T, SpawnError>) -> Exhausted {
    match refused.err().expect("it was not refused") {
        SpawnError::Exhausted(exhausted) => exhausted,
        other => panic!("{other}"),
    }
}

/// In use, peak and limit.
type Figures = (usize, usize, Option<usize>);

fn figures(usage: Usage) -> Figures {
    (usage.in_use, usage.peak, usage.limit)
}

fn by_size(classes: Vec<(usize, Usage)>) -> Vec<(usize, Figures)> {
    classes.into_iter().map(|(size, usage)| (size, figures(usage))).collect()
}

#[test]
fn exactly_the_configured_tasks_fit_and_the_next_does_once_one_is_joined_or_detached() {
    each_form(|form| {
        let runtime = fixed_runtime(Capacity::new().tasks(3, 512).stacks(3, 256 * KIB));
        runtime.block_on(async {
            let log = Log::new();
            let [joined, detached, _running] = [MS, MS, HOUR].map(|it| form.spawn(time::sleep(it)));
            time::sleep(2 * MS).await;
            let refused = exhausted(onbeat::spawn(hold(log.on_drop("dropped"))));
            assert_eq!((refused.resource(), refused.is_too_large()), (Resource::Tasks, false));
            assert_eq!(log.take(), ["dropped"]);
            assert_eq!(exhausted(fiber::spawn(|| ())).resource(), Resource::Tasks);
            assert_eq!(exhausted(step::spawn(|_| Ok(Step::Done))).resource(), Resource::Tasks);

            join(joined).await;
            form.spawn(hold(()));
            assert_mentions(exhausted(onbeat::spawn(async {})), "capacity for tasks");
            drop(detached);
            form.spawn(hold(()));
        });
        let usage = runtime.usage();
        assert_eq!(by_size(usage.tasks), [(512, (3, 3, Some(3)))]);
        assert_eq!(usage.stacks[0].1.in_use, if form == Form::Fiber { 3 } else { 0 });
    });
}

#[test]
fn a_task_takes_the_smallest_free_place_and_one_that_fits_none_is_told_so() {
    let runtime = fixed_runtime(Capacity::new().tasks(1, 4096).tasks(1, 64).tasks(1, 64));
    let huge = exhausted(runtime.spawn(hold([0_u8; 5000])));
    assert!(huge.is_too_large() && huge.bytes() > 5000);
    assert_mentions(huge, "sizes up to 4096 bytes");
    assert_eq!(io::Error::from(huge).kind(), ErrorKind::OutOfMemory);

    let _small = [(); 2].map(|()| runtime.spawn(async {}).unwrap());
    let classes = [(64, (2, 2, Some(2))), (4096, (0, 0, Some(1)))];
    assert_eq!(by_size(runtime.usage().tasks), classes);
    let spilled = runtime.spawn(async {}).unwrap();
    assert!(!exhausted(runtime.spawn(hold([0_u8; 1000]))).is_too_large());
    runtime.block_on(spilled).unwrap();
    runtime.spawn(hold([0_u8; 1000])).unwrap();
}

#[test]
fn an_empty_capacity_still_runs_block_on() {
    fixed_runtime(Capacity::new()).block_on(async {
        assert!(exhausted(onbeat::spawn(time::sleep(MS))).is_too_large());
        time::sleep(MS).await;
    });
}

#[test]
fn stacks_run_out_by_size_and_come_back_when_their_fiber_ends() {
    let capacity = Capacity::new().tasks(4, 512).stacks(1, 64 * KIB).stacks(1, 128 * KIB);
    fixed_runtime(capacity).block_on(async {
        let sized = |bytes| Builder::new().stack_size(bytes).spawn_fiber(|| ());
        assert!(exhausted(sized(128 * KIB + 1)).is_too_large());
        let _unjoined = [(); 2].map(|()| fiber::spawn(|| ()).unwrap());
        let refused = exhausted(fiber::spawn(|| ()));
        assert_eq!((refused.resource(), refused.is_too_large()), (Resource::Stacks, false));
        assert_mentions(refused, "capacity for stacks");
        settle().await;
        sized(128 * KIB).unwrap().await.unwrap();
    });
}

#[test]
fn a_fiber_that_asks_for_no_size_gets_a_fixed_stack_although_its_closure_is_large() {
    let runtime = fixed_runtime(Capacity::new().tasks(1, 2048).stacks(1, 64 * KIB));
    let carried = [1_u8; 1500];
    let fiber = runtime.spawn_fiber(move || black_box(carried).len()).unwrap();
    assert_eq!(runtime.block_on(fiber).unwrap(), 1500);
}

#[test]
fn scratch_runs_out_and_comes_back() {
    task_local!(static LOCAL: Cell<u64> = Cell::new(7));
    let runtime = fixed_runtime(Capacity::new().tasks(2, 512).scratch(1, 256));
    runtime.block_on(async {
        let wait = || step::spawn(|cx| Ok(cx.wait_on(hold(())).map(|()| Step::Wait)?)).unwrap();
        let (first, second) = (wait(), wait());
        assert_mentions(second.await.unwrap().unwrap_err(), "capacity for scratch");
        assert!(matches!(LOCAL.try_with(Cell::get), Err(AccessError::Exhausted(_))));
        first.cancel();
        join_cancelled(first).await;
        assert_eq!(LOCAL.with(Cell::get), 7);
    });
    assert_eq!(by_size(runtime.usage().scratch), [(256, (0, 1, Some(1)))]);
}

#[test]
fn the_default_scratch_holds_a_step_tasks_wait_on_each_primitive() {
    use onbeat::sync::{Event, Mutex, Semaphore, channel};

    let runtime = fixed_runtime(Capacity::new().tasks(1, 512));
    let step = runtime.spawn_step(|cx| {
        let ((tx, rx), lock) = (channel::<u64>(1), leak(Mutex::new(())));
        cx.wait_semaphore(&Semaphore::new(0), 1)?;
        cx.wait_on(async move { rx.recv().await })?;
        cx.wait_on(async move { tx.send(7).await })?;
        cx.wait_on(lock.lock())?;
        cx.wait_on(leak(Event::manual()).wait())?;
        Ok(Step::Done)
    });
    runtime.block_on(join(step.unwrap()));
}

#[test]
fn an_impossible_capacity_is_refused_with_the_reason() {
    let tasks = |count, bytes| Capacity::new().tasks(count, bytes);
    let cases = [
        (tasks(1, 64).stacks(2, 0), "2 stacks, but room for only 1 tasks"),
        (tasks(usize::MAX, 64), "address space"),
        (tasks(1, usize::MAX), "address space"),
        (tasks(usize::MAX, 0).tasks(1, 0), "address space"),
        (tasks(1, 64).stacks(1, usize::MAX), "address space"),
        (tasks(1, 64).scratch(usize::MAX, 1), "address space"),
        (tasks(1, 64).descriptors(usize::MAX), "address space"),
    ];
    for (capacity, reason) in cases {
        assert_mentions(capacity.footprint().unwrap_err(), reason);
        let error = settings().capacity(capacity).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_mentions(error, reason);
    }
}

#[cfg(target_pointer_width = "64")]
#[test]
fn a_capacity_beyond_the_machine_is_an_error_and_the_next_runtime_grows_as_usual() {
    let one = || Capacity::new().tasks(1, 64);
    let vast = 1 << 60;
    for capacity in [one().tasks(1, vast), one().stacks(1, vast), one().descriptors(vast >> 10)] {
        assert_mentions(settings().capacity(capacity).build().unwrap_err(), "bytes was refused");
        let runtime = real_runtime();
        assert!((0..100).all(|_| runtime.spawn(hold([0_u8; 500])).is_ok()));
    }
}

/// `len` bytes of old data at an odd address, and where they lie.
fn region(len: usize) -> (&'static mut [u8], std::ops::Range<usize>) {
    let region = &mut vec![0xa5; len + 1].leak()[1..];
    let start = region.as_ptr().addr();
    (region, start..start + len)
}

#[test]
fn tasks_live_in_a_region_of_exactly_the_footprint() {
    let capacity = Capacity::new().tasks(2, 100).tasks(3, 300);
    let needed = capacity.footprint().unwrap().tasks;
    let within = |region| settings().capacity(capacity.clone()).task_region(region).build();
    assert_mentions(
        within(region(needed - 1).0).unwrap_err(),
        &format!("region of {needed} bytes"),
    );

    let (memory, span) = region(needed);
    let runtime = within(memory).unwrap();
    let locate = || async {
        let kept = 0_u8;
        settle().await;
        (&raw const kept).addr()
    };
    let tasks = Vec::from_iter(iter::from_fn(|| runtime.spawn(locate()).ok()));
    assert!(tasks.len() >= 3);
    assert!(tasks.into_iter().all(|task| span.contains(&runtime.block_on(task).unwrap())));
}

#[test]
fn a_region_without_a_capacity_is_refused() {
    assert_mentions(settings().task_region(region(9).0).build().unwrap_err(), "needs a capacity");
}

/// Uses `BYTES` of the stack, and returns an address in them.
#[inline(never)]
fn dig<const BYTES: usize>() -> usize {
    let mut frame = [1_u8; BYTES];
    black_box(&mut frame).as_ptr().addr()
}

#[cfg(unix)]
#[test]
fn stacks_live_in_a_region_of_exactly_the_footprint_and_have_true_marks() {
    skip_under!(AddressSanitizer, LOCALS_ELSEWHERE);
    let capacity = Capacity::new().tasks(4, 512).stacks(3, 64 * KIB).stacks(1, 100_000);
    let needed = capacity.footprint().unwrap().stacks;
    let within = |region| settings().capacity(capacity.clone()).stack_region(region).build();
    assert_mentions(within(region(needed - 1).0).unwrap_err(), "stack region");

    let (memory, span) = region(needed);
    let runtime = within(memory).unwrap();
    assert!(runtime.stack_marks().iter().all(|mark| mark.high_water < KIB));
    let locate = || fiber::yield_now().map(|()| dig::<{ 20 * KIB }>());
    for fiber in [(); 4].map(|()| runtime.spawn_fiber(locate).unwrap()) {
        assert!(span.contains(&runtime.block_on(fiber).unwrap().unwrap()));
    }
    let marks = runtime.stack_marks();
    assert!(marks.iter().all(|mark| (20 * KIB..50 * KIB).contains(&mark.high_water)), "{marks:?}");
}

#[cfg(unix)]
#[test]
fn a_stack_in_a_region_has_its_guard() {
    let ending = child_ending(|| {
        let capacity = Capacity::new().tasks(2, 512).stacks(2, 64 * KIB);
        let (memory, _) = region(capacity.footprint().unwrap().stacks);
        let runtime = settings().capacity(capacity).stack_region(memory).build().unwrap();
        runtime.enter(|| Builder::new().name("deep").spawn_fiber(dig::<{ 70 * KIB }>)).unwrap();
        runtime.run();
    });
    assert_mentions(ending.stderr, "\"deep\" overflowed its stack of 65536 bytes");
}

#[test]
fn each_stack_keeps_the_deepest_mark_of_its_fibers() {
    skip_under!(AddressSanitizer, LOCALS_ELSEWHERE);
    let capacity = Capacity::new().tasks(2, 512).stacks(2, 256 * KIB);
    for runtime in [fixed_runtime(capacity), virtual_runtime()] {
        let digs: [fn() -> usize; 2] = [dig::<{ 100 * KIB }>, dig::<{ 20 * KIB }>];
        for dig in digs {
            runtime.spawn_fiber(move || fiber::yield_now().map(|()| dig())).unwrap();
        }
        runtime.run();
        runtime.block_on(runtime.spawn_fiber(|| ()).unwrap()).unwrap();
        let mut marks = runtime.stack_marks();
        marks.sort_by_key(|mark| mark.high_water);
        let [.., shallow, deep] = marks[..] else { panic!("{marks:?}") };
        assert!((20 * KIB..60 * KIB).contains(&shallow.high_water), "{marks:?}");
        assert!((100 * KIB..220 * KIB).contains(&deep.high_water) && deep.size == 256 * KIB);
    }
}

#[test]
fn the_peaks_of_an_ordinary_runtime_are_a_capacity_that_suffices() {
    let work = |runtime: &Runtime| {
        let tasks =
            (0..30).map(|index| Form::nth(index).spawn_on(runtime, async { settle().await }));
        runtime.block_on(join_all(Vec::from_iter(tasks)));
    };
    let trial = virtual_runtime();
    work(&trial);
    let usage = trial.usage();
    assert!(usage.tasks.iter().all(|(_, usage)| usage.in_use == 0 && usage.limit.is_none()));
    assert_eq!(usage.tasks.iter().map(|(_, usage)| usage.peak).sum::<usize>(), 30);
    let tasks =
        usage.tasks.iter().fold(Capacity::new(), |all, (size, it)| all.tasks(it.peak, *size));
    work(&fixed_runtime(
        usage.stacks.iter().fold(tasks, |all, (size, it)| all.stacks(it.peak, *size)),
    ));
}

fn is_out_of_descriptors(error: &io::Error) -> bool {
    // `WSAEMFILE` and `EMFILE`.
    error.raw_os_error() == Some(if cfg!(windows) { 10024 } else { 24 })
}

#[test]
fn exactly_the_configured_descriptors_fit() {
    let runtime = fixed_runtime(Capacity::new().descriptors(3));
    runtime.block_on(async {
        let mut listeners = Vec::from_iter((0..3).map(|_| listen().0));
        let addr = listeners[0].local_addr().unwrap();
        assert!(is_out_of_descriptors(&TcpListener::bind(ANY_PORT).unwrap_err()));
        assert!(is_out_of_descriptors(&TcpStream::connect(addr).await.unwrap_err()));
        assert_eq!(figures(runtime.usage().descriptors), (3, 3, Some(3)));
        listeners.pop();
        TcpStream::connect(addr).await.unwrap();
    });
    assert_eq!(figures(runtime.usage().descriptors), (0, 3, Some(3)));
}

#[test]
fn a_client_waits_in_the_backlog_until_there_is_a_descriptor_for_it() {
    each_form(|form| {
        let capacity = Capacity::new().tasks(2, 512).stacks(2, 256 * KIB).descriptors(2);
        run_as(form, &fixed_runtime(capacity), async move {
            let ((listener, addr), failures) = (listen(), shared(0));
            let clients = [(); 2].map(|()| net::TcpStream::connect(addr).unwrap());
            let (first, _) = listener.accept().await.unwrap();
            let next = form.spawn(async move {
                loop {
                    match listener.accept().await {
                        Ok((_, peer)) => break assert_eq!(peer, clients[1].local_addr().unwrap()),
                        Err(error) => assert!(is_out_of_descriptors(&error)),
                    }
                    assert!(failures.replace(failures.get() + 1) < 1000, "the loop spins");
                }
            });
            time::sleep(100 * MS).await;
            assert!(failures.get() > 0 && !next.is_finished());
            drop(first);
            join(next).await;
        });
    });
}

#[test]
fn descriptors_from_outside_count_from_their_first_wait() {
    let [(first, _first_peer), (second, peer)] = [(); 2].map(|()| with_std_peer());
    fixed_runtime(Capacity::new().descriptors(1)).block_on(async {
        assert!(time::timeout(MS, first.readable()).await.is_err());
        assert!(is_out_of_descriptors(&second.read(&mut [0]).await.unwrap_err()));
        drop(first);
        assert!(time::timeout(MS, second.readable()).await.is_err());
        deliver(&peer, &second, &[7]);
        assert_eq!(read_byte(&second).await, 7);
    });
}
