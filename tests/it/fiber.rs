//! Fibers: their stacks, their waits, and `fiber::Io`.

use std::hint::black_box;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Read, Write};
use std::thread;

use onbeat::fiber::{self, Io, WaitError};
use onbeat::{Runtime, task, time};

use crate::support::*;

/// Calls `bottom` from under `depth` frames of more than a KiB each.
fn descend<T>(depth: usize, bottom: &dyn Fn() -> T) -> T {
    let frame = [depth as u8; 1024];
    black_box(&frame);
    let output = if depth == 0 { bottom() } else { descend(depth - 1, bottom) };
    assert_eq!(black_box(&frame)[512], depth as u8);
    output
}

fn output_of<T: 'static>(runtime: &Runtime, work: impl FnOnce() -> T + 'static) -> T {
    runtime.block_on(runtime.spawn_fiber(work).unwrap()).unwrap()
}

#[test]
fn many_fibers_suspend_from_any_depth_and_keep_their_frames() {
    virtual_runtime().block_on(async {
        let sleep = || Ok(fiber::wait(time::sleep(MS))?);
        let spawn = |index: usize| fiber::spawn(move || descend(index % 50, &sleep)).unwrap();
        let start = time::now();
        join_all((0..1000).map(spawn).collect::<Vec<_>>()).await;
        assert_eq!(time::now() - start, MS);
    });
}

#[test]
fn a_stack_has_the_size_that_the_runtime_or_the_fiber_asks_for() {
    let deep = || descend(1000, &fiber::yield_now);
    assert_eq!(output_of(&settings().stack_size(4 << 20).build().unwrap(), deep), Ok(()));

    let runtime = settings().stack_size(0).build().unwrap();
    assert_eq!(output_of(&runtime, fiber::yield_now), Ok(()));
    let own = runtime.enter(|| task::Builder::new().stack_size(4 << 20).spawn_fiber(deep));
    assert_eq!(runtime.block_on(own.unwrap()).unwrap(), Ok(()));
}

#[test]
fn a_stack_is_reused_by_the_next_fiber() {
    skip_under!(AddressSanitizer, LOCALS_ELSEWHERE);
    let runtime = real_runtime();
    let address = || std::ptr::from_ref(black_box(&black_box(0_u8))).addr();
    assert_eq!(output_of(&runtime, address), output_of(&runtime, address));
}

#[test]
fn a_closure_and_an_output_may_be_larger_than_the_stack() {
    let (runtime, large) = (settings().stack_size(16 << 10).build().unwrap(), [7_u8; 20_000]);
    assert!(output_of(&runtime, move || large) == large);
}

#[test]
fn an_impossible_stack_is_refused_and_the_runtime_goes_on() {
    let runtime = real_runtime();
    for bytes in [usize::MAX, usize::MAX / 2] {
        let refused = runtime.enter(|| task::Builder::new().stack_size(bytes).spawn_fiber(|| ()));
        assert!(matches!(refused, Err(task::SpawnError::Stack { .. })));
    }
    assert_eq!(output_of(&runtime, || 7), 7);
}

#[test]
fn an_overflow_aborts_with_the_name_and_the_stack_size() {
    let ending = child_ending(|| {
        real_runtime().block_on(async {
            // Its stack then has neighbours in one mapping.
            let options = task::Builder::new().stack_size(64 << 10);
            (0..20).for_each(|_| drop(Form::Fiber.spawn_with(options.clone(), hold(()))));
            let endless = options.name("abyss").spawn_fiber(|| descend(usize::MAX, &|| ()));
            endless.unwrap().await.unwrap();
        });
    });
    assert!(!ending.status.success());
    #[cfg(unix)]
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&ending.status), Some(libc::SIGABRT));
    assert_mentions(ending.stderr, "\"abyss\" overflowed its stack of 65536 bytes");
}

