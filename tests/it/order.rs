//! The order in which ready tasks run.

use std::cmp::Reverse;
use std::time::Duration;

use onbeat::{Priority, task};
use proptest::prelude::*;
use proptest::{collection, option};

use crate::support::*;

/// The order in which tasks with these options first run, as indices.
fn run_order(form: Form, options: impl IntoIterator<Item = task::Builder>) -> Vec<usize> {
    let (runtime, log) = (virtual_runtime(), Log::new());
    for (index, options) in options.into_iter().enumerate() {
        runtime.enter(|| form.spawn_with(options, async move { log.push(index) }));
    }
    runtime.run();
    log.take()
}

#[test]
fn the_eight_levels_run_from_the_top() {
    each_form(|form| {
        let levels = (0..).map_while(Priority::new).map(at);
        assert_eq!(run_order(form, levels), [7, 6, 5, 4, 3, 2, 1, 0]);
    });
}

#[test]
fn a_level_runs_deadlines_then_the_newest_at_the_front_then_the_oldest() {
    each_form(|form| {
        let new = task::Builder::new;
        let options = [new(), new().at_front(), new().deadline(2 * MS), new(), new().at_front()];
        let more = [new().deadline(MS), at(Priority::LOW).deadline(NS).at_front()];
        assert_eq!(run_order(form, options.into_iter().chain(more)), [5, 2, 4, 1, 0, 3, 6]);
    });
}

#[test]
fn a_child_inherits_the_priority_that_its_parent_has_now() {
    on_virtual_clock(|form| async move {
        let child_priority = || form.spawn(async {}).task().priority();
        assert_eq!(child_priority(), Ok(Priority::NORMAL));
        task::current().unwrap().set_priority(Priority::HIGHEST).unwrap();
        assert_eq!(child_priority(), Ok(Priority::HIGHEST));
    });
}

#[test]
fn a_blocked_task_wakes_at_its_new_priority() {
    on_virtual_clock(|form| async move {
        let log = Log::new();
        let sleepers = ["left", "raised", "lowered"].map(|name| {
            form.spawn(async move {
                onbeat::time::sleep(MS).await;
                log.push(name);
            })
        });
        settle().await;
        sleepers[1].task().set_priority(Priority::HIGH).unwrap();
        sleepers[2].task().set_priority(Priority::LOW).unwrap();
        join_all(sleepers).await;
        assert_eq!(log.take(), ["raised", "left", "lowered"]);
    });
}

#[derive(Clone, Debug)]
struct Plan {
    level: u8,
    deadline: Option<u32>,
    at_front: bool,
    /// What it does before each yield: perhaps give a task a level.
    turns: Vec<Option<(usize, u8)>>,
}

fn plans() -> impl Strategy<Value = Vec<Plan>> {
    let turns = collection::vec(option::of((0..12_usize, 2..5_u8)), 0..4);
    let plan = (2..5_u8, option::weighted(0.3, 0..5_u32), any::<bool>(), turns)
        .prop_map(|(level, deadline, at_front, turns)| Plan { level, deadline, at_front, turns });
    collection::vec(plan, 1..12)
}

/// Made distinct, as the order of equal deadlines is not promised.
fn deadline(plan: &Plan, index: usize) -> Option<Duration> {
    plan.deadline.map(|ms| ms * MS + index as u32 * NS)
}

/// The documented rules, over one list in order of arrival.
fn modelled_order(mut plans: Vec<Plan>) -> Vec<usize> {
    let (mut queue, mut order): (Vec<_>, _) = ((0..plans.len()).collect(), Vec::new());
    while let Some(place) = (0..queue.len()).min_by_key(|&place| {
        let plan = &plans[queue[place]];
        let due = deadline(plan, queue[place]).unwrap_or(Duration::MAX);
        (Reverse(plan.level), due, Reverse(plan.at_front.then_some(place)), place)
    }) {
        let index = queue.remove(place);
        order.push(index);
        plans[index].at_front = false;
        if plans[index].turns.is_empty() {
            continue;
        }
        if let Some((target, level)) = plans[index].turns.remove(0)
            && let Some(plan) = plans.get_mut(target).filter(|plan| plan.level != level)
        {
            (plan.level, plan.at_front) = (level, false);
            queue.sort_by_key(|&queued| queued == target);
        }
        queue.push(index);
    }
    order
}

#[test]
fn any_mix_of_options_and_priority_changes_runs_in_the_modelled_order() {
    for_all(500, plans(), |plans| {
        let (runtime, log) = (virtual_runtime(), Log::new());
        let tasks = std::rc::Rc::new(std::cell::RefCell::new(Vec::<task::TaskRef>::new()));
        for (index, plan) in plans.iter().cloned().enumerate() {
            let mut options = at(Priority::new(plan.level).unwrap());
            if let Some(deadline) = deadline(&plan, index) {
                options = options.deadline(deadline);
            }
            if plan.at_front {
                options = options.at_front();
            }
            let others = tasks.clone();
            let work = async move {
                log.push(index);
                for change in plan.turns {
                    if let Some((target, level)) = change
                        && let Some(task) = others.borrow().get(target)
                    {
                        let _may_have_ended = task.set_priority(Priority::new(level).unwrap());
                    }
                    task::yield_now().await;
                    log.push(index);
                }
            };
            let handle = runtime.enter(|| Form::nth(index).spawn_with(options, work));
            tasks.borrow_mut().push(handle.task());
        }
        runtime.run();
        assert_eq!(log.take(), modelled_order(plans));
    });
}
