//! Task groups.

use std::io;
use std::time::Duration;

use onbeat::task::{Failure, Group, SpawnError};
use onbeat::{Priority, fiber, time};

use crate::support::*;

type Tasks = Group<io::Result<()>>;

fn add(group: &mut Tasks, form: Form, work: impl Future<Output = ()> + 'static) {
    group.spawn_with(|| Ok(form.spawn(work))).unwrap();
}

/// A group of async tasks and fibers, each of which gives its result after so many milliseconds.
fn timed(results: &[(u32, Result<u8, &'static str>)]) -> Group<Result<u8, &'static str>> {
    let mut group = Group::new();
    for (index, &(millis, result)) in results.iter().enumerate() {
        let work = async move {
            time::sleep(millis * MS).await;
            result
        };
        let spawned = match index % 2 {
            0 => group.spawn(work),
            _ => group.spawn_fiber(|| fiber::wait(work).unwrap_or(Err("cancelled"))),
        };
        spawned.unwrap();
    }
    group
}

#[test]
fn results_come_as_the_tasks_end_or_all_in_the_order_of_spawning() {
    on_virtual_clock(|_| async {
        let mut group = timed(&[(4, Ok(0)), (3, Ok(1)), (1, Ok(2)), (2, Ok(3))]);
        assert!(group.try_join_next().is_none());
        assert_eq!(group.join_next().await.unwrap().unwrap(), Ok(2));
        group.spawn(async { Ok(4) }).unwrap();
        assert_eq!(group.try_join_all().await.unwrap(), [0, 1, 3, 4]);
        assert!(group.is_empty() && group.join_next().await.is_none());
        assert!(group.first().await.is_none() && group.wait_all().await.unwrap().is_empty());
    });
}

#[test]
fn waiting_for_all_collects_every_error_and_panic() {
    on_virtual_clock(|_| async {
        let mut group = timed(&[(3, Err("late")), (2, Ok(1)), (1, Err("early"))]);
        group.spawn(async { panic!("boom") }).unwrap();
        group.spawn(async { Ok(2) }).unwrap().cancel().unwrap();
        assert_eq!(
            group.wait_all().await.unwrap_err().to_string(),
            "4 of the group's tasks failed; late; early; task panicked: boom; task was cancelled"
        );
    });
}

#[test]
fn the_first_error_or_the_first_result_cancels_the_rest() {
    on_virtual_clock(|_| async {
        let results = [(9, Ok(0)), (8, Ok(1)), (1, Ok(2)), (2, Err("failed"))];
        let (start, mut group) = (time::now(), timed(&results));
        assert!(matches!(group.try_join_all().await, Err(Failure::Error("failed"))));
        assert_eq!((time::now() - start, group.len()), (2 * MS, 0));

        let mut group = timed(&results);
        assert_eq!(group.first().await.unwrap().unwrap(), Ok(2));
        assert_eq!((time::now() - start, group.len()), (3 * MS, 0));
    });
}

#[test]
fn waits_that_time_out_leave_every_result_in_the_group() {
    on_virtual_clock(|_| async {
        let mut group = timed(&[(1, Ok(0)), (9, Ok(1))]);
        assert!(time::timeout(Duration::ZERO, group.first()).await.is_err());
        assert!(time::timeout(2 * MS, group.join_all()).await.is_err());
        assert!(time::timeout(2 * MS, group.try_join_all()).await.is_err());
        assert!(time::timeout(2 * MS, group.wait_all()).await.is_err());
        assert_eq!((group.len(), group.running()), (2, 1));
        assert_eq!(group.wait_all().await.unwrap(), [0, 1]);
    });
}

#[test]
fn a_bounded_group_refuses_a_task_until_one_has_ended() {
    on_virtual_clock(|form| async move {
        let (start, mut group) = (time::now(), Tasks::bounded(2));
        for _ in 0..6 {
            group.room().await;
            add(&mut group, form, time::sleep(MS));
        }
        let refused = group.spawn_with(|| unreachable!("there is no room"));
        assert!(matches!(refused, Err(SpawnError::GroupFull)));
        assert_eq!(group.try_join_all().await.unwrap().len(), 6);
        assert_eq!(time::now() - start, 3 * MS);
    });
}

#[test]
fn a_group_in_which_nothing_could_run_is_refused() {
    assert_mentions(panic_message(|| Tasks::bounded(0)), "at least one");
}

#[test]
fn a_task_that_has_ended_can_still_be_added() {
    on_virtual_clock(|form| async move {
        let (ended, mut group) = (form.spawn(async {}), Tasks::new());
        settle().await;
        group.spawn_with(|| Ok(ended)).unwrap();
        assert_eq!(group.running(), 0);
        assert!(matches!(group.try_join_next(), Some(Ok(Ok(())))));
    });
}

#[test]
fn cancelling_or_dropping_a_group_cancels_its_tasks() {
    on_virtual_clock(|form| async move {
        let (log, [mut cancelled, mut dropped]) = (Log::new(), [Tasks::new(), Tasks::new()]);
        add(&mut cancelled, form, hold(log.on_drop("cancelled")));
        add(&mut dropped, form, hold(log.on_drop("dropped")));
        settle().await;
        cancelled.cancel();
        assert_eq!(cancelled.wait_all().await.unwrap_err().0.len(), 1);
        drop(dropped);
        settle().await;
        assert_eq!(log.take(), ["cancelled", "dropped"]);
    });
}

/// A tree of groups in all forms, whose leaves are fibers that take a while to clean up.
fn tree(form: usize, depth: u32, log: Log<&'static str>) -> Handle {
    if depth == 0 {
        let leaf = at(Priority::LOW).spawn_fiber(move || {
            let cancelled = fiber::wait(hold(()));
            fiber::shield(|| fiber::wait(time::sleep(MS)))?;
            log.push("leaf");
            Ok(cancelled?)
        });
        return leaf.unwrap();
    }
    Form::nth(form).spawn(async move {
        let mut group = Tasks::new();
        for child in 1..=2 {
            group.spawn_with(|| Ok(tree(form + child, depth - 1, log))).unwrap();
        }
        group.join_all().await;
    })
}

#[test]
fn a_cancelled_parent_ends_after_all_its_descendants() {
    for form in 0..3 {
        let (runtime, log) = (virtual_runtime(), Log::new());
        runtime.block_on(async {
            let parent = tree(form, 3, log);
            settle().await;
            parent.cancel();
            join_cancelled(parent).await;
            assert_eq!((log.take().len(), runtime.counts().live), (8, 0));
        });
    }
}

#[test]
fn a_fiber_scope_ends_after_the_groups_of_its_tasks() {
    virtual_runtime().block_on(async {
        let log = Log::new();
        let parent = fiber::spawn(move || {
            let _cancelled = fiber::scope(|scope| {
                let child = async {
                    let mut group = Tasks::new();
                    group.spawn_with(|| Ok(tree(0, 0, log))).unwrap();
                    group.join_all().await;
                };
                drop(scope.spawn(child).unwrap());
            });
            log.push("scope");
        });
        let parent = parent.unwrap();
        settle().await;
        parent.cancel();
        parent.await.unwrap();
        assert_eq!(log.take(), ["leaf", "scope"]);
    });
}

#[test]
fn a_line_of_descendants_longer_than_any_stack_ends_in_order() {
    fn descend(depth: u32) -> Handle {
        Form::Async.spawn(async move {
            let mut group = Tasks::new();
            if depth > 0 {
                group.spawn_with(|| Ok(descend(depth - 1))).unwrap();
            }
            hold(group).await;
        })
    }
    let runtime = virtual_runtime();
    runtime.block_on(async {
        let eldest = descend(30_000);
        settle().await;
        eldest.cancel();
        join_cancelled(eldest).await;
        assert_eq!(runtime.counts().live, 0);
    });
}

#[test]
fn tasks_that_own_their_own_or_each_others_groups_still_end() {
    for owner_of in [[0, 1], [1, 0]] {
        each_form(|form| {
            let (runtime, groups) = (virtual_runtime(), [shared(None), shared(None)]);
            for (slot, owned) in groups.iter().zip(owner_of.map(|index| groups[index])) {
                let mut group = Tasks::new();
                runtime.enter(|| add(&mut group, form, async { hold(owned.take()).await }));
                slot.set(Some(group));
            }
            runtime.run_until_idle();
            runtime.cancel_all();
            runtime.run_until_idle();
            assert_eq!(runtime.counts().live, 0);
        });
    }
}

#[test]
fn a_forgotten_group_lets_its_tasks_run_on() {
    on_virtual_clock(|form| async move {
        let (log, mut group) = (Log::new(), Tasks::new());
        add(&mut group, form, async move { log.push("ran") });
        std::mem::forget(group);
        settle().await;
        assert_eq!(log.take(), ["ran"]);
    });
}

#[test]
fn destructors_that_panic_as_a_group_is_cancelled_are_contained() {
    each_form(|form| {
        let (runtime, panics) = hooked_runtime();
        let parent = form.spawn_on(&runtime, async move {
            let mut group = Tasks::new();
            (0..2).for_each(|_| add(&mut group, form, hold(on_drop(|| panic!("boom")))));
            hold(group).await;
        });
        runtime.run_until_idle();
        parent.cancel();
        runtime.block_on(join_cancelled(parent));
        assert_eq!(panics.take(), ["task panicked: boom"; 2]);
    });
}

#[test]
fn a_group_outlives_its_runtime() {
    each_form(|form| {
        let (runtime, mut group) = (virtual_runtime(), Tasks::new());
        runtime.enter(|| add(&mut group, form, hold(())));
        drop(runtime);
        assert!(group.try_join_next().unwrap().unwrap_err().is_cancelled());
    });
}
