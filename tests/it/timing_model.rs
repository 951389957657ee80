//! Tasks that compute, sleep and yield, against a simple model of the ordering rules: each poll
//! must come at the modelled time, and each job must miss its deadline exactly if the model's does.
//!
//! The virtual clock takes the same path through the scheduler as the real one. So the crowds here
//! are served in portions, as they would be in production.

use std::cmp::Reverse;

use onbeat::{task, time};
use proptest::prelude::*;
use proptest::{collection, option};

use crate::support::*;

/// All times are in microseconds. A job that yields later than this after its deadline is overdue.
const OVERDUE: u32 = 1000;

#[derive(Clone, Debug)]
struct Plan {
    level: u8,
    deadline: Option<u32>,
    /// How long each poll computes, and then how long it sleeps, or else it yields. One more poll
    /// ends the task.
    polls: Vec<(u32, Option<u32>)>,
}

/// The task and time of each poll in order, and the task and deadline of each miss, sorted.
type History = (Vec<(usize, u32)>, Vec<(usize, u32)>);

#[derive(Clone, Copy)]
struct Job {
    task: usize,
    release: u32,
    is_overdue: bool,
}

fn modelled(mut plans: Vec<Plan>) -> History {
    let new_job = |task, release| Job { task, release, is_overdue: false };
    // In order of arrival, and of going to sleep.
    let mut ready: Vec<_> = (0..plans.len()).map(|task| new_job(task, 0)).collect();
    let (mut asleep, mut now, (mut polls, mut misses)) = (Vec::<Job>::new(), 0, History::default());
    loop {
        asleep.sort_by_key(|job| job.release);
        if let (None, Some(first)) = (ready.first(), asleep.first()) {
            now = first.release.max(now);
        }
        ready.extend(asleep.extract_if(.., |job| job.release <= now));

        let due = |job: Job| plans[job.task].deadline.map(|span| job.release + span);
        let rank = |job: Job| {
            (
                Reverse(plans[job.task].level),
                due(job).filter(|_| !job.is_overdue).unwrap_or(u32::MAX),
            )
        };
        let Some(place) = (0..ready.len()).min_by_key(|&place| rank(ready[place])) else {
            misses.sort_unstable();
            return (polls, misses);
        };
        let job @ Job { task, .. } = ready.remove(place);
        let due = due(job);
        polls.push((task, now));

        let poll = (!plans[task].polls.is_empty()).then(|| plans[task].polls.remove(0));
        now += poll.map_or(0, |(work, _)| work);
        match poll {
            Some((_, None)) => {
                ready.push(Job { is_overdue: due.is_some_and(|due| now > due + OVERDUE), ..job });
            }
            _ => {
                asleep.extend(poll.and_then(|(_, sleep)| Some(new_job(task, now + sleep?))));
                misses.extend(due.filter(|&due| now > due).map(|due| (task, due)));
            }
        }
    }
}

fn measured(plans: &[Plan]) -> History {
    let (polls, misses) = (Log::new(), Log::new());
    let settings = settings().virtual_clock().starvation_share(0);
    let runtime = settings.on_deadline_miss(move |miss| misses.push(miss.clone())).build().unwrap();
    let start = runtime.now();
    let micros = move |time: std::time::Instant| (time - start).as_micros() as u32;
    for (task, Plan { level: rank, deadline, polls: plan }) in plans.iter().cloned().enumerate() {
        let note = move || polls.push((task, micros(time::now())));
        let work = async move {
            note();
            for (work, sleep) in plan {
                time::advance(work * US);
                match sleep {
                    Some(span) => time::sleep(span * US).await,
                    None => task::yield_now().await,
                }
                note();
            }
        };
        let options = deadline.iter().fold(at(level(rank)), |it, &span| it.deadline(span * US));
        runtime.enter(|| Form::nth(task).spawn_with(options, work));
    }
    runtime.run();
    let misses = misses.take().into_iter().map(|it| (it.task.number as usize - 1, micros(it.due)));
    let mut misses = Vec::from_iter(misses);
    misses.sort_unstable();
    (polls.take(), misses)
}

#[test]
fn every_poll_and_every_miss_comes_when_the_model_says() {
    let polls = collection::vec((0..6_u32, option::weighted(0.7, 1..20_u32)), 0..6);
    let plan = (2..5_u8, option::of(0..12_u32), polls);
    let plan = plan.prop_map(|(level, deadline, polls)| Plan { level, deadline, polls });
    for_all(1000, collection::vec(plan, 1..8), |plans| {
        assert_eq!(measured(&plans), modelled(plans));
    });
}

/// Hundreds of timers come due together or during one long poll, and there is more work than time.
#[test]
fn the_model_holds_for_crowds_and_under_overload() {
    let work = prop_oneof![50 => 0..3_u32, 1 => 0..2000_u32];
    // None yields: it would go behind only those timers of its level that the loop has fired so
    // far.
    let sleep = prop_oneof![Just(5000), 1..40_000_u32].prop_map(Some);
    let plan = (2..4_u8, option::of(0..20_000_u32), collection::vec((work, sleep), 1..5));
    let plan = plan.prop_map(|(level, deadline, polls)| Plan { level, deadline, polls });
    for_all(12, collection::vec(plan, 400..900), |plans| {
        assert!(measured(&plans) == modelled(plans), "the histories differ");
    });
}
