//! The bounded queue behind a handle: when it is full, who goes first, and how waits end.

use std::future::pending;
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::mpsc;
use std::thread;

use futures_lite::future::{block_on, poll_once};
use onbeat::runtime::{Refused, Spawner};
use onbeat::step::Step;
use onbeat::task::SpawnError;
use onbeat::{Priority, fiber};

use crate::support::*;

#[test]
fn a_full_queue_gives_the_work_back_and_still_takes_wakes_cancels_and_urgent_work() {
    each_destination(
        |settings| settings.command_capacity(3),
        |there| {
            let sleeper =
                there.spawn_step(|cx| Ok(if cx.was_woken() { Step::Done } else { Step::Wait }));
            let (sleeper, endless) = (sleeper.unwrap(), there.spawn(pending::<()>()).unwrap());
            let busy = occupy(there);
            let queued = [1, 2, 3].map(|number| there.call(move || number).unwrap());
            let Err(Refused::Full(work)) = there.call(|| 4) else { panic!("it was taken") };
            let error = io::Error::from(there.post(|| ()).unwrap_err());
            assert_eq!(error.kind(), ErrorKind::WouldBlock);
            let urgent = there.with_priority(Priority::HIGH).call(|| 5).unwrap();
            sleeper.wake().unwrap();
            endless.cancel();
            drop(busy);
            assert_eq!(queued.map(|task| task.join().unwrap()), [1, 2, 3]);
            assert_eq!(there.call(work).unwrap().join().unwrap() + urgent.join().unwrap(), 9);
            assert!(sleeper.join().unwrap().is_ok() && endless.join().unwrap_err().is_cancelled());
        },
    );
}

#[test]
fn a_wait_for_room_in_a_full_queue_is_cancelled_and_its_work_never_runs() {
    each_destination(
        |settings| settings.command_capacity(1),
        |there| {
            each_form(|form| {
                let (runtime, busy, (tell, told)) =
                    (real_runtime(), occupy(there), mpsc::channel());
                let queued = there.call(|| ()).unwrap();
                let [cancelled, patient] = ["cancelled", "patient"].map(|name| {
                    let (there, tell) = (there.clone(), tell.clone());
                    let work = move || tell.send(name).unwrap();
                    form.spawn_on(&runtime, async move {
                        there.when_room(work, Spawner::post).await.unwrap();
                    })
                });
                runtime.run_until_idle();
                cancelled.cancel();
                runtime.block_on(join_cancelled(cancelled));
                drop((busy, tell));
                runtime.block_on(join(patient));
                queued.join().unwrap();
                assert_eq!(Vec::from_iter(told), ["patient"]);
            });
        },
    );
}

#[test]
fn urgent_commands_pass_bulk_ones_and_equals_keep_their_order() {
    each_destination(
        |settings| settings.starvation_share(0),
        |there| {
            let (busy, (tell, told)) = (occupy(there), mpsc::channel());
            let mut sent: Vec<_> = (0..600).map(|index| (level(index as u8 % 3), index)).collect();
            for &(priority, index) in &sent {
                let tell = tell.clone();
                let work = move || tell.send((priority, index)).unwrap();
                there.with_priority(priority).post(work).unwrap();
            }
            drop((busy, tell));
            sent.sort_by_key(|&(priority, _)| std::cmp::Reverse(priority));
            assert_eq!(told.iter().collect::<Vec<_>>(), sent);
        },
    );
}

#[test]
fn commands_of_any_priority_run_beside_a_fiber_that_never_waits() {
    each_destination(
        |settings| settings,
        |there| {
            let endless = there.spawn_fiber(|| while fiber::checkpoint().is_ok() {}).unwrap();
            for priority in [Priority::HIGH, Priority::NORMAL, Priority::LOW] {
                assert_eq!(there.with_priority(priority).call(|| 1).unwrap().join().unwrap(), 1);
            }
            endless.cancel();
        },
    );
}

