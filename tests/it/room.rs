//! Producers that wait for a fixed capacity to have room.

use onbeat::runtime::Capacity;
use onbeat::step::Step;
use onbeat::task::{Builder, SpawnError};
use onbeat::{Priority, Runtime, fiber, time};

use crate::support::*;

const STACK: usize = 256 * 1024;

/// Room for `producers` in small places, and for `large` tasks that carry a [`Load`].
fn runtime(producers: usize, large: usize) -> Runtime {
    let tasks = Capacity::new().tasks(producers, 512).tasks(large, 4096);
    fixed_runtime(tasks.stacks(producers, STACK))
}

type Load = [u8; 1000];
const LOAD: Load = [0; 1000];

/// Waits for room for a large task that logs `id`, and lasts a millisecond.
async fn produce(log: Log<u8>, id: u8) -> onbeat::task::JoinHandle<Load> {
    let load = LOAD;
    let work = async move {
        log.push(id);
        time::sleep(MS).await;
        load
    };
    Builder::new().spawn_when_room(work).await.unwrap()
}

#[test]
fn a_producer_of_any_form_waits_for_places_and_stacks() {
    each_form(|form| {
        let runtime = fixed_runtime(Capacity::new().tasks(4, 512).stacks(2, STACK));
        let done = shared(0);
        let finish = move || done.set(done.get() + 1);
        run_as(form, &runtime, async move {
            for _ in 0..20 {
                let future = async move {
                    time::sleep(MS).await;
                    finish()
                };
                let fiber = move || fiber::wait(time::sleep(2 * MS)).map(|()| finish());
                Builder::new().spawn_when_room(future).await.unwrap();
                Builder::new().spawn_fiber_when_room(fiber).await.unwrap();
                Builder::new().spawn_fiber_when_room(fiber).await.unwrap();
                Builder::new()
                    .spawn_step_when_room(move |_| {
                        finish();
                        Ok(Step::Done)
                    })
                    .await
                    .unwrap();
            }
        });
        runtime.run();
        assert_eq!(done.get(), 80);
    });
}

#[test]
fn the_most_urgent_producer_gets_the_room_first() {
    each_form(|form| {
        let (runtime, log) = (runtime(4, 1), Log::new());
        runtime.block_on(async {
            produce(log, 0).await;
            for (id, priority) in [(4, 1), (2, 3), (3, 3), (1, 5)] {
                form.spawn_with(at(level(priority)), async move { drop(produce(log, id).await) });
                settle().await;
            }
        });
        runtime.run();
        assert_eq!(log.take(), [0, 1, 2, 3, 4]);
    });
}

#[test]
fn a_producer_that_frees_a_place_cannot_take_it_back_from_one_that_waits() {
    for priority in [Priority::NORMAL, Priority::HIGH] {
        each_form(|form| {
            let (runtime, log) = (runtime(1, 1), Log::new());
            runtime.block_on(async {
                let first = produce(log, 0).await;
                form.spawn_with(at(priority), async move { drop(produce(log, 1).await) });
                first.await.unwrap();
                produce(log, 2).await.await.unwrap();
            });
            assert_eq!(log.take(), [0, 1, 2]);
        });
    }
}

#[test]
fn room_that_a_cancelled_producer_was_offered_goes_to_the_next() {
    for form in [Form::Async, Form::Step] {
        let (runtime, log) = (runtime(2, 1), Log::new());
        runtime.block_on(async {
            let occupant = produce(log, 0).await;
            let [first, second] =
                [1, 2].map(|id| form.spawn(async move { drop(produce(log, id).await) }));
            occupant.await.unwrap();
            first.cancel();
            join(second).await;
        });
        runtime.run();
        assert_eq!(log.take(), [0, 2]);
    }
}

#[test]
fn a_producer_that_needs_a_large_place_does_not_hold_back_a_small_one() {
    let (runtime, log) = (runtime(2, 1), Log::new());
    runtime.block_on(async {
        let _occupant = produce(log, 0).await;
        let large = Form::Async.spawn(async move { drop(produce(log, 1).await) });
        onbeat::spawn(time::sleep(MS)).unwrap();
        settle().await;
        let small = Builder::new().spawn_when_room(async { 7 }).await.unwrap();
        assert_eq!((small.await.unwrap(), large.is_finished()), (7, false));
    });
}

#[test]
fn producers_of_different_sizes_get_a_place_that_suits_them_all_in_turn() {
    let (runtime, log) = (runtime(4, 1), Log::new());
    runtime.block_on(async {
        produce(log, 0).await;
        for id in 1..=4 {
            // They stay, so the small places stay taken.
            Form::Async.spawn(async move {
                if id % 2 == 0 {
                    produce(log, id).await;
                } else {
                    Builder::new().spawn_when_room(async move { log.push(id) }).await.unwrap();
                }
                time::sleep(100 * MS).await;
            });
        }
    });
    runtime.run();
    assert_eq!(log.take(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_producer_whose_task_can_never_fit_fails_at_once() {
    fixed_runtime(Capacity::new().tasks(1, 512)).block_on(async {
        let _occupant = onbeat::spawn(hold(())).unwrap();
        let refusals = [
            Builder::new().spawn_when_room(hold(LOAD)).await.unwrap_err(),
            Builder::new().spawn_fiber_when_room(|| ()).await.unwrap_err(),
        ];
        assert!(
            refusals.iter().all(|it| matches!(it, SpawnError::Exhausted(it) if it.is_too_large()))
        );
    });
}
