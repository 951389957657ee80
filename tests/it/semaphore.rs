//! The counting semaphore.

use onbeat::Priority;
use onbeat::sync::Semaphore;

use crate::support::*;

#[test]
fn permits_limit_how_many_run_at_once() {
    on_virtual_clock(|form| async move {
        let (slots, running, peak) = (leak(Semaphore::new(3)), shared(0), shared(0));
        let work = move || async move {
            let _permit = slots.acquire().await;
            running.set(running.get() + 1);
            peak.set(peak.get().max(running.get()));
            settle().await;
            running.set(running.get() - 1);
        };
        join_all(Vec::from_iter((0..10).map(|_| form.spawn(work())))).await;
        assert_eq!((peak.get(), slots.value()), (3, 3));
    });
}

#[test]
fn a_consumer_waits_until_all_its_units_are_signalled() {
    on_virtual_clock(|form| async move {
        let items = leak(Semaphore::new(0));
        let consumer = form.spawn(items.consume(5));
        items.signal(4);
        settle().await;
        assert_eq!((consumer.is_finished(), items.value()), (false, 4));
        items.signal(3);
        assert_eq!(items.value(), 2);
        join(consumer).await;
        assert_eq!(items.value(), 2);
    });
}

#[test]
fn a_large_request_holds_back_its_equals_but_not_its_betters() {
    on_virtual_clock(|form| async move {
        let semaphore = leak(Semaphore::new(2));
        let large = form.spawn(semaphore.consume(3));
        let small = form.spawn(semaphore.consume(1));
        settle().await;
        assert!(!small.is_finished() && !semaphore.try_consume(1));
        join(form.spawn_with(at(Priority::HIGH), semaphore.consume(1))).await;
        large.cancel();
        join(small).await;
        assert_eq!(semaphore.value(), 0);
    });
}

#[test]
fn try_forms_take_all_or_nothing_and_a_forgotten_permit_uses_its_units_up() {
    let semaphore = Semaphore::new(4);
    assert!(
        semaphore.try_acquire_many(5).is_none() && semaphore.try_acquire_many_owned(5).is_none()
    );
    let permits = (semaphore.try_acquire().unwrap(), semaphore.try_acquire_owned().unwrap());
    let pair = semaphore.try_acquire_many(2).unwrap();
    assert_eq!((pair.count(), semaphore.value(), semaphore.try_consume(1)), (2, 0, false));
    pair.forget();
    drop(permits);
    assert_eq!(semaphore.value(), 2);
}

#[test]
fn an_owned_permit_moves_to_another_task_and_outlives_the_semaphore() {
    on_virtual_clock(|form| async move {
        let semaphore = Semaphore::new(2);
        let holder = form.spawn(hold(semaphore.acquire_many_owned(2).await));
        let next = semaphore.acquire_owned();
        drop(semaphore);
        holder.cancel();
        assert_eq!(next.await.count(), 1);
    });
}

#[test]
fn zero_units_need_no_wait_even_behind_a_waiter() {
    on_virtual_clock(|form| async move {
        let semaphore = leak(Semaphore::new(0));
        let waiter = form.spawn(semaphore.consume(usize::MAX));
        settle().await;
        assert_eq!(semaphore.acquire_many(0).await.count(), 0);
        semaphore.signal(usize::MAX);
        join(waiter).await;
    });
}

#[test]
fn an_overflow_is_named() {
    assert_mentions(panic_message(|| Semaphore::new(usize::MAX).signal(1)), "overflowed");
}
