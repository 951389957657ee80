//! Step tasks that wait on futures which the runtime keeps for them.

use onbeat::step::{self, Step};
use onbeat::sync::{RecvError, Semaphore, channel};
use onbeat::{task, time};

use crate::support::*;

#[test]
fn a_step_is_not_called_until_the_semaphore_has_its_units() {
    virtual_runtime().block_on(async {
        let (semaphore, calls) = (leak(Semaphore::new(0)), shared(0));
        let consumer = step::spawn(move |cx| {
            calls.set(calls.get() + 1);
            match cx.permit() {
                Some(permit) => permit.forget(),
                None => return Ok(cx.wait_semaphore(semaphore, 3).map(|()| Step::Wait)?),
            }
            Ok(Step::Done)
        });
        for _ in 0..3 {
            time::sleep(HOUR).await;
            assert_eq!(calls.get(), 1);
            semaphore.signal(1);
        }
        join(consumer.unwrap()).await;
        assert_eq!((calls.get(), semaphore.value()), (2, 0));
    });
}

#[test]
fn units_that_a_step_does_not_take_or_is_too_late_for_stay_in_the_semaphore() {
    for signalled in [1, 2] {
        virtual_runtime().block_on(async {
            let (semaphore, timed_out) = (leak(Semaphore::new(signalled)), shared(None));
            let waiter = step::spawn(move |cx| {
                if cx.resume_point() == 1 {
                    timed_out.set(Some(cx.timed_out()));
                    return Ok(Step::Done);
                }
                cx.resume_at(1);
                cx.wait_for(MS);
                Ok(cx.wait_semaphore(semaphore, 2).map(|()| Step::Wait)?)
            });
            join(waiter.unwrap()).await;
            assert_eq!((timed_out.get(), semaphore.value()), (Some(signalled == 1), signalled));
        });
    }
}

/// A step task that logs the messages of `rx`, and waits for each no longer than a millisecond.
fn receive(rx: &'static onbeat::sync::Receiver<u32>, log: Log<u32>) -> Handle {
    let spawned = step::spawn(move |cx| {
        if let Some(message) = cx.output::<Result<u32, RecvError>>() {
            log.push(message?);
        }
        cx.wait_for(MS);
        cx.wait_on(rx.recv())?;
        Ok(Step::Wait)
    });
    spawned.unwrap()
}

#[test]
fn a_message_beats_a_timeout_at_the_same_instant() {
    virtual_runtime().block_on(async {
        let ((tx, rx), log) = (leak(channel(1)), Log::new());
        receive(rx, log);
        settle().await;
        time::advance(MS);
        tx.try_send(7).unwrap();
        settle().await;
        assert_eq!(log.take(), [7]);
    });
}

#[test]
fn a_step_that_is_cancelled_at_any_turn_loses_no_message() {
    for turns in 0..5 {
        virtual_runtime().block_on(async {
            let ((tx, rx), log) = (leak(channel(500)), Log::new());
            (0..500).for_each(|number| tx.try_send(number).unwrap());
            let receiver = receive(rx, log);
            for _ in 0..turns {
                task::yield_now().await;
            }
            receiver.cancel();
            join_cancelled(receiver).await;
            let left = std::iter::from_fn(|| rx.try_recv().ok());
            assert!(log.take().into_iter().chain(left).eq(0..500), "after {turns} turns");
        });
    }
}

#[test]
fn a_step_that_removes_itself_takes_no_message_with_it() {
    virtual_runtime().block_on(async {
        let (tx, rx) = leak(channel(1));
        tx.try_send(7).unwrap();
        let leaver = step::spawn(|cx| {
            cx.task().cancel()?;
            Ok(cx.wait_on(rx.recv()).map(|()| Step::Wait)?)
        });
        join_cancelled(leaver.unwrap()).await;
        assert_eq!(rx.try_recv(), Ok(7));
    });
}

#[test]
fn a_step_whose_futures_are_always_ready_lets_others_run() {
    virtual_runtime().block_on(async {
        let calls = shared(0);
        let greedy = step::spawn(move |cx| {
            assert!(calls.replace(calls.get() + 1) < 1000, "it holds the thread");
            Ok(cx.wait_on(async {}).map(|()| Step::Wait)?)
        });
        task::yield_now().await;
        assert!(calls.get() > 0 && !greedy.unwrap().is_finished());
    });
}

#[test]
fn a_second_future_replaces_the_first_and_an_output_of_the_wrong_type_is_named() {
    virtual_runtime().block_on(async {
        let log = Log::new();
        let confused = step::spawn(move |cx| {
            assert_eq!(cx.output::<String>(), None);
            cx.wait_on(hold(log.on_drop("replaced")))?;
            cx.wait_on(async { 7_u8 })?;
            Ok(Step::Wait)
        });
        assert_mentions(confused.unwrap().await.unwrap_err(), "a future of `u8`");
        assert_eq!(log.take(), ["replaced"]);
    });
}
