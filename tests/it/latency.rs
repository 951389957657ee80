//! An urgent task waits for one poll, or one checkpoint, and never for a round.

use std::rc::Rc;
use std::thread;

use futures_lite::future::poll_once;
use onbeat::{Priority, task, time};

use crate::support::*;

/// Runs `event` amid busy tasks, and counts their polls or checkpoints from there to `urgent`'s end.
async fn delay_of(
    form: Form,
    (options, urgent): (task::Builder, impl Future<Output = ()> + 'static),
    point: YieldPoint,
    event: impl FnOnce(task::TaskRef) + 'static,
) -> usize {
    let (polls, delay, event) = (shared(0), shared(None), shared(Some(event)));
    let urgent = form.spawn_with(options, async move {
        urgent.await;
        delay.set(Some(polls.get()));
    });
    let target = urgent.task();
    settle().await;
    for index in 0..64 {
        Form::nth(index).spawn(async move {
            while delay.get().is_none() {
                if polls.replace(polls.get() + 1) == 1000
                    && let Some(event) = event.take()
                {
                    event(target);
                    polls.set(0);
                }
                match point {
                    YieldPoint::Yield => task::yield_now().await,
                    YieldPoint::Checkpoint => task::checkpoint().await,
                }
            }
        });
    }
    join(urgent).await;
    delay.get().unwrap()
}

#[derive(Clone, Copy, Debug)]
enum YieldPoint {
    Yield,
    Checkpoint,
}

/// Runs `test` for each form, each way to outrank the load, and each way that the load yields.
fn assert_no_delay<F: Future<Output = usize> + 'static>(
    test: fn(Form, task::Builder, YieldPoint) -> F,
) {
    for options in [at(Priority::HIGH), task::Builder::new().deadline(MS)] {
        for point in [YieldPoint::Yield, YieldPoint::Checkpoint] {
            on_virtual_clock(|form| {
                let (delay, options) = (test(form, options.clone(), point), options.clone());
                async move { assert_eq!(delay.await, 0, "{point:?}, {options:?}") }
            });
        }
    }
}

#[test]
fn a_due_timer_runs_next() {
    assert_no_delay(|form, options, point| {
        let urgent = (options, async { time::sleep(MS).await });
        delay_of(form, urgent, point, |_| time::advance(MS))
    });
}

#[test]
fn a_wake_from_another_thread_runs_next() {
    assert_no_delay(|form, options, point| {
        let mut has_waited = false;
        let woken = std::future::poll_fn(move |_| match std::mem::replace(&mut has_waited, true) {
            true => std::task::Poll::Ready(()),
            false => std::task::Poll::Pending,
        });
        let wake =
            |task: task::TaskRef| thread::spawn(move || task.wake()).join().unwrap().unwrap();
        delay_of(form, (options, woken), point, wake)
    });
}

/// The delay of an urgent read whose byte arrives right after `flood` has run.
async fn delay_of_read(
    (form, options, point): (Form, task::Builder, YieldPoint),
    flood: impl FnOnce() + 'static,
) -> usize {
    let (stream, peer) = with_std_peer();
    let stream = Rc::new(stream);
    let reader = Rc::clone(&stream);
    let urgent = (options, async move { assert_eq!(read_byte(&reader).await, 7) });
    let event = move |_| {
        flood();
        deliver(&peer, &stream, &[7]);
    };
    delay_of(form, urgent, point, event).await
}

#[test]
fn a_readable_socket_runs_next() {
    assert_no_delay(|form, options, point| delay_of_read((form, options, point), || ()));
}

#[cfg(unix)]
#[test]
fn a_readable_socket_runs_next_behind_thousands_of_others() {
    use std::io::Write;

    in_child(|| {
        limit_descriptors(4096);
        let crowd: &[(onbeat::net::TcpStream, _)] =
            (0..2000).map(|_| with_std_peer()).collect::<Vec<_>>().leak();
        // Or repeated runs would use up the ports, with connections that linger in `TIME_WAIT`.
        crowd.iter().for_each(|(stream, _)| stream.set_reset_on_close(true).unwrap());
        for point in [YieldPoint::Yield, YieldPoint::Checkpoint] {
            on_virtual_clock(|form| async move {
                let readers: Vec<_> = crowd
                    .iter()
                    .map(|(stream, _)| Form::Async.spawn(async { _ = read_byte(stream).await }))
                    .collect();
                let flood = || crowd.iter().for_each(|pair| (&pair.1).write_all(b"x").unwrap());
                assert_eq!(delay_of_read((form, at(Priority::HIGH), point), flood).await, 0);
                join_all(readers).await;
            });
        }
    });
}

/// The delay of a timer that is due just after thousands of the load's. `promote` is applied to
/// its task while it sleeps.
fn assert_no_delay_behind_timers(options: task::Builder, promote: fn(task::TaskRef)) {
    on_virtual_clock(|form| {
        let urgent = (options.clone(), async { time::sleep(2 * MS).await });
        async move {
            let mut crowd: Vec<_> = (0..5000).map(|_| Box::pin(time::sleep(MS))).collect();
            for sleep in &mut crowd {
                assert!(poll_once(sleep).await.is_none());
            }
            let event = move |task| {
                promote(task);
                time::advance(2 * MS);
            };
            assert_eq!(delay_of(form, urgent, YieldPoint::Yield, event).await, 0);
        }
    });
}

#[test]
fn a_higher_timer_runs_next_behind_thousands_of_others() {
    assert_no_delay_behind_timers(at(Priority::HIGH), |_| ());
}

#[test]
fn a_timer_with_a_deadline_runs_next_behind_thousands_of_its_level() {
    assert_no_delay_behind_timers(task::Builder::new().deadline(MS), |_| ());
}

#[test]
fn a_timer_promoted_in_its_sleep_runs_next_behind_thousands_of_others() {
    let promote = |task: task::TaskRef| task.set_priority(Priority::HIGH).unwrap();
    assert_no_delay_behind_timers(task::Builder::new(), promote);
}

#[test]
fn on_the_real_clock_at_most_one_poll_begins_after_an_urgent_timer_is_due() {
    each_form(|form| {
        let runtime = settings().starvation_share(0).build().unwrap();
        let (due, late_polls) = (shared(time::now() + HOUR), shared(0));
        for index in 0..64 {
            Form::nth(index).spawn_on(&runtime, async move {
                loop {
                    late_polls.set(late_polls.get() + usize::from(time::now() >= due.get()));
                    task::yield_now().await;
                }
            });
        }
        run_as(form, &runtime, async move {
            task::current().unwrap().set_priority(Priority::HIGH).unwrap();
            for _ in 0..50 {
                due.set(time::now() + 200 * US);
                time::sleep_until(due.get()).await;
                assert!(late_polls.take() <= 1);
            }
        });
    });
}
