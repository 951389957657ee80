//! Step tasks: their answers, their times, and waking and removing them.

use std::io::{self, ErrorKind};
use std::time::{Duration, SystemTime};

use onbeat::step::{self, Context, Step};
use onbeat::task::{TaskError, TaskRef};
use onbeat::time;

use crate::support::*;

/// Runs `step` to its end, with its resume point counting the calls. Gives the time of each call.
fn call_times(mut step: impl FnMut(&mut Context<'_>, u32) -> Step + 'static) -> Vec<Duration> {
    let (runtime, times) = (virtual_runtime(), Log::new());
    let start = runtime.enter(time::now);
    let counted = runtime.spawn_step(move |cx| {
        let call = cx.resume_point();
        cx.resume_at(call + 1);
        times.push(cx.now() - start);
        Ok(step(cx, call))
    });
    runtime.block_on(join(counted.unwrap()));
    times.take()
}

#[test]
fn yielding_steps_take_turns_and_keep_their_resume_points() {
    let (runtime, log) = (virtual_runtime(), Log::new());
    for name in ['a', 'b'] {
        let mut calls = 0;
        let step = runtime.spawn_step(move |cx| {
            log.push((name, cx.resume_point()));
            calls += 1;
            if calls == 1 {
                cx.resume_at(name.into());
            }
            Ok(if calls < 3 { Step::Yield } else { Step::Done })
        });
        step.unwrap();
    }
    runtime.run();
    assert_eq!(log.take(), [('a', 0), ('b', 0), ('a', 97), ('b', 98), ('a', 97), ('b', 98)]);
}

#[test]
fn an_error_ends_the_task_and_reaches_its_handle() {
    let runtime = real_runtime();
    let handle = runtime.spawn_step(|cx| {
        cx.every(MS);
        Err(ErrorKind::InvalidData.into())
    });
    runtime.run();
    let outcome = handle.unwrap().try_join().unwrap().unwrap();
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InvalidData);
}

#[test]
fn the_time_stands_still_within_a_call_and_waits_count_from_it() {
    let times = call_times(|cx, call| {
        let now = cx.now();
        time::advance(MS);
        assert_eq!(cx.now(), now);
        cx.wait_for(5 * MS);
        if call == 0 { Step::Wait } else { Step::Done }
    });
    assert_eq!(times, [0, 5].map(|ms| ms * MS));
}

#[test]
fn the_wall_clock_is_in_milliseconds_since_the_epoch() {
    call_times(|cx, _| {
        let system = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
        assert!(cx.wall_clock_ms().abs_diff(system) < 60_000);
        Step::Done
    });
}

#[test]
fn the_earliest_time_ends_a_wait_and_the_others_are_forgotten() {
    let times = call_times(|cx, call| {
        assert_eq!(cx.timed_out(), call > 0);
        match call {
            0 => [3 * MS, 2 * MS, Duration::MAX].into_iter().for_each(|span| cx.wait_for(span)),
            1 => cx.wait_until(cx.now() + 8 * MS),
            2 => cx.wait_until(cx.now()),
            3 => cx.wait_for(Duration::ZERO),
            _ => return Step::Done,
        }
        Step::Wait
    });
    assert_eq!(times, [0, 2, 10, 10, 10].map(|ms| ms * MS));
}

#[test]
fn a_period_does_not_drift_counts_overruns_and_can_be_stopped() {
    let missed = Log::new();
    let times = call_times(move |cx, call| {
        missed.push(cx.tick().map(|tick| tick.missed()));
        cx.every(10 * MS);
        match call {
            0 | 1 | 3 => time::advance(3 * MS),
            2 => time::advance(35 * MS),
            4 => {
                cx.stop_recurring();
                cx.wait_for(40 * MS);
            }
            _ => return Step::Done,
        }
        Step::Wait
    });
    assert_eq!(times, [0, 10, 20, 55, 60, 100].map(|ms| ms * MS));
    assert_eq!(missed.take(), [None, Some(0), Some(0), Some(2), Some(0), None]);
}

#[test]
fn periods_of_zero_and_of_for_ever_are_valid() {
    let times = call_times(|cx, call| {
        assert_eq!(cx.tick().is_some(), (1..=3).contains(&call));
        cx.every(if call < 3 { Duration::ZERO } else { Duration::MAX });
        cx.wait_for(HOUR);
        if call < 4 { Step::Wait } else { Step::Done }
    });
    assert_eq!(times, [0, 0, 0, 0, 1].map(|hours| hours * HOUR));
}

#[test]
fn a_step_can_wake_itself() {
    let times = call_times(|cx, call| {
        assert_eq!((cx.was_woken(), cx.timed_out()), (call == 1, call == 2));
        cx.wait_for(MS);
        if call == 0 {
            cx.task().wake().unwrap();
        }
        if call < 2 { Step::Wait } else { Step::Done }
    });
    assert_eq!(times, [0, 0, 1].map(|ms| ms * MS));
}

#[test]
fn a_task_of_any_form_wakes_a_step_once_for_several_wakes() {
    on_virtual_clock(|_| async {
        let calls = Log::new();
        let waiter = step::spawn(move |cx| {
            calls.push(cx.was_woken());
            Ok(Step::Wait)
        });
        let waiter = waiter.unwrap().task();
        settle().await;
        waiter.wake().and(waiter.wake()).unwrap();
        time::sleep(HOUR).await;
        assert_eq!(calls.take(), [false, true]);
    });
}

#[test]
fn a_round_goes_on_when_a_step_removes_itself_the_next_or_an_ended_one() {
    let (runtime, calls, answers) = (virtual_runtime(), Log::new(), Log::new());
    let tasks = shared(None::<[TaskRef; 5]>);
    let step = move |index: usize| -> io::Result<Step> {
        calls.push(index);
        match index {
            0 | 4 => return Ok(Step::Done),
            _ => answers.push([0, 2, 1].map(|target| tasks.get().unwrap()[target].cancel())),
        }
        Ok(if index == 1 { Step::Yield } else { Step::Done })
    };
    let handles = std::array::from_fn(|index| runtime.spawn_step(move |_| step(index)).unwrap());
    tasks.set(Some(handles.each_ref().map(Handle::task)));
    runtime.run();

    assert_eq!(calls.take(), [0, 1, 3, 4]);
    assert_eq!(answers.take()[0], [Err(TaskError::NotFound), Ok(()), Ok(())]);
    let were_removed = handles.map(|mut handle| handle.try_join().unwrap().is_err());
    assert_eq!(were_removed, [false, true, true, false, false]);
}
