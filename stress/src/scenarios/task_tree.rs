//! However a parent ends, its handle resolves only after all its descendants have ended: in groups,
//! in both kinds of scope, and on the other worker.

use std::cell::Cell;
use std::future::pending;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;

use futures_util::future::LocalBoxFuture;
use onbeat::runtime::Spawner;
use onbeat::step::{self, Step};
use onbeat::task::{self, Group, JoinHandle, SpawnError};
use onbeat::{fiber, time};
use scopeguard::defer;

use super::context::{Lane, ensure};
use crate::chaos::{Dice, planned_panic};
use crate::lifecycle::Life;
use crate::stats::{Ending, Event, Op};
use crate::supervisor::{Form, any_worker, spawned};

/// A member that has yet to start. Its errors are those of cancels and of refused spawns.
struct Member {
    dice: Dice,
    generations: usize,
    /// Leaves never end by themselves, so a cancel that gets lost is a hang.
    is_endless: bool,
    /// Under a fixed capacity, work for another worker could wait for ever behind endless leaves.
    may_emigrate: bool,
    living: Arc<AtomicUsize>,
    life: Life,
}

pub async fn family(Lane { dice, is_fixed, .. }: &Lane) -> io::Result<()> {
    let (living, is_endless) = (Arc::new(AtomicUsize::new(0)), dice.one_in(2) && !is_fixed);
    let founder = Member {
        dice: dice.fork(),
        generations: 1 + dice.below(3),
        is_endless,
        may_emigrate: !is_fixed,
        living: Arc::clone(&living),
        life: Life::new(),
    };
    let Some(founder) = spawned(founder.spawn())? else { return Ok(()) };
    if is_endless || dice.one_in(2) {
        time::sleep(dice.moment()).await;
        Event::Cancel.count();
        founder.cancel();
    }
    let _any_fate = founder.await;
    Op::Join.count(Ending::Completed);
    let survivors = living.load(SeqCst);
    ensure(survivors == 0, || format!("{survivors} descendants outlived their founder"))
}

impl Member {
    fn child(&self) -> Self {
        let (dice, living, life) = (self.dice.fork(), Arc::clone(&self.living), Life::new());
        Self { dice, living, life, generations: self.generations - 1, ..*self }
    }

    fn children(&self) -> impl Iterator<Item = Self> {
        (0..self.dice.size(4)).map(|_| self.child())
    }

    fn spawn(self) -> Result<JoinHandle<io::Result<()>>, SpawnError> {
        let options = self.dice.task_options();
        match Form::choose(&self.dice) {
            Form::Async => options.spawn(self.live()),
            Form::Fiber => options.spawn_fiber(|| self.live_as_fiber()),
            Form::Step => options.spawn_step(in_steps(self.live())),
        }
    }

    fn begin(&self) -> impl Sized {
        self.life.start();
        self.living.fetch_add(1, SeqCst);
        scopeguard::guard(&self.living, |living| _ = living.fetch_sub(1, SeqCst))
    }

    fn live(self) -> LocalBoxFuture<'static, io::Result<()>> {
        Box::pin(async move {
            let _alive = self.begin();
            match (self.generations, self.dice.below(8)) {
                (0, 0) => planned_panic(),
                (0, _) if self.is_endless => pending().await,
                (0, _) => _ = self.dice.race(Op::Sleep, time::sleep(self.dice.moment())).await,
                (_, 0 | 1) => self.raise_in_scope().await,
                _ => self.raise_in_group().await?,
            }
            Ok(())
        })
    }

    fn live_as_fiber(self) -> io::Result<()> {
        if self.generations == 0 || self.dice.one_in(2) {
            return fiber::wait(self.live())?;
        }
        let (_alive, borrowers) = (self.begin(), Cell::new(0));
        let waited = fiber::scope(|scope| {
            for child in self.children() {
                let options = scope.with(self.dice.task_options());
                let work = async {
                    borrowers.update(|count| count + 1);
                    defer!(borrowers.update(|count| count - 1));
                    child.live().await
                };
                let _may_be_refused = match Form::choose(&self.dice) {
                    Form::Async => options.spawn(work),
                    Form::Fiber => options.spawn_fiber(|| fiber::wait(work)?),
                    Form::Step => options.spawn_step(in_steps(Box::pin(work))),
                };
            }
        });
        assert_eq!(borrowers.get(), 0, "a task outlived what it borrows");
        Op::ScopeWait.count(if waited.is_ok() { Ending::Completed } else { Ending::GivenUp });
        Ok(waited?)
    }

    async fn raise_in_scope(&self) {
        let scope = task::scope(async |scope| {
            self.children().for_each(|child| drop(scope.spawn(child.live())));
        });
        self.dice.race(Op::ScopeWait, scope).await;
    }

    async fn raise_in_group(&self) -> io::Result<()> {
        let (dice, mut group) = (&self.dice, Group::bounded(self.dice.size(8)));
        for child in self.children() {
            group.room().await;
            if self.may_emigrate && dice.one_in(4) {
                Event::SentTask.count();
                let sent =
                    any_worker(dice).when_room(|| child.live(), Spawner::spawn_local).await?;
                group.spawn_with(|| sent.into_local())?;
            } else {
                group.spawn_with(|| child.spawn())?;
            }
        }
        match dice.below(4) {
            0 => _ = dice.race(Op::GroupWait, group.first()).await,
            1 => _ = dice.race(Op::GroupWait, group.try_join_all()).await,
            _ => {
                let count = group.len();
                if let Some(results) = dice.race(Op::GroupWait, group.join_all()).await {
                    assert_eq!(results.len(), count, "a group lost a result");
                }
            }
        }
        Ok(())
    }
}

fn in_steps(
    mut work: LocalBoxFuture<'_, io::Result<()>>,
) -> impl FnMut(&mut step::Context<'_>) -> io::Result<Step> {
    move |cx| match cx.poll(&mut work) {
        Poll::Ready(result) => result.map(|()| Step::Done),
        Poll::Pending => Ok(Step::Wait),
    }
}
