//! The starvation guard, on the virtual clock.

use std::time::Duration;

use onbeat::{Priority, Runtime, runtime, task, time};

use crate::support::*;

const POLL: Duration = Duration::from_micros(200);
const SPAN: Duration = Duration::from_secs(1);

/// Drives a runtime until a task has ended.
type Drive = fn(&Runtime, Handle);

const BLOCK_ON: Drive = |runtime, handle| {
    runtime.block_on(async {
        task::current().unwrap().set_priority(Priority::HIGHEST).unwrap();
        join(handle).await;
    });
};

const TURNS: Drive = |runtime, handle| {
    while !handle.is_finished() {
        runtime.turn(Some(Duration::ZERO));
    }
    runtime.block_on(join(handle));
};

fn guarded() -> runtime::Builder {
    settings().virtual_clock()
}

/// Computes and yields for `SPAN`, logging each poll.
fn spawn_busy(form: Form, options: task::Builder, name: char, polls: Log<char>) -> Handle {
    let end = time::now() + SPAN;
    form.spawn_with(options, async move {
        while time::now() < end {
            polls.push(name);
            time::advance(POLL);
            task::yield_now().await;
        }
    })
}

/// The polls of a `hog`, 'H', and of the low tasks 'a' and 'b'.
fn polls_under(hog: task::Builder, settings: runtime::Builder, form: Form, drive: Drive) -> String {
    let (runtime, polls) = (settings.build().unwrap(), Log::new());
    let hog = runtime.enter(|| {
        spawn_busy(form, at(Priority::LOW), 'a', polls);
        spawn_busy(form, at(Priority::LOWEST), 'b', polls);
        spawn_busy(form, hog, 'H', polls)
    });
    drive(&runtime, hog);
    polls.take().into_iter().collect()
}

#[track_caller]
fn assert_share(polls: &str, percent: usize) {
    let (turns, most) = (polls.replace('H', "").len(), polls.len() * percent / 100);
    assert!((most / 2..=most).contains(&turns), "{turns} turns in {} polls", polls.len());
}

#[test]
fn starved_tasks_get_their_share_in_rotation_after_the_patience() {
    for drive in [BLOCK_ON, TURNS] {
        each_form(|form| {
            let polls = polls_under(at(Priority::HIGH), guarded(), form, drive);
            assert_share(&polls, 5);
            assert!(polls.find(['a', 'b']).unwrap() as u32 * POLL >= 50 * MS);
            let turns = polls.replace('H', "");
            assert!(!turns.contains("aa") && !turns.contains("bb"), "{turns}");
        });
    }
}

#[test]
fn the_share_and_the_patience_can_be_set() {
    let settings = guarded().starvation_share(25).starvation_patience(200 * MS);
    let polls = polls_under(at(Priority::HIGH), settings, Form::Async, BLOCK_ON);
    assert_share(&polls, 25);
    assert!((200 * MS..210 * MS).contains(&(polls.find(['a', 'b']).unwrap() as u32 * POLL)));
}

#[test]
fn two_turns_never_come_in_a_row_even_with_the_whole_share() {
    for drive in [BLOCK_ON, TURNS] {
        let polls =
            polls_under(at(Priority::HIGH), guarded().starvation_share(100), Form::Async, drive);
        assert!(polls.contains('a') && polls.split('H').all(|turns| turns.len() <= 1));
    }
}

#[test]
fn a_share_of_zero_makes_the_order_absolute() {
    for drive in [BLOCK_ON, TURNS] {
        let polls =
            polls_under(at(Priority::HIGH), guarded().starvation_share(0), Form::Async, drive);
        assert_eq!(polls, "H".repeat(SPAN.div_duration_f64(POLL).round() as usize));
    }
}

#[test]
fn a_task_that_never_waits_loses_its_stale_deadline_and_takes_turns_with_its_level() {
    each_form(|form| {
        let polls = polls_under(at(Priority::LOW).deadline(MS), guarded(), form, BLOCK_ON);
        assert!(polls.starts_with(&format!("{}aHaHaH", "H".repeat(11))), "{}", &polls[..30]);
    });
}

#[test]
fn deadlines_that_are_always_met_do_not_starve_their_level() {
    let (runtime, polls) = (guarded().build().unwrap(), Log::new());
    let hog = runtime.enter(|| {
        spawn_busy(Form::Async, at(Priority::LOW), 'a', polls);
        spawn_busy(Form::Async, at(Priority::LOW).deadline(2 * SPAN), 'H', polls)
    });
    BLOCK_ON(&runtime, hog);
    assert_share(&String::from_iter(polls.take()), 5);
}

