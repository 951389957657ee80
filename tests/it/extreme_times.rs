//! Zero, exactly now and for ever go into everything that takes a time, on both clocks.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use futures_lite::future::poll_once;
use onbeat::step::{self, Step};
use onbeat::sync::remote;
use onbeat::task::{self, Builder};
use onbeat::{fiber, time};

use crate::support::*;

const SPANS: [Duration; 4] = [Duration::ZERO, NS, Duration::from_nanos(u64::MAX), Duration::MAX];

fn on_both_clocks<F: Future<Output = ()> + 'static>(test: impl Fn(Form) -> F) {
    on_virtual_clock(&test);
    on_real_clock(&test);
}

/// About as far from now as `step` can take an `Instant`.
fn farthest(step: fn(&Instant, Duration) -> Option<Instant>) -> Instant {
    let spans = (0..64).rev().map(|bit| Duration::from_secs(1 << bit));
    spans.fold(time::now(), |instant, span| step(&instant, span).unwrap_or(instant))
}

/// Each with whether it has come.
fn instants() -> [(Instant, bool); 3] {
    let [first, last] = [Instant::checked_sub, Instant::checked_add].map(farthest);
    [(first, true), (time::now(), true), (last, false)]
}

/// Asserts that `wait` ends if it `has_come`, and otherwise outlasts a sleep.
async fn assert_ends_if(has_come: bool, wait: impl Future) {
    let patience = if has_come { HOUR } else { MS };
    assert_eq!(time::timeout(patience, wait).await.is_ok(), has_come);
}

#[test]
fn sleeps_and_timeouts_end_at_once_or_never() {
    on_both_clocks(|_| async {
        for span in SPANS {
            assert_ends_if(span <= NS, time::sleep(span)).await;
            assert_ends_if(span <= NS, time::timeout(span, hold(()))).await;
        }
        for (instant, has_come) in instants() {
            assert_ends_if(has_come, time::sleep_until(instant)).await;
            assert_ends_if(has_come, time::timeout_at(instant, hold(()))).await;
            let mut moved = std::pin::pin!(time::sleep(2 * HOUR));
            assert!(poll_once(&mut moved).await.is_none());
            moved.as_mut().reset(instant);
            assert_ends_if(has_come, moved).await;
        }
    });
}

#[test]
fn any_slack_leaves_other_timers_alone_and_makes_none_early() {
    on_both_clocks(|_| async {
        for slack in SPANS {
            assert_ends_if(false, time::sleep(HOUR).with_slack(slack)).await;
            assert_ends_if(false, time::sleep(Duration::MAX).with_slack(slack)).await;
            assert_ends_if(false, time::timeout(HOUR, hold(())).with_slack(slack)).await;
            let mut beat = time::interval_at(time::now() + HOUR, HOUR).with_slack(slack);
            assert_ends_if(false, beat.tick()).await;
        }
    });
}

#[test]
fn an_interval_may_begin_at_any_time_with_any_period_and_policy() {
    use time::MissedTicks::{Burst, Delay, Skip};

    on_both_clocks(|_| async {
        for (period, policy) in
            SPANS.into_iter().flat_map(|span| [Burst, Delay, Skip].map(|policy| (span, policy)))
        {
            for (first, has_come) in instants() {
                let mut beat = time::interval_at(first, period).with_missed_ticks(policy);
                assert_ends_if(has_come, beat.tick()).await;
                beat.reset();
                assert_ends_if(period <= NS, beat.tick()).await;
            }
        }
    });
}

#[test]
fn a_task_runs_whatever_its_deadline_and_misses_only_one_that_has_come() {
    on_virtual_clock(|form| async move {
        let relative = SPANS.map(|span| (Builder::new().deadline(span), None, span <= NS));
        let absolute =
            instants().map(|(at, has_come)| (Builder::new().deadline_at(at), None, has_come));
        let own = instants().map(|(at, has_come)| (Builder::new(), Some(at), has_come));
        for (options, own, has_come) in relative.into_iter().chain(absolute).chain(own) {
            join(form.spawn_with(options, async move {
                own.inspect(|_| task::set_deadline(own));
                time::advance(MS);
                time::sleep(MS).await;
                time::sleep(MS).await;
                let misses = task::current().unwrap().deadline_misses().unwrap();
                assert_eq!(misses > 0, has_come);
            }))
            .await;
        }
    });
}

