//! The wait queue, against a list that is searched for its most urgent waiter.

use std::cmp::Reverse;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use fastrand::Rng;

use super::MUTEX;
use super::permits::Permits;
use super::queue::{RawSemaphore, Status, WaitQueue, Waiter};
use crate::sched::{
    Body, Options, Outcome, OwnedScheduler, Priority, SchedulerConfig, StoredWaker, Task, TaskRef,
    Time, Urgency,
};

struct NeverEnds;

impl Body for NeverEnds {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: Task<'_>) -> Poll<Outcome<()>> {
        Poll::Pending
    }
}

struct Modelled<'a> {
    waiter: Pin<Box<Waiter<'a>>>,
    task: TaskRef,
    urgency: Urgency,
}

fn urgency_of(task: TaskRef) -> Urgency {
    task.with(|task| task.urgency()).unwrap()
}

/// The list is in order of arrival, and a waiter that moves arrives anew.
fn first_of(model: &[Modelled<'_>]) -> Option<usize> {
    (0..model.len()).min_by_key(|&index| Reverse(model[index].urgency))
}

#[test]
fn waiters_leave_by_urgency_and_then_by_arrival() {
    let sched = OwnedScheduler::new(SchedulerConfig::default(), Waker::noop().clone());
    let spawn = || sched.spawn(&mut Options::default(), || NeverEnds).unwrap().task();
    let tasks = [(); 6].map(|()| spawn());
    let permits = Permits::new(0, 0, &MUTEX);
    let semaphore = RawSemaphore(Rc::new(WaitQueue::new(permits)));
    let queue = &semaphore.0;

    for seed in 0..100 {
        let (mut rng, mut model) = (Rng::with_seed(seed), Vec::<Modelled<'_>>::new());
        for amount in 1..300 {
            let task = tasks[rng.usize(..tasks.len())];
            match (rng.u8(..8), first_of(&model)) {
                (0..3, _) | (_, None) => {
                    let waiter = Box::pin(Waiter::new(&semaphore, amount));
                    let begun = task.with(|task| {
                        let waker = StoredWaker::new(Waker::noop());
                        if !waiter.as_ref().begin(Some(task), waker, rng.bool()) {
                            waiter.as_ref().enqueue(Some(task), false);
                        }
                    });
                    begun.unwrap();
                    model.push(Modelled { waiter, task, urgency: urgency_of(task) });
                }
                (3, _) => {
                    let cancelled = model.remove(rng.usize(..model.len()));
                    cancelled.waiter.replace_waker(None);
                }
                (4..6, Some(first)) => {
                    let is_granted = rng.bool();
                    let waker = queue.pop_lone(is_granted).or_else(|| queue.pop_first(is_granted));
                    assert!(waker.is_some(), "seed {seed}");
                    assert_eq!(model.remove(first).waiter.take_result(), Some(is_granted));
                }
                (change, _) => {
                    queue.enqueue_lone();
                    if change == 6 {
                        task.set_priority(Priority::from_bits(rng.u8(2..5))).unwrap();
                    } else {
                        let due = rng.bool().then(|| Time::LAST.earlier_by(rng.u32(..3) * SECOND));
                        let edit = |task: Task<'_>| {
                            task.edit_deadline(|job| job.set_absolute(due, Time::ZERO));
                        };
                        task.with(edit).unwrap();
                    }
                    let urgency = urgency_of(task);
                    let moves = |it: &mut Modelled<'_>| it.task == task && it.urgency != urgency;
                    let moved = Vec::from_iter(model.extract_if(.., moves));
                    model.extend(moved.into_iter().map(|it| Modelled { urgency, ..it }));
                }
            }

            let first = queue.lone().or(queue.first().map(|(request, _)| request));
            let expected = first_of(&model).map(|index| model[index].waiter.request());
            assert_eq!(first.map(|it| it.amount), expected.map(|it| it.amount), "seed {seed}");
            assert!(
                model.iter().all(|it| matches!(it.waiter.status(), Status::Lone | Status::Queued))
            );
            if queue.has_queued() {
                let others = model.iter().filter(|it| it.task != task).map(|it| it.urgency);
                assert_eq!(queue.top_urgency_except(task), others.max(), "seed {seed}");
            }
        }
        drop(model);
        assert!(queue.is_empty() && Rc::strong_count(queue) == 1);
    }

    sched.cancel_all();
    sched.take_remote_wakes();
    while let Some(top) = sched.top() {
        sched.run(sched.pop(top));
    }
    assert!(!sched.has_tasks());
}

const SECOND: Duration = Duration::from_secs(1);
