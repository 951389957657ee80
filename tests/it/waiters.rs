//! What holds for the waiters of every primitive: their order, and what cancelling them does.

use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::poll_once;
use onbeat::sync::{Counter, Event, Mutex, Semaphore, channel, oneshot, watch};
use onbeat::task::{self, Builder, CancelToken, Group};
use onbeat::{Priority, time};

use crate::support::*;

type Wait = Pin<Box<dyn Future<Output = ()>>>;

/// A primitive, as a gate that is shut: each `open` lets one `pass` through.
#[derive(Clone)]
struct Gate {
    pass: Rc<dyn Fn() -> Wait>,
    open: Rc<dyn Fn()>,
}

fn gate<F: Future + 'static>(pass: impl Fn() -> F + 'static, open: impl Fn() + 'static) -> Gate {
    let boxed = move || -> Wait {
        let passing = pass();
        Box::pin(async { drop(passing.await) })
    };
    Gate { pass: Rc::new(boxed), open: Rc::new(open) }
}

fn gates() -> [(&'static str, Gate); 5] {
    let (semaphore, event) = (leak(Semaphore::new(0)), leak(Event::auto_reset()));
    let (empty, full, lock) = (leak(channel(8)), leak(channel(1)), leak(Mutex::new(())));
    full.0.try_send(()).unwrap();
    let guard = shared(lock.try_lock());
    [
        ("permit", gate(|| semaphore.consume(1), || semaphore.signal(1))),
        ("event", gate(|| event.wait(), || event.set())),
        ("message", gate(|| empty.1.recv(), || empty.0.try_send(()).unwrap())),
        ("place", gate(|| full.0.send(()), || full.1.try_recv().unwrap())),
        ("lock", gate(|| async { guard.set(Some(lock.lock().await)) }, || drop(guard.take()))),
    ]
}

/// Runs `test` for each form and gate, as the future of `block_on`.
fn each_gate(test: impl AsyncFn(Form, Gate)) {
    each_form(|form| {
        for (name, gate) in gates() {
            println!("waiting for a {name}");
            virtual_runtime().block_on(test(form, gate));
        }
    });
}

impl Gate {
    /// Queues a task, which logs `id` once it has passed.
    async fn queue(&self, form: Form, options: Builder, log: Log<u8>, id: u8) -> Handle {
        let passing = (self.pass)();
        let handle = form.spawn_with(options, async move {
            passing.await;
            log.push(id);
        });
        settle().await;
        handle
    }

    async fn let_through(&self, count: usize) {
        for _ in 0..count {
            (self.open)();
            settle().await;
        }
    }
}

#[test]
fn waiters_are_served_by_priority_then_deadline_then_arrival() {
    each_gate(async |form, gate| {
        let (log, by) = (Log::new(), |after| Builder::new().deadline_at(time::now() + after));
        let arrivals = [
            (6, at(Priority::LOW).deadline(US)),
            (4, Builder::new()),
            (2, by(2 * HOUR)),
            (5, Builder::new()),
            (3, Builder::new().deadline(Duration::MAX)),
            (1, by(HOUR)),
            (0, at(Priority::HIGH)),
        ];
        for (id, options) in arrivals {
            gate.queue(form, options, log, id).await;
        }
        gate.let_through(7).await;
        assert_eq!(log.take(), [0, 1, 2, 3, 4, 5, 6]);
    });
}

#[test]
fn a_waiter_moves_in_line_when_its_priority_changes_or_is_lent() {
    each_gate(async |form, gate| {
        let (log, lock, passing) = (Log::new(), leak(Mutex::new(())), (gate.pass)());
        let lowered = gate.queue(form, Builder::new(), log, 3).await;
        gate.queue(form, Builder::new(), log, 2).await;
        let raised = gate.queue(form, Builder::new(), log, 1).await;
        form.spawn_with(at(Priority::LOW), async move {
            let _guard = lock.lock().await;
            passing.await;
            log.push(0);
        });
        settle().await;
        lowered.task().set_priority(Priority::LOW).unwrap();
        raised.task().set_priority(Priority::HIGH).unwrap();
        form.spawn_with(at(Priority::HIGHEST), async { drop(lock.lock().await) });
        settle().await;
        gate.let_through(4).await;
        assert_eq!(log.take(), [0, 1, 2, 3]);
    });
}

#[test]
fn what_a_waiter_was_handed_goes_on_if_it_is_cancelled_before_it_runs() {
    each_gate(async |form, gate| {
        let log = Log::new();
        let first = gate.queue(form, Builder::new(), log, 1).await;
        gate.queue(form, Builder::new(), log, 2).await;
        (gate.open)();
        first.cancel();
        settle().await;
        // A fiber runs to leave, and completion beats cancellation.
        assert_eq!(log.take(), [if form == Form::Fiber { 1 } else { 2 }]);
    });
}

#[test]
fn what_a_future_was_handed_stays_with_it_until_it_is_dropped() {
    each_gate(async |form, gate| {
        let (log, mut neglected) = (Log::new(), (gate.pass)());
        assert!(poll_once(&mut neglected).await.is_none());
        gate.queue(form, Builder::new(), log, 1).await;
        gate.let_through(1).await;
        assert!(log.take().is_empty());
        drop(neglected);
        settle().await;
        assert_eq!(log.take(), [1]);
    });
}

#[test]
fn of_a_timeout_a_notification_and_a_cancel_at_one_instant_exactly_one_wins() {
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    for order in orders {
        each_gate(async |form, gate| {
            let (log, passing) = (Log::new(), (gate.pass)());
            let racer = form.spawn(async move {
                if time::timeout(MS, passing).await.is_ok() {
                    log.push(1);
                }
            });
            settle().await;
            gate.queue(form, Builder::new(), log, 2).await;
            for event in order {
                match event {
                    0 => time::advance(MS),
                    1 => (gate.open)(),
                    _ => racer.cancel(),
                }
            }
            time::sleep(HOUR).await;
            assert!(racer.is_finished());
            assert_eq!(log.take().len(), 1, "in the order {order:?}");
        });
    }
}

#[test]
fn timeouts_of_zero_and_of_for_ever_lose_nothing() {
    each_gate(async |form, Gate { pass, open }| {
        join(form.spawn(async move {
            assert!(time::timeout(Duration::ZERO, pass()).await.is_err());
            open();
            assert!(time::timeout(Duration::ZERO, pass()).await.is_ok());
            form.spawn(async move { open() });
            assert!(time::timeout(Duration::MAX, pass()).await.is_ok());
        }))
        .await;
    });
}

#[test]
fn a_queued_future_can_move_to_another_task_after_the_first_has_ended() {
    each_gate(async |form, gate| {
        let (mut passing, handed) = ((gate.pass)(), shared(None));
        join(form.spawn(async move {
            assert!(poll_once(&mut passing).await.is_none());
            handed.set(Some(passing));
        }))
        .await;
        let heir = form.spawn(handed.take().unwrap());
        settle().await;
        gate.let_through(1).await;
        assert!(heir.is_finished());
    });
}

#[test]
fn a_forgotten_wait_only_holds_its_place() {
    each_gate(async |form, gate| {
        let (mut passing, log) = ((gate.pass)(), Log::new());
        join(form.spawn_with(at(Priority::LOW), async move {
            assert!(poll_once(&mut passing).await.is_none());
            std::mem::forget(passing);
        }))
        .await;
        // This one reuses the memory of the task that forgot.
        let next = gate.queue(form, Builder::new(), log, 1).await;
        next.task().set_priority(Priority::HIGH).unwrap();
        gate.let_through(2).await;
        assert_eq!(log.take(), [1]);
    });
}

#[test]
fn a_forgotten_wait_outlives_its_primitive() {
    on_virtual_clock(|_| async {
        let (me, lock) = (task::current().unwrap(), Box::new(Mutex::new(())));
        let (guard, mut locking) = (lock.lock().await, Box::pin(lock.lock()));
        assert!(poll_once(&mut locking).await.is_none());
        std::mem::forget((guard, locking));
        drop(lock);
        me.set_priority(Priority::HIGH).unwrap();
        assert_eq!(me.priority(), Ok(Priority::HIGH));
    });
}

/// Repeats an operation that never waits, and expects another task to get a turn meanwhile.
async fn assert_yields(name: &str, mut operation: impl AsyncFnMut()) {
    let other = onbeat::spawn(async {}).unwrap();
    for _ in 0..1000 {
        operation().await;
    }
    assert!(other.is_finished(), "a loop of `{name}` holds the thread");
}

#[test]
fn waits_that_are_always_ready_or_always_fail_yield() {
    on_virtual_clock(|_| async {
        let (semaphore, lock, event) = (Semaphore::new(1), Mutex::new(()), Event::manual());
        let ((tx, _), (_, rx), (_, mut seen)) = (channel(1), channel::<()>(1), watch::channel(0));
        let ((mut reply, _), (_, mut answer)) =
            (oneshot::channel::<()>(), oneshot::channel::<()>());
        let mut group = Group::<Result<(), ()>>::new();
        event.set();
        assert_yields("acquire", async || drop(semaphore.acquire().await)).await;
        assert_yields("lock", async || drop(lock.lock().await)).await;
        assert_yields("wait", async || event.wait().await).await;
        assert_yields("wait_zero", async || Counter::new(0).wait_zero().await).await;
        assert_yields("send", async || _ = tx.send(()).await).await;
        assert_yields("recv", async || _ = rx.recv().await).await;
        assert_yields("changed", async || _ = seen.changed().await).await;
        assert_yields("closed", async || reply.closed().await).await;
        assert_yields("oneshot", async || _ = (&mut answer).await).await;
        assert_yields("room", async || group.room().await).await;
        assert_yields("join_next", async || _ = group.join_next().await).await;
        assert_yields("join_all", async || _ = group.join_all().await).await;
        assert_yields("try_join_all", async || _ = group.try_join_all().await).await;
        assert_yields("spawn", async || _ = Builder::new().spawn_when_room(async {}).await).await;
    });
}

#[test]
fn waits_on_a_cancelled_token_yield() {
    on_virtual_clock(|_| async {
        let token = CancelToken::new();
        token.cancel();
        assert_yields("cancelled", async || token.cancelled().await).await;
        assert_yields("run", async || _ = token.run_until_cancelled(async {}).await).await;
    });
}
