//! Locks provide mutual exclusion, and a lock or permit that was granted to a cancelled waiter is
//! not lost.

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use futures_util::future::{try_join, try_join_all};
use onbeat::sync::{self, Counter, Event, Mutex, Semaphore};
use onbeat::{task, time};
use scopeguard::defer;

use super::context::{Runner, ensure};
use crate::chaos::Chaos;
use crate::stats::Op;
use crate::supervisor::run_locally;

const PERMITS: usize = 3;

struct Locks {
    /// These are always locked in order, which avoids deadlock and builds chains of priority
    /// inheritance.
    mutexes: [(Mutex<()>, ExclusionCheck); 3],
    semaphore: (Semaphore, ExclusionCheck),
    event: (Event, ExclusionCheck),
}

/// Counts a lock's free permits independently of the lock, to catch it admitting too many tasks.
struct ExclusionCheck(Cell<usize>);

impl ExclusionCheck {
    fn enter(&self, permits: usize) -> impl Sized {
        self.0.set(self.0.get().checked_sub(permits).expect("a lock let too many in"));
        scopeguard::guard(&self.0, move |free| free.update(|free| free + permits))
    }
}

pub async fn locks(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let check = |permits| ExclusionCheck(Cell::new(permits));
    let locks = Rc::new(Locks {
        mutexes: [(); 3].map(|()| (Mutex::new(()), check(1))),
        semaphore: (Semaphore::new(PERMITS), check(PERMITS)),
        event: (Event::auto_reset(), check(1)),
    });
    locks.event.0.set();
    let users = (0..2 + chaos.below(5)).map(|_| {
        let (locks, mut left) = (Rc::clone(&locks), chaos.below(100));
        run_locally(chaos, async move |chaos: &Chaos| {
            while left > 0 {
                left -= usize::from(locks.lock_and_release(chaos).await.is_some());
            }
            Ok(())
        })
    });
    try_join_all(users).await?;
    assert!(locks.mutexes.iter().all(|(mutex, _)| mutex.try_lock().is_some()), "a lock was lost");
    assert_eq!((locks.semaphore.0.value(), locks.event.0.is_set()), (PERMITS, true));
    Ok(())
}

impl Locks {
    /// Takes and releases a random choice of the locks. Returns `None` if a wait was abandoned.
    async fn lock_and_release(&self, chaos: &Chaos) -> Option<()> {
        match chaos.below(4) {
            0 => {
                let ((semaphore, check), permits) = (&self.semaphore, chaos.size(PERMITS));
                let _permit = chaos.try_op(Op::Acquire, semaphore.acquire_many(permits)).await?;
                let _inside = check.enter(permits);
                pause(chaos).await;
            }
            1 => {
                let (event, check) = &self.event;
                chaos.try_op(Op::EventWait, event.wait()).await?;
                defer!(event.set());
                let _inside = check.enter(1);
                pause(chaos).await;
            }
            _ => {
                let mut held = Vec::new();
                for (mutex, check) in self.mutexes.iter().filter(|_| !chaos.one_in(3)) {
                    held.push((chaos.try_op(Op::Lock, mutex.lock()).await?, check.enter(1)));
                    pause(chaos).await;
                }
            }
        }
        Some(())
    }
}

async fn pause(chaos: &Chaos) {
    match chaos.below(8) {
        0 => time::sleep(chaos.short_delay() / 4).await,
        1 => task::checkpoint().await,
        _ => task::yield_now().await,
    }
}

/// Every watcher sees values rise to the last, and a counter says when all of them have.
pub async fn watch(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let ((tx, rx), watching, last) = (sync::watch::channel(0), Counter::new(0), chaos.size(128));
    let watchers = try_join_all((0..chaos.size(4)).map(|_| {
        let (mut rx, counted, mut seen) = (rx.clone(), watching.guard(), 0);
        run_locally(chaos, async move |chaos: &Chaos| {
            let _guard = &counted;
            while seen < last {
                if chaos.try_op(Op::WatchChange, rx.changed()).await.transpose()?.is_some() {
                    assert!(*rx.borrow() > seen, "it was woken for a value that it has seen");
                    seen = *rx.borrow();
                }
            }
            Ok(())
        })
    }));
    let publish = async move |chaos: &Chaos| {
        while *tx.borrow() < last {
            tx.send_modify(|value| *value += 1);
            pause(chaos).await;
        }
        while chaos.try_op(Op::CounterWait, watching.wait_zero()).await.is_none() {}
        ensure(watching.value() == 0, || format!("it went on past {watching:?}"))
    };
    try_join(watchers, run_locally(chaos, publish)).await.map(drop)
}