#[test]
fn a_step_is_called_at_once_or_never() {
    fn after(ask: impl Fn(&mut step::Context<'_>) + 'static) -> Handle {
        let step = step::spawn(move |cx| {
            ask(cx);
            Ok(if cx.timed_out() || cx.tick().is_some() { Step::Done } else { Step::Wait })
        });
        step.unwrap()
    }
    on_both_clocks(|_| async {
        for span in SPANS {
            assert_ends_if(span <= NS, after(move |cx| cx.wait_for(span))).await;
            assert_ends_if(span <= NS, after(move |cx| cx.every(span))).await;
        }
        for (instant, has_come) in instants() {
            assert_ends_if(has_come, after(move |cx| cx.wait_until(instant))).await;
        }
    });
}

#[test]
fn a_fibers_waits_time_out_at_once_or_never() {
    fn timed_out(work: impl FnOnce() -> io::Result<()> + 'static) -> Handle {
        let expect = |error: io::Error| match error.kind() {
            ErrorKind::TimedOut => Ok(()),
            _ => Err(error),
        };
        fiber::spawn(move || expect(work().unwrap_err())).unwrap()
    }
    let endless = || fiber::wait(hold(()));
    on_both_clocks(|_| async move {
        for span in SPANS {
            let ends = |work| assert_ends_if(span <= NS, join(work));
            ends(timed_out(move || Ok(fiber::timeout(span, endless)??))).await;
            let [mut silent, mut full] = <[_; 2]>::from(onbeat::io::duplex(1)).map(fiber::Io::new);
            silent.set_read_timeout(Some(span));
            ends(timed_out(move || silent.read_exact(&mut [0]).and(full.flush()))).await;
            let [mut full, mut deaf] = <[_; 2]>::from(onbeat::io::duplex(1)).map(fiber::Io::new);
            full.set_write_timeout(Some(span));
            ends(timed_out(move || full.write_all(&[0; 2]).and(deaf.flush()))).await;
        }
        for (instant, has_come) in instants() {
            let work = timed_out(move || Ok(fiber::timeout_at(instant, endless)??));
            assert_ends_if(has_come, join(work)).await;
        }
    });
}

#[test]
fn a_realtime_channel_with_any_period_lets_time_pass_and_keeps_its_message() {
    on_both_clocks(|_| async {
        for period in SPANS {
            let (tx, rx) = remote::channel(1);
            let tx = tx.into_realtime(period);
            assert_ends_if(false, rx.recv()).await;
            tx.try_send(7).unwrap();
            assert_eq!(rx.recv().await, Ok(7));
        }
    });
}

#[test]
fn any_grace_ends_a_shutdown() {
    for grace in SPANS {
        each_form(|form| {
            let (runtime, pool, log) = (real_runtime(), workers(1).build().unwrap(), Log::new());
            form.spawn_on(&runtime, hold(log.on_drop(())));
            runtime.run_until_idle();
            assert!(runtime.shutdown(grace).is_clean() || grace <= NS);
            assert_eq!(log.take().len(), 1);
            pool.call(move || drop(form.spawn(hold(())))).unwrap().join().unwrap();
            assert!(pool.shutdown(grace)[0].tasks.is_clean() || grace <= NS);
        });
    }
}

#[test]
fn a_virtual_clock_that_is_at_its_end_still_runs_tasks() {
    each_form(|form| {
        let runtime = virtual_runtime();
        for span in SPANS {
            let before = runtime.enter(time::now);
            runtime.advance(span);
            runtime.run_for(span);
            assert!(runtime.enter(time::now) >= before);
            run_as(form, &runtime, time::sleep(Duration::ZERO));
        }
    });
}
