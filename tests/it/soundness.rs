//! Safe programs that lean on what the `unsafe` core assumes.

use std::cell::Cell;
use std::future::pending;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, RawWaker, RawWakerVTable, Wake, Waker};
use std::{fmt, mem};

use futures_lite::future::poll_once;
use onbeat::fiber::{self, WaitError};
use onbeat::task::{self, CancelToken, Group};
use onbeat::{Priority, Runtime, sync, time};

use crate::support::*;

/// A foreign waker, which calls one function when it is woken and another when it is dropped.
fn waker(on_wake: fn(), on_drop: fn()) -> Waker {
    struct Calls(fn(), fn());

    impl Wake for Calls {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }

    impl Drop for Calls {
        fn drop(&mut self) {
            self.1();
        }
    }

    Arc::new(Calls(on_wake, on_drop)).into()
}

/// Leaves `future` waiting, with the only reference to `waker`.
fn park(future: Pin<&mut impl Future>, waker: Waker) {
    assert!(future.poll(&mut Context::from_waker(&waker)).is_pending());
}

/// Wakers that panic as they are woken, and as they are dropped.
const FAULTY: [fn() -> Waker; 2] =
    [|| waker(|| panic!("wake"), || ()), || waker(|| (), || panic!("drop"))];

#[test]
fn a_runtime_can_move_while_its_fibers_are_suspended() {
    let (mut first, mut second) = (virtual_runtime(), virtual_runtime());
    let mut fiber = first.spawn_fiber(|| fiber::shield(|| fiber::wait(pending::<()>()))).unwrap();
    first.run_until_idle();

    mem::swap(&mut first, &mut second);
    drop(second);
    assert_eq!(fiber.try_join().unwrap().unwrap(), Err(WaitError::Cancelled));
}

#[test]
fn the_destructor_of_a_local_of_block_on_cannot_drive_the_runtime() {
    onbeat::task_local!(static LOCAL: Cell<Option<Box<dyn std::any::Any>>> = Cell::new(None));

    let (runtime, panics) = hooked_runtime();
    let runtime = leak(runtime);
    let drives = Box::new(on_drop(|| runtime.run_until_idle()));
    runtime.block_on(async { LOCAL.with(|local| local.set(Some(drives))) });
    assert_mentions(panics.take().concat(), "inside a running onbeat runtime");
    assert_eq!(runtime.block_on(runtime.spawn(async { 7 }).unwrap()).unwrap(), 7);
}

#[test]
fn entering_another_runtime_does_not_hide_a_nested_drive() {
    let (outer, inner) = (virtual_runtime(), virtual_runtime());
    let message =
        outer.block_on(async { panic_message(|| inner.enter(|| inner.block_on(async {}))) });
    assert_mentions(message, "inside a running onbeat runtime");
}

#[test]
fn a_join_waker_that_panics_does_not_hide_the_end_from_the_group() {
    for faulty in FAULTY {
        virtual_runtime().block_on(async {
            let (mut group, mut child) = (Group::new(), onbeat::spawn(async { 7 }).unwrap());
            park(Pin::new(&mut child), faulty());
            group.spawn_with(|| Ok(child)).unwrap();
            assert_eq!(group.join_next().await.unwrap().unwrap(), 7);
        });
    }
}

#[test]
fn a_waker_that_panics_costs_the_other_waiters_nothing() {
    for faulty in FAULTY {
        virtual_runtime().block_on(async {
            let (sender, receiver) = sync::channel::<()>(1);
            let (mut first, mut second) = (pin!(receiver.recv()), pin!(receiver.recv()));
            park(first.as_mut(), faulty());
            assert!(poll_once(&mut second).await.is_none());
            drop(sender);
            assert!(second.await.is_err() && first.await.is_err());

            let token = CancelToken::new();
            let mut cancelled = pin!(token.cancelled());
            park(cancelled.as_mut(), faulty());
            let child = token.child();
            token.cancel();
            assert!(child.is_cancelled());

            let mut sleep = pin!(time::sleep(MS));
            park(sleep.as_mut(), faulty());
            time::sleep(2 * MS).await;
            assert!(poll_once(sleep).await.is_some());
        });
    }
}

