//! Events, and the counter.

use onbeat::Priority;
use onbeat::sync::{Counter, Event};

use crate::support::*;

#[test]
fn a_manual_event_wakes_every_waiter_even_if_it_is_reset_at_once() {
    on_virtual_clock(|form| async move {
        let event = leak(Event::manual());
        let waiters = [(); 3].map(|()| form.spawn(event.wait()));
        settle().await;
        event.set();
        event.reset();
        let late = form.spawn(event.wait());
        join_all(waiters).await;
        settle().await;
        assert!(!late.is_finished() && !event.try_wait());
        event.set();
        join(late).await;
        event.wait().await;
        assert!(event.try_wait() && event.is_set());
    });
}

#[test]
fn an_auto_reset_event_lets_the_most_urgent_waiter_through() {
    on_virtual_clock(|form| async move {
        let event = leak(Event::auto_reset());
        let low = form.spawn_with(at(Priority::LOW), event.wait());
        settle().await;
        let high = form.spawn_with(at(Priority::HIGH), event.wait());
        settle().await;
        event.set();
        settle().await;
        assert!(high.is_finished() && !low.is_finished() && !event.is_set());
    });
}

#[test]
fn an_auto_reset_event_remembers_one_set() {
    let event = Event::auto_reset();
    event.set();
    event.set();
    assert_eq!([event.try_wait(), event.try_wait()], [true, false]);
    event.set();
    event.reset();
    assert!(!event.try_wait());
}

#[test]
fn a_counter_reaches_zero_however_its_tasks_end() {
    on_virtual_clock(|form| async move {
        let work = Counter::default();
        let (returning, panicking) = (work.guard(), work.guard());
        form.spawn(async { drop(returning) });
        let panicked = form.spawn(async move { panic!("with {panicking:?}") });
        let cancelled = form.spawn(hold(work.guard()));
        settle().await;
        assert_eq!(work.value(), 1);
        cancelled.cancel();
        work.wait_zero().await;
        assert!(work.value() == 0 && panicked.await.is_err());
    });
}

#[test]
fn every_waiter_of_a_counter_goes_on_even_if_it_rises_again() {
    on_virtual_clock(|form| async move {
        let work = leak(Counter::new(2));
        let waiters = [(); 2].map(|()| form.spawn(work.wait_zero()));
        work.sub(1);
        settle().await;
        assert!(!waiters[0].is_finished());
        work.sub(1);
        work.add(1);
        join_all(waiters).await;
    });
}

#[test]
fn a_counter_that_leaves_its_range_says_so() {
    assert_mentions(panic_message(|| Counter::new(1).sub(2)), "below zero");
    assert_mentions(panic_message(|| Counter::new(1).add(usize::MAX)), "overflowed");
}