#[test]
fn threads_and_tasks_that_wait_for_room_all_get_through_in_their_own_order() {
    each_destination(
        |settings| settings.command_capacity(2),
        |there| {
            let (tell, told) = mpsc::channel();
            thread::scope(|scope| {
                for sender in 0..5 {
                    let (there, tell) = (there.clone(), tell.clone());
                    let jobs = (0..300).map(move |number| {
                        let tell = tell.clone();
                        move || tell.send((sender, number)).unwrap()
                    });
                    scope.spawn(move || match Form::ALL.get(sender) {
                        None => jobs
                            .for_each(|job| there.when_room_blocking(job, Spawner::post).unwrap()),
                        Some(&form) => run_as(form, &real_runtime(), async move {
                            for job in jobs {
                                there.when_room(job, Spawner::post).await.unwrap();
                            }
                        }),
                    });
                }
            });
            drop(tell);
            let mut next = [0; 5];
            for (sender, number) in told {
                assert_eq!(std::mem::replace(&mut next[sender], number + 1), number);
            }
            assert_eq!(next, [300; 5]);
        },
    );
}

#[test]
fn a_waiter_for_room_that_is_not_polled_again_holds_up_nobody() {
    each_destination(
        |settings| settings.command_capacity(2),
        |there| {
            let busy = occupy(there);
            (0..2).for_each(|_| there.post(|| ()).unwrap());
            let mut neglected = pin!(there.when_room(|| (), Spawner::post));
            assert!(block_on(poll_once(&mut neglected)).is_none());
            let mut second = pin!(there.when_room(|| 2, Spawner::call));
            let mut busy = Some(busy);
            let sent =
                block_on(std::future::poll_fn(|cx| (second.as_mut().poll(cx), busy.take()).0));
            assert_eq!(sent.unwrap().join().unwrap(), 2);
        },
    );
}

#[test]
fn a_wait_for_room_ends_with_the_runtime() {
    let runtime = settings().command_capacity(1).build().unwrap();
    let handle = runtime.handle();
    handle.post(|| ()).unwrap();
    thread::scope(|scope| {
        let waiters =
            [(); 3].map(|()| scope.spawn(|| handle.when_room_blocking(|| (), Spawner::post)));
        thread::sleep(5 * MS);
        drop(runtime);
        for waiter in waiters {
            assert!(matches!(waiter.join().unwrap(), Err(Refused::Closed(_))));
        }
    });
}

#[test]
fn work_waits_for_a_fixed_capacity_unless_it_could_never_fit() {
    each_destination(
        |settings| settings.capacity(room_for(1).commands(4)),
        |there| {
            let first = there.spawn(pending::<()>()).unwrap();
            let second = there.spawn_fiber(|| 2).unwrap();
            let too_large = there.spawn(hold([0_u8; 4096])).unwrap();
            thread::sleep(5 * MS);
            assert!(!second.is_finished());
            first.cancel();
            assert_eq!(second.join().unwrap(), 2);
            let error = too_large.join().unwrap_err();
            assert!(matches!(error.spawn_error(), Some(SpawnError::Exhausted(_))), "{error}");
        },
    );
}

#[test]
fn a_cancel_does_not_wait_for_room_in_a_fixed_capacity() {
    each_destination(
        |settings| settings.capacity(room_for(1)),
        |there| {
            let first = there.spawn(pending::<()>()).unwrap();
            let second = there.call(|| 2).unwrap();
            let (tell, ran) = mpsc::channel();
            let third = there.call(move || tell.send(())).unwrap();
            third.cancel();
            assert!(third.join().unwrap_err().is_cancelled());
            first.cancel();
            assert_eq!(second.join().unwrap(), 2);
            assert_eq!(ran.recv(), Err(mpsc::RecvError));
        },
    );
}

#[test]
fn a_queue_with_no_room_is_refused_by_name() {
    assert_mentions(settings().command_capacity(0).build().unwrap_err(), "command_capacity");
    assert_mentions(settings().capacity(room_for(1).commands(0)).build().unwrap_err(), "command");
}
