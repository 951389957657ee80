//! Where a task's jobs begin and end, and which count as missed.

use std::time::Duration;

use onbeat::step::{self, Step};
use onbeat::{Priority, task, time};

use crate::support::*;

fn misses() -> u64 {
    task::current().unwrap().deadline_misses().unwrap()
}

fn within(deadline: Duration) -> task::Builder {
    task::Builder::new().deadline(deadline)
}

/// Runs `test` as a task of each form that has this relative deadline.
fn with_deadline<F: Future<Output = ()> + 'static>(deadline: Duration, test: fn(Form) -> F) {
    on_virtual_clock(
        |form| async move { join(form.spawn_with(within(deadline), test(form))).await },
    );
}

#[test]
fn a_job_from_wake_to_wait_misses_only_if_it_ends_after_its_deadline() {
    with_deadline(2 * MS, |_| async {
        for (work, total) in [(MS, 0), (2 * MS, 0), (2 * MS + NS, 1), (MS, 1), (HOUR, 2)] {
            time::advance(work);
            time::sleep(10 * MS).await;
            assert_eq!(misses(), total, "after working for {work:?}");
        }
    });
}

#[test]
fn a_yield_does_not_end_a_job() {
    with_deadline(2 * MS, |_| async {
        for _ in 0..10 {
            time::advance(MS);
            task::yield_now().await;
        }
        settle().await;
        assert_eq!(misses(), 1);
    });
}

#[test]
fn time_spent_behind_another_task_counts_from_when_the_timer_was_due() {
    with_deadline(2 * MS, |form| async move {
        form.spawn_with(at(Priority::LOW), async { time::advance(4 * MS) });
        time::sleep(MS).await;
        settle().await;
        assert_eq!(misses(), 1);
    });
}

#[test]
fn on_an_interval_a_job_spans_its_waits() {
    with_deadline(3 * MS, |_| async {
        let mut beat = time::interval(10 * MS);
        beat.tick().await;
        for (waits, total) in [(3, 0), (4, 1), (1, 1), (9, 2)] {
            for _ in 0..waits {
                time::sleep(MS).await;
            }
            beat.tick().await;
            assert_eq!(misses(), total, "after {waits} waits");
        }
    });
}

#[test]
fn ticks_that_an_overrun_skips_are_misses() {
    with_deadline(3 * MS, |_| async {
        let mut beat = time::interval(10 * MS);
        beat.tick().await;
        time::advance(31 * MS);
        assert_eq!(beat.tick().await.missed(), 2);
        beat.tick().await;
        assert_eq!(misses(), 3);
    });
}

#[test]
fn jobs_follow_wakes_again_once_the_interval_is_dropped() {
    with_deadline(3 * MS, |_| async {
        time::interval(10 * MS).tick().await;
        for _ in 0..3 {
            time::sleep(10 * MS).await;
        }
        assert_eq!(misses(), 0);
    });
}

#[test]
fn work_on_another_wake_between_ticks_is_not_a_miss() {
    with_deadline(3 * MS, |_| async {
        let mut beat = time::interval(10 * MS);
        for _ in 0..20 {
            let _tick_or_timeout = time::timeout(4 * MS, beat.tick()).await;
        }
        assert_eq!(misses(), 0);
    });
}

#[test]
fn a_reset_interval_moves_the_next_job() {
    with_deadline(3 * MS, |_| async {
        let mut beat = time::interval(10 * MS);
        beat.tick().await;
        for _ in 0..10 {
            // A watchdog that is always fed in time.
            assert!(time::timeout(8 * MS, beat.tick()).await.is_err());
            beat.reset();
        }
        beat.tick().await;
        beat.tick().await;
        assert_eq!(misses(), 0);
    });
}

#[test]
fn a_recurring_step_counts_its_late_calls() {
    virtual_runtime().block_on(async {
        let (mut work, totals) = ([0, 1, 4, 3, 5, 0].into_iter(), Log::new());
        let recur = move |cx: &mut step::Context<'_>| {
            cx.every(10 * MS);
            let Some(ms) = work.next() else { return Ok(Step::Done) };
            totals.push(misses());
            time::advance(ms * MS);
            Ok(Step::Wait)
        };
        join(within(3 * MS).spawn_step(recur).unwrap()).await;
        assert_eq!(totals.take(), [0, 0, 0, 1, 1, 2]);
    });
}

#[test]
fn an_absolute_deadline_lasts_through_waits_and_is_missed_once() {
    on_virtual_clock(|_| async {
        task::set_deadline(Some(time::now() + 5 * MS));
        for total in [0, 1, 1, 1] {
            time::sleep(3 * MS).await;
            assert_eq!(misses(), total);
        }
        task::set_deadline(Some(time::now()));
        task::set_deadline(Some(time::now()));
        time::advance(NS);
        task::set_deadline(None);
        assert_eq!(misses(), 2);
    });
}

#[test]
fn the_earliest_deadline_runs_first_however_it_was_given() {
    on_virtual_clock(|form| async move {
        let log = Log::new();
        let spawn = |name, options| form.spawn_with(options, async move { log.push(name) });
        spawn("for ever", within(Duration::MAX));
        spawn("old", within(5 * MS));
        time::advance(3 * MS);
        spawn("short but new", within(4 * MS));
        spawn("absolute", within(HOUR).deadline_at(time::now() + MS));
        spawn("zero", within(Duration::ZERO));
        task::set_deadline(Some(time::now() + 3 * MS));
        task::yield_now().await;
        log.push("parent");
        settle().await;
        assert_eq!(log.take(), ["zero", "absolute", "old", "parent", "short but new", "for ever"]);
    });
}

#[test]
fn a_reset_interval_does_not_keep_the_urgency_of_the_tick_that_it_gave_up() {
    on_virtual_clock(|form| async move {
        let log = Log::new();
        let lax = form.spawn_with(within(3 * MS), async move {
            let mut beat = time::interval(10 * MS);
            beat.tick().await;
            assert!(time::timeout(8 * MS, beat.tick()).await.is_err());
            beat.reset();
            beat.tick().await;
            log.push("lax");
        });
        let tight = form.spawn_with(within(MS), async move {
            time::sleep(18 * MS).await;
            log.push("tight");
        });
        join_all([lax, tight]).await;
        assert_eq!(log.take(), ["tight", "lax"]);
    });
}
