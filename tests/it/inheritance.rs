//! A mutex donates the urgency of its waiters to its holder.

use std::time::Duration;

use onbeat::sync::{Event, Mutex};
use onbeat::task::{self, Builder};
use onbeat::{Priority, time};
use proptest::collection::vec;

use crate::support::*;

type Lock = &'static Mutex<()>;

fn locks<const N: usize>() -> [Lock; N] {
    [(); N].map(|()| leak(Mutex::new(())))
}

/// Starts a task that takes each lock in turn and keeps them all, and lets it get as far as it can.
async fn take(form: Form, options: Builder, locks: &[Lock]) -> Handle {
    let locks = locks.to_vec();
    let handle = form.spawn_with(options, async {
        let mut guards = Vec::new();
        for lock in locks {
            guards.push(lock.lock().await);
        }
        hold(guards).await;
    });
    settle().await;
    handle
}

async fn cancel(handle: &Handle) {
    handle.cancel();
    settle().await;
}

fn priority(handle: &Handle) -> Priority {
    handle.task().priority().unwrap()
}

#[test]
fn a_high_task_gets_the_lock_of_a_low_one_while_middle_ones_spin() {
    each_form(|form| {
        let (runtime, [lock], spins) = (virtual_runtime(), locks(), shared(0));
        let go = leak(Event::manual());
        runtime.block_on(async {
            form.spawn_with(at(Priority::LOW), async {
                let _guard = lock.lock().await;
                go.wait().await;
                for _ in 0..10 {
                    task::yield_now().await;
                }
            });
            settle().await;
            go.set();
            for _ in 0..3 {
                form.spawn(async {
                    while spins.replace(spins.get() + 1) < 1000 {
                        task::yield_now().await;
                    }
                });
            }
            join(form.spawn_with(at(Priority::HIGH), async {
                let _guard = lock.lock().await;
                assert_eq!(spins.get(), 0);
            }))
            .await;
        });
    });
}

#[test]
fn a_chain_longer_than_any_stack_is_lifted_and_let_down() {
    virtual_runtime().block_on(async {
        let chain: Vec<Lock> = (0..20_000).map(|_| leak(Mutex::new(()))).collect();
        let first = take(Form::Fiber, at(Priority::LOW), &chain[..1]).await;
        for pair in chain.windows(2) {
            take(Form::Async, at(Priority::LOW), &[pair[1], pair[0]]).await;
        }
        let urgent = take(Form::Step, at(Priority::HIGH), &chain[chain.len() - 1..]).await;
        assert_eq!(priority(&first), Priority::HIGH);
        cancel(&urgent).await;
        assert_eq!(priority(&first), Priority::LOW);
    });
}

#[test]
fn each_unlock_ends_its_own_donation_and_children_inherit_none() {
    on_virtual_clock(|form| async move {
        let (me, [a, b]) = (task::current().unwrap(), locks());
        let guards = (a.lock().await, b.lock().await);
        take(form, at(Priority::HIGHEST), &[a]).await;
        take(form, at(Priority::HIGH), &[b]).await;
        assert_eq!(me.priority(), Ok(Priority::HIGHEST));
        assert_eq!(priority(&form.spawn(async {})), Priority::NORMAL);
        drop(guards.0);
        assert_eq!(me.priority(), Ok(Priority::HIGH));
        me.set_priority(Priority::LOW).unwrap();
        assert_eq!(me.priority(), Ok(Priority::HIGH));
        drop(guards.1);
        assert_eq!(me.priority(), Ok(Priority::LOW));
    });
}

#[test]
fn a_waiter_that_times_out_takes_its_loan_back() {
    on_virtual_clock(|form| async move {
        let [lock] = locks();
        let holder = take(form, at(Priority::LOW), &[lock]).await;
        assert!(time::timeout(MS, lock.lock()).await.is_err());
        assert_eq!(priority(&holder), Priority::LOW);
    });
}

#[test]
fn a_deadlock_hangs_only_its_tasks_and_a_cancel_ends_it() {
    on_virtual_clock(|form| async move {
        let [a, b, gate] = locks();
        let closed = gate.lock().await;
        let left = form.spawn_with(at(Priority::LOW), async {
            let _a = a.lock().await;
            drop(gate.lock().await);
            hold(b.lock().await).await;
        });
        settle().await;
        let right = take(form, at(Priority::LOW), &[b, a]).await;
        drop(closed);
        let urgent = take(form, at(Priority::HIGH), &[a]).await;
        assert_eq!([priority(&left), priority(&right)], [Priority::HIGH; 2]);
        cancel(&urgent).await;
        cancel(&right).await;
        assert_eq!(priority(&left), Priority::LOW);
    });
}

