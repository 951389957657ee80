//! The mutex as a lock. Its priority inheritance has a module of its own.

use std::rc::Rc;

use onbeat::sync::Mutex;
use onbeat::{Priority, task};

use crate::support::*;

#[test]
fn it_excludes_across_waits() {
    on_virtual_clock(|_| async {
        let total = leak(Mutex::new(0));
        let add = || async {
            for _ in 0..200 {
                let mut total = total.lock().await;
                let before = *total;
                task::yield_now().await;
                *total = before + 1;
            }
        };
        join_all(Form::ALL.map(|form| form.spawn(add()))).await;
        assert_eq!(*total.lock().await, 600);
    });
}

#[test]
fn a_holder_that_panics_or_is_cancelled_unlocks_without_poison() {
    on_virtual_clock(|form| async move {
        let lock = leak(Mutex::new(7));
        let panicked = form.spawn(async { panic!("with {:?}", lock.lock().await) });
        let cancelled = form.spawn(async { hold(lock.lock().await).await });
        settle().await;
        assert!(lock.try_lock().is_none() && panicked.await.is_err());
        cancelled.cancel();
        assert_eq!(*lock.lock().await, 7);
    });
}

#[test]
fn an_unlock_goes_to_the_waiter_and_cannot_be_overtaken() {
    on_virtual_clock(|form| async move {
        let lock = leak(Mutex::new(Vec::new()));
        let guard = lock.lock().await;
        form.spawn(async { lock.lock().await.push("waiter") });
        settle().await;
        drop(guard);
        assert!(lock.try_lock().is_none());
        assert_eq!(*lock.lock().await, ["waiter"]);
    });
}

#[test]
fn a_forgotten_guard_keeps_the_lock_but_not_the_value_from_its_owner() {
    let mut lock = Mutex::new(1);
    std::mem::forget(lock.try_lock());
    assert!(lock.try_lock().is_none());
    *lock.get_mut() += 1;
    assert_eq!(lock.into_inner(), 2);
}

#[test]
fn two_runtimes_of_one_thread_can_share_it_and_either_may_go_first() {
    each_form(|form| {
        let (first, second, lock) = (real_runtime(), real_runtime(), leak(Mutex::new(())));
        form.spawn_on(&first, async { hold(lock.lock().await).await });
        first.run_until_idle();
        let waiter = form.spawn_on(&second, async { drop(lock.lock().await) });
        second.run_until_idle();
        assert!(!waiter.is_finished());
        drop(first);
        second.block_on(join(waiter));
    });
}

#[test]
fn an_owned_guard_moves_into_another_task_and_excludes_both_kinds() {
    on_virtual_clock(|form| async move {
        let lock: Rc<Mutex<[u8]>> = Rc::new(Mutex::new([1, 2]));
        let mut guard = Rc::clone(&lock).lock_owned().await;
        assert!(lock.try_lock().is_none() && Rc::clone(&lock).try_lock_owned().is_none());
        assert_eq!(format!("{lock:?} {guard:?}"), "Mutex { value: None } [1, 2]");
        form.spawn(async move { guard.reverse() });
        assert_eq!(*lock.lock().await, [2, 1]);
        assert_eq!(*lock.try_lock_owned().unwrap(), [2, 1]);
    });
}

#[test]
fn an_owned_wait_lends_its_urgency_and_can_be_cancelled() {
    on_virtual_clock(|_| async move {
        let (lock, me) = (Rc::new(Mutex::new(())), task::current().unwrap());
        let (own, guard) = (me.priority().unwrap(), Rc::clone(&lock).lock_owned().await);
        let urgent = task::Builder::new().priority(Priority::HIGH);
        let waiter = urgent.spawn(Rc::clone(&lock).lock_owned()).unwrap();
        task::yield_now().await;
        assert_eq!(me.priority().unwrap(), Priority::HIGH);
        waiter.cancel();
        drop(guard);
        assert!(waiter.await.unwrap_err().is_cancelled());
        assert_eq!((me.priority().unwrap(), Rc::strong_count(&lock)), (own, 1));
        assert!(lock.try_lock().is_some());
    });
}