#[test]
fn an_overflow_of_the_thread_is_not_blamed_on_a_fiber() {
    skip_under!(Sanitizer, "reports the overflow of a thread itself");
    skip_under!(Wine, "ends a plain thread that overflows without a word");
    let ending = child_ending(|| {
        output_of(&real_runtime(), || ());
        descend(usize::MAX, &|| ());
    });
    assert_mentions(&ending.stderr, "has overflowed its stack");
    assert!(!ending.stderr.contains("onbeat:"));
}

#[test]
fn a_wait_outside_a_fiber_names_the_mistake() {
    assert_eq!(fiber::wait(async {}), Err(WaitError::NotInFiber));
    assert_mentions(io::Error::from(fiber::checkpoint().unwrap_err()), "outside a fiber");
    on_real_clock(|form| async move {
        let expected = if form == Form::Fiber { Ok(()) } else { Err(WaitError::NotInFiber) };
        assert_eq!(fiber::yield_now(), expected);
        assert_eq!(real_runtime().enter(fiber::yield_now), Err(WaitError::NotInFiber));
    });
}

#[test]
fn cancellation_is_sticky_and_the_handle_gets_what_the_fiber_returns() {
    let (runtime, (stream, _peer)) = (real_runtime(), with_std_peer());
    let handle = runtime.spawn_fiber(move || {
        // `read_exact` would retry `Interrupted` for ever.
        let read = Io::new(stream).read_exact(&mut [0]);
        (read, [fiber::wait(async {}), fiber::yield_now(), fiber::checkpoint()])
    });
    let handle = handle.unwrap();
    runtime.run_until_idle();
    handle.cancel();
    let (read, later) = runtime.block_on(handle).unwrap();
    assert!(onbeat::io::is_cancelled(&read.unwrap_err()));
    assert_eq!(later, [Err(WaitError::Cancelled); 3]);
}

#[test]
fn a_destructor_may_suspend_unless_its_fiber_is_unwinding() {
    let (runtime, answers) = (virtual_runtime(), Log::new());
    let waits = move || on_drop(move || answers.push(fiber::wait(time::sleep(MS))));
    output_of(&runtime, move || drop(waits()));
    let unwinds = runtime.spawn_fiber(move || {
        let _waits = waits();
        panic!("unwinding");
    });
    assert!(!output_of(&runtime, thread::panicking));
    assert!(unwinds.unwrap().is_finished());
    assert_eq!(answers.take(), [Ok(()), Err(WaitError::Panicking)]);
}

#[test]
fn a_destructor_of_a_cancelled_fiber_suspends_only_under_a_shield() {
    let (runtime, answers) = (virtual_runtime(), Log::new());
    let wait = move || answers.push(fiber::wait(time::sleep(MS)));
    let values = (on_drop(wait), on_drop(move || fiber::shield(wait)));
    let fiber = Form::Fiber.spawn_on(&runtime, hold(values));
    runtime.run_until_idle();
    fiber.cancel();
    runtime.block_on(join_cancelled(fiber));
    assert_eq!(answers.take(), [Err(WaitError::Cancelled), Ok(())]);
}

#[test]
fn io_lets_blocking_style_code_read_and_write_at_once() {
    let (runtime, (near, far)) = (real_runtime(), pair());
    let echo = runtime.spawn_fiber(move || io::copy(&mut Io::new(&far), &mut Io::new(&far)));
    let lines = output_of(&runtime, move || {
        let mut io = Io::new(&near);
        assert_eq!(io.write_vectored(&[IoSlice::new(b"a"), IoSlice::new(b"b")]).unwrap(), 2);
        let (mut a, mut b) = ([0], [0]);
        let read = io.read_vectored(&mut [IoSliceMut::new(&mut a), IoSliceMut::new(&mut b)]);
        assert_eq!((read.unwrap(), &a, &b), (2, b"a", b"b"));

        io.write_all(b"one\ntwo\n").and_then(|()| io.flush()).unwrap();
        near.shutdown(std::net::Shutdown::Write).unwrap();
        BufReader::new(io).lines().collect::<io::Result<Vec<_>>>().unwrap()
    });
    assert_eq!(lines, ["one", "two"]);
    assert_eq!(runtime.block_on(echo.unwrap()).unwrap().unwrap(), 10);
}