#[test]
fn a_loan_to_a_task_that_has_ended_does_not_reach_the_next_in_its_place() {
    on_virtual_clock(|form| async move {
        let ([lock], guard) = (locks(), shared(None));
        let low = || at(Priority::LOW);
        let holder = form.spawn_with(low(), async {
            guard.set(Some(lock.lock().await));
            time::sleep(MS).await;
        });
        settle().await;
        let urgent = take(form, at(Priority::HIGH), &[lock]).await;
        join(holder).await;
        let next = take(form, low(), &[]).await;
        assert_eq!(priority(&next), Priority::LOW);
        cancel(&urgent).await;
        next.task().set_priority(Priority::LOWEST).unwrap();
        assert_eq!(priority(&next), Priority::LOWEST);
    });
}

/// Wakes a holder and a rival at once, after `waiters` have queued for a lock each, and those in
/// `cancelled` have left again. Says whether the holder ran first.
async fn holder_beats_rival(
    form: Form,
    [holder, rival]: [Builder; 2],
    waiters: &[Builder],
    cancelled: &[usize],
) -> bool {
    let (held, go, log) = (locks::<2>(), leak(Event::manual()), Log::new());
    let racers = [(rival, false), (holder, true)].map(|(options, is_holder)| {
        form.spawn_with(options, async move {
            let _guards = is_holder.then(|| held.map(Mutex::try_lock));
            go.wait().await;
            log.push(is_holder);
        })
    });
    settle().await;
    let mut handles = Vec::new();
    for (options, lock) in waiters.iter().zip(held) {
        handles.push(take(form, options.clone(), &[lock]).await);
    }
    for &index in cancelled {
        cancel(&handles[index]).await;
    }
    go.set();
    join_all(racers).await;
    log.take()[0]
}

fn due(priority: Priority, after: Duration) -> Builder {
    at(priority).deadline_at(time::now() + after)
}

#[test]
fn a_deadline_is_lent_and_taken_back() {
    on_virtual_clock(|form| async move {
        let racers = || [at(Priority::LOW), due(Priority::HIGH, 5 * MS)];
        let [early, late] = [MS, 9 * MS].map(|after| [due(Priority::HIGH, after)]);
        assert!(holder_beats_rival(form, racers(), &early, &[]).await);
        assert!(!holder_beats_rival(form, racers(), &late, &[]).await);
        assert!(!holder_beats_rival(form, racers(), &early, &[0]).await);
    });
}

#[test]
fn of_two_lent_deadlines_the_one_that_is_left_counts() {
    on_virtual_clock(|form| async move {
        let racers = || [at(Priority::LOW), due(Priority::HIGH, 5 * MS)];
        let waiters = [MS, 9 * MS].map(|after| due(Priority::HIGH, after));
        assert!(holder_beats_rival(form, racers(), &waiters, &[1]).await);
        assert!(!holder_beats_rival(form, racers(), &waiters, &[0]).await);
    });
}

#[test]
fn the_deadline_of_a_lesser_waiter_does_not_count_at_a_higher_priority() {
    on_virtual_clock(|form| async move {
        let (rival, lesser) = (due(Priority::HIGH, 5 * MS), due(Priority::LOW, MS));
        let racers = [due(Priority::HIGH, 9 * MS), rival.clone()];
        assert!(!holder_beats_rival(form, racers, std::slice::from_ref(&lesser), &[]).await);
        let waiters = [lesser, at(Priority::HIGH)];
        assert!(!holder_beats_rival(form, [at(Priority::LOW), rival], &waiters, &[]).await);
    });
}

#[test]
fn a_task_that_waits_for_its_own_lock_does_not_keep_a_loan_alive() {
    on_virtual_clock(|form| async move {
        let [lock] = locks();
        let both = futures_lite::future::zip(async { hold(lock.lock().await).await }, lock.lock());
        let holder = form.spawn_with(at(Priority::LOW), async { drop(both.await) });
        settle().await;
        cancel(&take(form, at(Priority::HIGH), &[lock]).await).await;
        assert_eq!(priority(&holder), Priority::LOW);
    });
}

