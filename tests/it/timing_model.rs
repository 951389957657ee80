//! Tasks that compute, sleep and yield, against a simple model of the ordering rules: each poll must
//! come at the modelled time, and each job must miss its deadline exactly when the model's does.

use std::cmp::Reverse;

use onbeat::{task, time};
use proptest::prelude::*;
use proptest::{collection, option};

use crate::support::*;

/// All times are in microseconds.
#[derive(Clone, Debug)]
struct Plan {
    level: u8,
    deadline: Option<u32>,
    /// How long each poll computes, and then how long it sleeps, or else it yields. One more poll
    /// ends the task.
    polls: Vec<(u32, Option<u32>)>,
}

#[derive(Debug, PartialEq)]
enum Event {
    Poll { task: usize, at: u32 },
    Miss { task: usize, late: u32 },
}

fn plans() -> impl Strategy<Value = Vec<Plan>> {
    let polls = collection::vec((0..6_u32, option::weighted(0.7, 1..20_u32)), 0..6);
    let plan = (2..5_u8, option::of(0..12_u32), polls);
    collection::vec(plan.prop_map(|(level, deadline, polls)| Plan { level, deadline, polls }), 1..8)
}

fn modelled(mut plans: Vec<Plan>) -> Vec<Event> {
    // Each task with its job's release, in order of arrival, and of going to sleep.
    let mut ready: Vec<_> = (0..plans.len()).map(|task| (task, 0)).collect();
    let (mut asleep, mut now, mut events) = (Vec::<(usize, u32)>::new(), 0, Vec::new());
    loop {
        asleep.sort_by_key(|&(_, due)| due);
        if let (None, Some(&(_, due))) = (ready.first(), asleep.first()) {
            now = due.max(now);
        }
        ready.extend(asleep.extract_if(.., |&mut (_, due)| due <= now));

        let due = |(task, release): (usize, u32)| plans[task].deadline.map(|span| release + span);
        let rank = |job: (usize, u32)| (Reverse(plans[job.0].level), due(job).unwrap_or(u32::MAX));
        let Some(place) = (0..ready.len()).min_by_key(|&place| rank(ready[place])) else {
            return events;
        };
        let job @ (task, _) = ready.remove(place);
        let due = due(job);
        events.push(Event::Poll { task, at: now });

        let poll = (!plans[task].polls.is_empty()).then(|| plans[task].polls.remove(0));
        now += poll.map_or(0, |(work, _)| work);
        match poll {
            Some((_, None)) => ready.push(job),
            _ => {
                asleep.extend(poll.and_then(|(_, sleep)| Some((task, now + sleep?))));
                let late = due.filter(|&due| now > due).map(|due| now - due);
                events.extend(late.map(|late| Event::Miss { task, late }));
            }
        }
    }
}

#[test]
fn every_poll_and_every_miss_comes_when_the_model_says() {
    for_all(1000, plans(), |plans| {
        let log = Log::new();
        let settings =
            settings().virtual_clock().starvation_share(0).on_deadline_miss(move |miss| {
                let task = miss.task.number as usize - 1;
                log.push(Event::Miss { task, late: miss.late.as_micros() as u32 });
            });
        let runtime = settings.build().unwrap();
        let start = runtime.now();
        for (task, Plan { level: rank, deadline, polls }) in plans.iter().cloned().enumerate() {
            let note = move || {
                log.push(Event::Poll { task, at: (time::now() - start).as_micros() as u32 })
            };
            let work = async move {
                note();
                for (work, sleep) in polls {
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
        assert_eq!(log.take(), modelled(plans));
    });
}
