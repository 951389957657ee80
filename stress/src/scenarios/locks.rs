//! Locks exclude, and nothing that a cancelled waiter was handed is lost.

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use futures_util::future::{try_join, try_join_all};
use onbeat::sync::{self, Counter, Event, Mutex, Semaphore};
use onbeat::{task, time};
use scopeguard::defer;

use super::context::{Lane, ensure};
use crate::chaos::Dice;
use crate::stats::Op;
use crate::supervisor::here;

const UNITS: usize = 3;

struct Locks {
    /// Always taken in this order, so that urgency is lent down chains.
    mutexes: [(Mutex<()>, Room); 3],
    semaphore: (Semaphore, Room),
    turnstile: (Event, Room),
}

/// Counts what is inside a lock, apart from the lock itself.
struct Room(Cell<usize>);

impl Room {
    fn enter(&self, units: usize) -> impl Sized {
        self.0.set(self.0.get().checked_sub(units).expect("a lock let too many in"));
        scopeguard::guard(&self.0, move |free| free.update(|free| free + units))
    }
}

pub async fn locks(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let room = |units| Room(Cell::new(units));
    let locks = Rc::new(Locks {
        mutexes: [(); 3].map(|()| (Mutex::new(()), room(1))),
        semaphore: (Semaphore::new(UNITS), room(UNITS)),
        turnstile: (Event::auto_reset(), room(1)),
    });
    locks.turnstile.0.set();
    let users = (0..2 + dice.below(5)).map(|_| {
        let (locks, mut left) = (Rc::clone(&locks), dice.below(100));
        here(dice, async move |dice: &Dice| {
            while left > 0 {
                left -= usize::from(locks.use_some(dice).await.is_some());
            }
            Ok(())
        })
    });
    try_join_all(users).await?;
    assert!(locks.mutexes.iter().all(|(mutex, _)| mutex.try_lock().is_some()), "a lock was lost");
    assert_eq!((locks.semaphore.0.value(), locks.turnstile.0.is_set()), (UNITS, true));
    Ok(())
}

impl Locks {
    /// `None` if it gave up.
    async fn use_some(&self, dice: &Dice) -> Option<()> {
        match dice.below(4) {
            0 => {
                let ((semaphore, room), units) = (&self.semaphore, dice.size(UNITS));
                let _permit = dice.race(Op::Acquire, semaphore.acquire_many(units)).await?;
                let _inside = room.enter(units);
                linger(dice).await;
            }
            1 => {
                let (turnstile, room) = &self.turnstile;
                dice.race(Op::EventWait, turnstile.wait()).await?;
                defer!(turnstile.set());
                let _inside = room.enter(1);
                linger(dice).await;
            }
            _ => {
                let mut held = Vec::new();
                for (mutex, room) in self.mutexes.iter().filter(|_| !dice.one_in(3)) {
                    held.push((dice.race(Op::Lock, mutex.lock()).await?, room.enter(1)));
                    linger(dice).await;
                }
            }
        }
        Some(())
    }
}

async fn linger(dice: &Dice) {
    match dice.below(8) {
        0 => time::sleep(dice.moment() / 4).await,
        1 => task::checkpoint().await,
        _ => task::yield_now().await,
    }
}

/// Every watcher sees values rise to the last, and a counter says when all of them have.
pub async fn watch(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let ((tx, rx), watching, last) = (sync::watch::channel(0), Counter::new(0), dice.size(128));
    let watchers = try_join_all((0..dice.size(4)).map(|_| {
        let (mut rx, counted, mut seen) = (rx.clone(), watching.guard(), 0);
        here(dice, async move |dice: &Dice| {
            let _until_it_is_dropped = &counted;
            while seen < last {
                if dice.race(Op::WatchChange, rx.changed()).await.transpose()?.is_some() {
                    assert!(*rx.borrow() > seen, "it was woken for a value that it has seen");
                    seen = *rx.borrow();
                }
            }
            Ok(())
        })
    }));
    let publish = async move |dice: &Dice| {
        while *tx.borrow() < last {
            tx.send_modify(|value| *value += 1);
            linger(dice).await;
        }
        while dice.race(Op::CounterWait, watching.wait_zero()).await.is_none() {}
        ensure(watching.value() == 0, || format!("it went on past {watching:?}"))
    };
    try_join(watchers, here(dice, publish)).await.map(drop)
}