#[test]
fn starved_work_gets_its_share_however_often_it_checks_or_yields() {
    each_form(|form| {
        for yields in [false, true] {
            let (runtime, polls) = (guarded().build().unwrap(), Log::new());
            let spawn = |priority, name, yields| {
                let end = time::now() + SPAN / 2;
                form.spawn_with(at(priority), async move {
                    while time::now() < end {
                        polls.push(name);
                        time::advance(10 * US);
                        if yields { task::yield_now().await } else { task::checkpoint().await }
                    }
                })
            };
            let hog = runtime.enter(|| {
                spawn(Priority::LOW, 'a', yields);
                spawn(Priority::NORMAL, 'H', false)
            });
            BLOCK_ON(&runtime, hog);
            let polls = String::from_iter(polls.take());
            // The first tenth is the patience.
            let per_mille = polls.matches('a').count() * 1000 / polls.len();
            assert!((42..=50).contains(&per_mille), "{per_mille} with yields: {yields}");
        }
    });
}

#[test]
fn a_lazy_timer_fires_although_urgent_ones_are_always_due() {
    let runtime = guarded().build().unwrap();
    for _ in 0..500 {
        let overloads = async {
            let mut beat = time::interval(MS);
            loop {
                beat.tick().await;
                time::advance(4 * US);
            }
        };
        runtime.enter(|| at(Priority::HIGH).spawn(overloads)).unwrap();
    }
    let lazy = runtime.enter(|| at(Priority::LOW).spawn(time::sleep(100 * MS))).unwrap();
    runtime.run_for(300 * MS);
    assert!(lazy.is_finished());
}

#[test]
fn a_sporadic_urgent_task_never_waits_for_a_turn_of_the_guard() {
    skip_under!(Wine, "takes minutes for this many polls on a busy machine");
    for drive in [BLOCK_ON, TURNS] {
        each_form(|form| {
            let (runtime, polls) = (guarded().starvation_share(50).build().unwrap(), Log::new());
            let urgent = runtime.enter(|| {
                spawn_busy(form, at(Priority::LOW), 'a', polls);
                spawn_busy(form, at(Priority::NORMAL), 'H', polls);
                form.spawn_with(at(Priority::HIGH), async {
                    let mut beat = time::interval(3 * MS + 70 * US);
                    for _ in 0..300 {
                        let due = beat.tick().await.due();
                        assert!(time::now() - due < POLL, "a poll began after the tick was due");
                    }
                })
            });
            drive(&runtime, urgent);
            assert!(polls.take().contains(&'a'));
        });
    }
}

/// Spawns a low task and then an urgent one, and gives the order in which they run.
fn order_of_newcomers(runtime: &Runtime) -> Vec<Priority> {
    let log = Log::new();
    for priority in [Priority::LOW, Priority::HIGH] {
        runtime.enter(|| Form::Async.spawn_with(at(priority), async move { log.push(priority) }));
    }
    runtime.turn(Some(Duration::ZERO));
    log.take()
}

#[test]
fn time_before_the_runtime_is_driven_is_not_starvation() {
    let runtime = guarded().build().unwrap();
    runtime.enter(|| time::advance(SPAN));
    assert_eq!(order_of_newcomers(&runtime), [Priority::HIGH, Priority::LOW]);
}

#[test]
fn time_spent_in_empty_turns_is_not_starvation() {
    let runtime = guarded().build().unwrap();
    for _ in 0..100 {
        runtime.enter(|| time::advance(MS));
        runtime.turn(Some(Duration::ZERO));
    }
    assert_eq!(order_of_newcomers(&runtime), [Priority::HIGH, Priority::LOW]);
}

#[test]
fn tasks_that_wake_together_after_a_long_sleep_keep_their_order() {
    let (runtime, log) = (guarded().build().unwrap(), Log::new());
    for priority in [Priority::LOW, Priority::HIGH] {
        let beat = async move {
            for _ in 0..10 {
                time::sleep(SPAN).await;
                log.push(priority);
            }
        };
        runtime.enter(|| Form::Async.spawn_with(at(priority), beat));
    }
    runtime.run();
    assert_eq!(log.take(), [Priority::HIGH, Priority::LOW].repeat(10));
}
