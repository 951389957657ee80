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

use super::context::{Runner, ensure};
use crate::chaos::{Chaos, inject_panic};
use crate::lifecycle::Lifecycle;
use crate::stats::{Op, OpStatus, Stat};
use crate::supervisor::{Form, any_worker, spawned};

/// A task of the tree that has not started yet. It fails only if it is cancelled or a spawn is
/// refused.
struct Node {
    chaos: Chaos,
    depth: usize,
    /// Leaves never end by themselves, so a cancel that gets lost is a hang.
    is_endless: bool,
    /// Under a fixed capacity, work for another worker could wait for ever behind endless leaves.
    may_spawn_remotely: bool,
    running: Arc<AtomicUsize>,
    lifecycle: Lifecycle,
}

pub async fn task_tree(Runner { chaos, is_fixed, .. }: &Runner) -> io::Result<()> {
    let (running, is_endless) = (Arc::new(AtomicUsize::new(0)), chaos.one_in(2) && !is_fixed);
    let root = Node {
        chaos: chaos.fork(),
        depth: 1 + chaos.below(3),
        is_endless,
        may_spawn_remotely: !is_fixed,
        running: Arc::clone(&running),
        lifecycle: Lifecycle::new(),
    };
    let Some(root) = spawned(root.spawn())? else { return Ok(()) };
    if is_endless || chaos.one_in(2) {
        time::sleep(chaos.short_delay()).await;
        Stat::Cancel.count();
        root.cancel();
    }
    let _any_outcome = root.await;
    Op::Join.count(OpStatus::Completed);
    let survivors = running.load(SeqCst);
    ensure(survivors == 0, || format!("{survivors} descendants outlived their root"))
}

impl Node {
    fn child(&self) -> Self {
        let (chaos, running, lifecycle) =
            (self.chaos.fork(), Arc::clone(&self.running), Lifecycle::new());
        Self { chaos, running, lifecycle, depth: self.depth - 1, ..*self }
    }

    fn children(&self) -> impl Iterator<Item = Self> {
        (0..self.chaos.size(4)).map(|_| self.child())
    }

    fn spawn(self) -> Result<JoinHandle<io::Result<()>>, SpawnError> {
        let options = self.chaos.task_options();
        match Form::choose(&self.chaos) {
            Form::Async => options.spawn(self.run()),
            Form::Fiber => options.spawn_fiber(|| self.run_as_fiber()),
            Form::Step => options.spawn_step(in_steps(self.run())),
        }
    }

    fn begin(&self) -> impl Sized {
        self.lifecycle.start();
        self.running.fetch_add(1, SeqCst);
        scopeguard::guard(&self.running, |running| _ = running.fetch_sub(1, SeqCst))
    }

    fn run(self) -> LocalBoxFuture<'static, io::Result<()>> {
        Box::pin(async move {
            let _running = self.begin();
            match (self.depth, self.chaos.below(8)) {
                (0, 0) => inject_panic(),
                (0, _) if self.is_endless => pending().await,
                (0, _) => {
                    _ = self.chaos.try_op(Op::Sleep, time::sleep(self.chaos.short_delay())).await
                }
                (_, 0 | 1) => self.run_children_in_scope().await,
                _ => self.run_children_in_group().await?,
            }
            Ok(())
        })
    }

    fn run_as_fiber(self) -> io::Result<()> {
        if self.depth == 0 || self.chaos.one_in(2) {
            return fiber::wait(self.run())?;
        }
        let (_running, borrowers) = (self.begin(), Cell::new(0));
        let waited = fiber::scope(|scope| {
            for child in self.children() {
                let options = scope.with(self.chaos.task_options());
                let work = async {
                    borrowers.update(|count| count + 1);
                    defer!(borrowers.update(|count| count - 1));
                    child.run().await
                };
                let _may_be_refused = match Form::choose(&self.chaos) {
                    Form::Async => options.spawn(work),
                    Form::Fiber => options.spawn_fiber(|| fiber::wait(work)?),
                    Form::Step => options.spawn_step(in_steps(Box::pin(work))),
                };
            }
        });
        assert_eq!(borrowers.get(), 0, "a task outlived what it borrows");
        Op::ScopeWait.count(if waited.is_ok() { OpStatus::Completed } else { OpStatus::Abandoned });
        Ok(waited?)
    }

    async fn run_children_in_scope(&self) {
        let scope = task::scope(async |scope| {
            for child in self.children() {
                drop(scope.spawn(child.run()));
            }
        });
        self.chaos.try_op(Op::ScopeWait, scope).await;
    }

    async fn run_children_in_group(&self) -> io::Result<()> {
        let (chaos, mut group) = (&self.chaos, Group::bounded(self.chaos.size(8)));
        for child in self.children() {
            group.room().await;
            if self.may_spawn_remotely && chaos.one_in(4) {
                Stat::SentTask.count();
                let sent =
                    any_worker(chaos).when_room(|| child.run(), Spawner::spawn_local).await?;
                group.spawn_with(|| sent.into_local())?;
            } else {
                group.spawn_with(|| child.spawn())?;
            }
        }
        match chaos.below(4) {
            0 => _ = chaos.try_op(Op::GroupWait, group.first()).await,
            1 => _ = chaos.try_op(Op::GroupWait, group.try_join_all()).await,
            _ => {
                let count = group.len();
                if let Some(results) = chaos.try_op(Op::GroupWait, group.join_all()).await {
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