#[test]
fn a_wait_that_changes_task_hears_of_a_close_by_its_old_waker() {
    thread_local!(static SENDER: Cell<Option<sync::Sender<()>>> = const { Cell::new(None) });

    let (sender, receiver) = sync::channel(1);
    SENDER.set(Some(sender));
    let mut recv = pin!(receiver.recv());
    park(recv.as_mut(), waker(|| (), || drop(SENDER.take())));
    let received = virtual_runtime().block_on(async { time::timeout(HOUR, recv).await });
    assert!(received.unwrap().is_err());
}

#[test]
fn a_scope_ends_although_its_child_outlasts_a_task_that_outlasts_the_scope() {
    let runtime = virtual_runtime();
    let slot = shared(None);
    runtime.enter(|| {
        let (mut of_fiber, mut of_owner) = (Group::new(), Group::new());
        let scope = || _ = fiber::scope(|scope| _ = scope.spawn(hold(slot.take())));
        of_fiber.spawn_fiber(scope).unwrap();
        let owner = async {
            settle().await;
            drop(of_fiber);
        };
        of_owner.spawn(owner).unwrap();
        slot.set(Some(of_owner));
    });
    runtime.block_on(async { time::sleep(MS).await });
    assert_eq!(runtime.counts().live, 0);
}

#[test]
fn a_value_that_is_being_printed_cannot_lock_its_own_mutex() {
    struct Greedy(Weak<sync::Mutex<Self>>);

    impl fmt::Debug for Greedy {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            drop(self.0.upgrade().unwrap().try_lock_owned());
            Ok(())
        }
    }

    let lock = Rc::new_cyclic(|lock| sync::Mutex::new(Greedy(lock.clone())));
    assert_mentions(panic_message(|| drop(format!("{lock:?}"))), "borrowed");
    assert!(lock.try_lock().is_some());
}

#[test]
fn a_change_of_priority_can_wake_a_waker_that_drops_the_runtime() {
    thread_local!(static RUNTIME: Cell<Option<Runtime>> = const { Cell::new(None) });

    let (runtime, lock, semaphore) =
        (virtual_runtime(), leak(sync::Mutex::new(())), leak(sync::Semaphore::new(1)));
    let at = |priority| task::Builder::new().priority(priority);
    let holder = runtime.enter(|| {
        at(Priority::LOW).spawn(async { drop(lock.lock().await) }).unwrap();
        let holder = async {
            mem::forget(lock.lock().await);
            semaphore.consume(2).await;
        };
        at(Priority::HIGH).spawn(holder).unwrap().task()
    });
    runtime.run_until_idle();
    // This overtakes the holder, once that has only the priority that it inherits.
    let mut behind = pin!(semaphore.consume(1));
    park(behind.as_mut(), waker(|| drop(RUNTIME.take()), || ()));
    RUNTIME.set(Some(runtime));

    holder.set_priority(Priority::LOWEST).unwrap();
    assert!(RUNTIME.take().is_none() && !holder.is_alive());
    assert_eq!(virtual_runtime().counts().live, 0);
}

#[test]
#[allow(unsafe_code)]
fn a_waker_whose_clone_ends_the_wait_is_woken() {
    thread_local! {
        static SEMAPHORE: sync::Semaphore = sync::Semaphore::new(0);
        static IS_WOKEN: Cell<bool> = const { Cell::new(false) };
    }
    static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake, |_| ());
    fn clone(data: *const ()) -> RawWaker {
        SEMAPHORE.with(|semaphore| semaphore.signal(1));
        RawWaker::new(data, &VTABLE)
    }
    fn wake(_: *const ()) {
        IS_WOKEN.set(true);
    }

    SEMAPHORE.with(|semaphore| {
        let mut wait = pin!(semaphore.consume(1));
        park(wait.as_mut(), Waker::noop().clone());
        // SAFETY: the functions ignore the pointer, and can run on any thread.
        let waker = unsafe { Waker::new(std::ptr::null(), &VTABLE) };
        assert!(wait.poll(&mut Context::from_waker(&waker)).is_ready() || IS_WOKEN.get());
    });
}

