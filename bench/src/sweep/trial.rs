//! What a workload is given: a runtime, a size, a form for its tasks, and ways to time them.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use onbeat::step::{self, Step};
use onbeat::task::{Builder, JoinHandle};
use onbeat::{Priority, Runtime, fiber};

use crate::clock::thread_cpu_time;

/// The CPU time of one operation in nanoseconds, or an error if the workload's result was wrong.
pub type Nanos = Result<f64>;
pub type TrialTask = JoinHandle<io::Result<()>>;

/// How often to repeat an operation that makes no system call, and one that does.
pub const MANY: usize = 20_000;
pub const FEW: usize = 200;
/// A delay that never expires during a measurement on the real clock.
pub const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Form {
    Async,
    Fiber,
    Step,
    CFiber,
    CStep,
}

impl Form {
    pub const ALL: [Self; 5] = [Self::Async, Self::Fiber, Self::Step, Self::CFiber, Self::CStep];

    pub fn name(self) -> &'static str {
        ["async", "fiber", "step", "c-fiber", "c-step"][self as usize]
    }

    /// Starts a task of this form that waits for `body`.
    pub fn spawn(
        self,
        options: Builder,
        body: impl Future<Output = io::Result<()>> + 'static,
    ) -> io::Result<TrialTask> {
        Ok(match self {
            Self::Async => options.spawn(body),
            Self::Fiber => options.spawn_fiber(|| fiber::wait(body)?),
            Self::Step => options.spawn_step(waiting_on(body)),
            Self::CFiber | Self::CStep => unreachable!("C spawns its own tasks"),
        }?)
    }
}

/// A step that waits for `body`, and then ends with its result.
pub fn waiting_on(
    body: impl Future<Output = io::Result<()>> + 'static,
) -> impl FnMut(&mut step::Context<'_>) -> io::Result<Step> {
    let mut body = Some(body);
    move |cx| match body.take() {
        Some(body) => Ok(cx.wait_on(body).map(|()| Step::Wait)?),
        None => {
            cx.output::<io::Result<()>>().expect("it waits for nothing else").map(|()| Step::Done)
        }
    }
}

pub struct Trial {
    pub runtime: Runtime,
    pub form: Form,
    pub size: usize,
}

impl Trial {
    /// Starts one task for each unit of the size.
    pub fn spawn_each<F: Future<Output = io::Result<()>> + 'static>(
        &self,
        options: impl Fn(usize) -> Builder,
        body: impl Fn(usize) -> F,
    ) -> io::Result<Vec<TrialTask>> {
        let spawn = |index| self.form.spawn(options(index), body(index));
        self.runtime.enter(|| (0..self.size).map(spawn).collect())
    }

    /// How often each of the size's tasks repeats an operation.
    pub fn turns(&self) -> usize {
        (MANY / self.size).max(20)
    }

    /// Times `tasks` to their end, each of which makes [`turns`](Self::turns) operations.
    pub fn finish(&self, tasks: Vec<TrialTask>) -> Nanos {
        let watch = Stopwatch::start();
        self.runtime.run();
        watch
            .each(tasks.len() * self.turns())
            .and_then(|nanos| ensure_succeeded(tasks).map(|()| nanos))
    }

    /// Times `operation` while `size` tasks repeat it concurrently.
    pub fn time_concurrent(
        &self,
        options: impl Fn(usize) -> Builder,
        operation: impl AsyncFn(usize) + Clone + 'static,
    ) -> Nanos {
        let turns = self.turns();
        self.finish(self.spawn_each(options, |index| {
            let operation = operation.clone();
            async move {
                for turn in 0..turns {
                    operation(index + turn).await;
                }
                Ok(())
            }
        })?)
    }

    /// Runs one task, which is given the size and times itself.
    pub fn time_single<F: Future<Output = Nanos> + 'static>(
        &self,
        body: impl FnOnce(usize) -> F,
    ) -> Nanos {
        self.time_single_boxed(Box::pin(body(self.size)))
    }

    fn time_single_boxed(&self, body: Pin<Box<dyn Future<Output = Nanos>>>) -> Nanos {
        let nanos = Rc::new(Cell::new(None));
        let result = Rc::clone(&nanos);
        let body = async move {
            result.set(Some(body.await));
            Ok(())
        };
        self.runtime.block_on(self.runtime.enter(|| self.form.spawn(Builder::new(), body))?)??;
        nanos.take().context("the task gave no figure")?
    }
}

/// Reads this thread's CPU time.
pub struct Stopwatch(Duration);

impl Stopwatch {
    pub fn start() -> Self {
        Self(thread_cpu_time())
    }

    pub fn each(self, operations: usize) -> Nanos {
        Ok((thread_cpu_time() - self.0).as_nanos() as f64 / operations as f64)
    }
}

/// Times `count` calls of `operation`, which says whether its result was right.
pub async fn repeat(count: usize, mut operation: impl AsyncFnMut(usize) -> Result<bool>) -> Nanos {
    let watch = Stopwatch::start();
    for index in 0..count {
        anyhow::ensure!(operation(index).await?, "operation {index} had a wrong result");
    }
    watch.each(count)
}

/// As [`repeat`], outside a task.
pub fn repeat_now(count: usize, mut operation: impl FnMut(usize) -> Result<bool>) -> Nanos {
    futures_lite::future::block_on(repeat(count, async |index| operation(index)))
}

pub fn ensure_succeeded(tasks: Vec<TrialTask>) -> Result<()> {
    for mut task in tasks {
        task.try_join().context("a task is alive")???;
    }
    Ok(())
}

pub fn plain(_index: usize) -> Builder {
    Builder::new()
}

/// Cycles through the eight priorities.
pub fn level(index: usize) -> Priority {
    Priority::new((index % Priority::LEVELS) as u8).expect("it is below the number of levels")
}

/// A pseudo-random duration below a second, which depends only on the index.
pub fn scattered(index: usize) -> Duration {
    Duration::from_nanos(fastrand::Rng::with_seed(index as u64).u64(1..1_000_000_000))
}

/// The order in which waiters are cancelled or locks released. `c/sweep/waits.c` has the same
/// three.
#[derive(Clone, Copy)]
pub enum Order {
    Oldest,
    Newest,
    Shuffled,
}

impl Order {
    pub const NAMED: [(Self, &str); 3] =
        [(Self::Oldest, "oldest"), (Self::Newest, "newest"), (Self::Shuffled, "shuffled")];

    pub fn arrange<T>(self, items: &mut [T]) {
        match self {
            Self::Oldest => {}
            Self::Newest => items.reverse(),
            Self::Shuffled => fastrand::Rng::with_seed(1).shuffle(items),
        }
    }
}