/// A task of the model. It has a lock of its own, and asks for that of an earlier task.
struct Modelled {
    handle: Handle,
    base: Priority,
    lock: Lock,
    wants: Option<usize>,
}

/// What the task at `index` should run at, given who holds each lock.
fn expected(tasks: &[Modelled], holders: &[Option<usize>], index: usize) -> Priority {
    let is_its_waiter =
        |&other: &usize| tasks[other].wants.is_some_and(|lock| holders[lock] == Some(index));
    let donated =
        (0..tasks.len()).filter(is_its_waiter).map(|other| expected(tasks, holders, other));
    donated.fold(tasks[index].base, Priority::max)
}

#[test]
fn every_task_runs_as_urgently_as_all_that_wait_for_it() {
    for_all(150, vec((0..5, 0..64_usize, 0..8_u8), 1..40), |actions| {
        let (runtime, granted) = (virtual_runtime(), Log::new());
        let (mut tasks, mut holders) = (Vec::<Modelled>::new(), Vec::new());
        for (action, pick, base) in actions {
            let (index, base) = (tasks.len(), level(base));
            let picked = pick.checked_rem(index);
            let before = Vec::from_iter((0..index).map(|task| expected(&tasks, &holders, task)));
            match (action, picked) {
                (0, Some(victim)) => {
                    tasks[victim].handle.cancel();
                    tasks[victim].wants = None;
                    holders.iter_mut().for_each(|holder| _ = holder.take_if(|at| *at == victim));
                }
                (1, Some(task)) => {
                    tasks[task].base = base;
                    let _has_ended = tasks[task].handle.task().set_priority(base);
                }
                (_, wants) => {
                    let ([lock], wanted) = (locks(), wants.map(|task| tasks[task].lock));
                    let work = async move {
                        let _own = lock.lock().await;
                        let Some(wanted) = wanted else { return hold(()).await };
                        let _other = wanted.lock().await;
                        granted.push(index);
                        hold(()).await;
                    };
                    let handle = runtime.enter(|| Form::nth(pick).spawn_with(at(base), work));
                    tasks.push(Modelled { handle, base, lock, wants });
                    holders.push(Some(index));
                }
            }
            runtime.run_until_idle();
            for winner in granted.take() {
                let lock = tasks[winner].wants.take().unwrap();
                assert_eq!(holders[lock].replace(winner), None);
                let mut losers = (0..index).filter(|&task| tasks[task].wants == Some(lock));
                assert!(losers.all(|loser| before[loser] <= before[winner]));
            }
            for (index, task) in tasks.iter().enumerate().filter(|(_, t)| !t.handle.is_finished()) {
                assert_eq!(priority(&task.handle), expected(&tasks, &holders, index));
                assert!(task.wants.is_none_or(|lock| holders[lock].is_some()));
            }
        }
    });
}

#[test]
fn a_holder_that_has_ended_does_not_disturb_the_loans_of_the_next() {
    virtual_runtime().block_on(async {
        let ([passed_on, other], guard) = (locks(), shared(None));
        let ended = onbeat::spawn(async move {
            guard.set(Some(passed_on.lock().await));
            time::sleep(MS).await;
        });
        let next = take(Form::Async, at(Priority::LOW), &[other, passed_on]).await;
        let _urgent = take(Form::Async, at(Priority::HIGH), &[other]).await;
        let lesser = take(Form::Async, at(Priority::NORMAL), &[passed_on]).await;
        time::sleep(2 * MS).await;

        drop(guard.take());
        drop(ended);
        cancel(&lesser).await;
        assert_eq!(priority(&next), Priority::HIGH);
    });
}

#[test]
fn a_holder_that_also_waits_for_its_mutex_inherits_only_from_others() {
    on_virtual_clock(|form| async move {
        let mutex = leak(onbeat::sync::Mutex::new(()));
        let holder = form.spawn_with(at(Priority::HIGH), async {
            let _guard = mutex.lock().await;
            futures_util::future::join_all((0..3).map(|_| mutex.lock())).await;
        });
        let other = form.spawn(async { drop(mutex.lock().await) });
        settle().await;
        holder.task().set_priority(Priority::LOW).unwrap();
        assert_eq!(holder.task().priority(), Ok(Priority::NORMAL));
        other.cancel();
        settle().await;
        assert_eq!(holder.task().priority(), Ok(Priority::LOW));
    });
}