/// Spawns a task, and polls its handle with a waker whose `clone` runs the task to its end and
/// whose destructor calls `on_drop`. Returns the handle, and whether the poll heard of that end.
#[allow(unsafe_code)]
fn join_with_a_waker_that_drives(
    runtime: &'static Runtime,
    on_drop: fn(),
) -> (task::JoinHandle<()>, bool) {
    type Hooks = (&'static Runtime, fn());
    thread_local! {
        static HOOKS: Cell<Option<Hooks>> = const { Cell::new(None) };
        static IS_WOKEN: Cell<bool> = const { Cell::new(false) };
    }
    static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake, release);
    fn clone(data: *const ()) -> RawWaker {
        HOOKS.get().inspect(|(runtime, _)| runtime.run_until_idle());
        RawWaker::new(data, &VTABLE)
    }
    fn wake(_: *const ()) {
        IS_WOKEN.set(true);
    }
    fn release(_: *const ()) {
        HOOKS.get().inspect(|(_, on_drop)| on_drop());
    }

    HOOKS.set(Some((runtime, on_drop)));
    let mut handle = runtime.spawn(async {}).unwrap();
    // SAFETY: the functions ignore the pointer, and can run on any thread.
    let waker = mem::ManuallyDrop::new(unsafe { Waker::new(std::ptr::null(), &VTABLE) });
    let polled = Pin::new(&mut handle).poll(&mut Context::from_waker(&waker));
    (handle, polled.is_ready() || IS_WOKEN.get())
}

#[test]
fn a_join_waker_whose_clone_ends_the_task_is_woken() {
    assert!(join_with_a_waker_that_drives(leak(virtual_runtime()), || ()).1);
}

#[test]
fn a_join_waker_whose_clone_ends_the_task_is_not_left_for_the_next_task() {
    thread_local!(static WAIT: Cell<Option<Pin<Box<dyn Future<Output = ()>>>>> = Cell::new(None));

    let (runtime, semaphore) = (leak(virtual_runtime()), leak(sync::Semaphore::new(0)));
    let (mut handle, _) = join_with_a_waker_that_drives(runtime, || drop(WAIT.take()));
    handle.try_join();

    // The only waiter. Its task gets a trailer when a second waiter arrives.
    let waits = async {
        let mut wait = Box::pin(async { _ = semaphore.consume(1).await });
        assert!(poll_once(&mut wait).await.is_none());
        WAIT.set(Some(wait));
        pending::<()>().await;
    };
    runtime.spawn(waits).unwrap();
    runtime.run_until_idle();

    // Leaked, so that a failure does not go on to follow a dangling link.
    let mut second = mem::ManuallyDrop::new(Box::pin(semaphore.consume(1)));
    park(second.as_mut(), Waker::noop().clone());
    assert!(WAIT.take().is_some(), "the waiter was freed while it was being queued");
}

/// Polls `future` once, with a waker whose first `clone` calls `on_clone`. Returns whether the
/// future is ready, or the waker has been woken.
#[allow(unsafe_code)]
fn hears_of(on_clone: impl FnOnce() + 'static, future: impl Future) -> bool {
    thread_local! {
        static ON_CLONE: Cell<Option<Box<dyn FnOnce()>>> = const { Cell::new(None) };
        static IS_WOKEN: Cell<bool> = const { Cell::new(false) };
    }
    static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake, |_| ());
    fn clone(data: *const ()) -> RawWaker {
        if let Some(on_clone) = ON_CLONE.take() {
            on_clone();
        }
        RawWaker::new(data, &VTABLE)
    }
    fn wake(_: *const ()) {
        IS_WOKEN.set(true);
    }

    ON_CLONE.set(Some(Box::new(on_clone)));
    IS_WOKEN.set(false);
    // SAFETY: the functions ignore the pointer, and can run on any thread.
    let waker = unsafe { Waker::new(std::ptr::null(), &VTABLE) };
    let mut future = pin!(future);
    let polled = future.as_mut().poll(&mut Context::from_waker(&waker));
    assert!(ON_CLONE.take().is_none(), "the waker was not cloned");
    polled.is_ready() || IS_WOKEN.get()
}

#[test]
fn a_waker_whose_clone_closes_the_channel_is_woken() {
    let (sender, receiver) = sync::channel::<()>(1);
    assert!(hears_of(|| drop(sender), receiver.recv()));
}

#[test]
fn a_waker_whose_clone_sends_the_oneshot_is_woken() {
    let (sender, receiver) = sync::oneshot::channel();
    assert!(hears_of(|| _ = sender.send(()), receiver));
}

#[test]
fn a_waker_whose_clone_ends_a_member_of_the_group_is_woken() {
    let (runtime, mut group) = (leak(virtual_runtime()), Group::new());
    runtime.enter(|| group.spawn(async {})).unwrap();
    assert!(hears_of(|| runtime.run_until_idle(), group.join_next()));
}
