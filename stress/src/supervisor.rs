//! Runs a job to completion through successive tasks of random form and priority. Most of those
//! tasks are cancelled, timed out or otherwise disturbed.

use std::io::{self, ErrorKind};
use std::mem;
use std::sync::{Arc, Mutex};

use onbeat::runtime::{RemoteJoinHandle, Spawner};
use onbeat::task::{self, CancelToken, JoinError, JoinHandle, SpawnError};
use onbeat::{pool, time};

use crate::chaos::Chaos;
use crate::faults;
use crate::job::{Attempt, Job, JobState};
use crate::lifecycle::Lifecycle;
use crate::stats::{Op, OpStatus, Stat};

#[derive(Clone, Copy)]
pub enum Form {
    Async,
    Fiber,
    Step,
}

impl Form {
    pub fn choose(chaos: &Chaos) -> Self {
        let (form, stat) = chaos.pick(&[
            (Self::Async, Stat::AsyncTask),
            (Self::Fiber, Stat::Fiber),
            (Self::Step, Stat::StepTask),
        ]);
        stat.count();
        form
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Disturbance {
    None,
    Cancel,
    Token,
    Timeout,
    Panic,
    Wake,
    Reprioritise,
}

enum Handle {
    Local(JoinHandle<io::Result<()>>),
    Remote(RemoteJoinHandle<io::Result<()>>),
}

/// Runs the job to completion on this worker.
pub async fn run_locally(chaos: &Chaos, job: impl Job) -> io::Result<()> {
    let spawn = async |form, options, attempt| spawn_locally(form, options, attempt);
    supervise::<dyn Job>(chaos.fork(), Box::new(job), spawn).await
}

/// Runs the job to completion on random workers, so that what it owns moves between threads.
pub async fn run_on_any_worker(chaos: &Chaos, job: impl Job + Send) -> io::Result<()> {
    let placement = chaos.fork();
    let spawn = async |form, options, attempt| match placement.one_in(3) {
        true => spawn_locally(form, options, attempt),
        false => {
            spawn_remotely(&any_worker(&placement).with(options), form, attempt).await.map(Some)
        }
    };
    supervise::<dyn Job + Send>(chaos.fork(), Box::new(job), spawn).await
}

/// Picks a spawner: a specific worker, this one, or the pool as a whole.
pub fn any_worker(chaos: &Chaos) -> Spawner {
    let pool = pool::current().expect("this is a worker");
    match chaos.below(4) {
        0 => Spawner::clone(&pool),
        1 => pool::here().expect("this is a worker"),
        _ => Spawner::clone(&pool.workers()[chaos.below(pool.workers().len())]),
    }
}

/// Returns `None` for a spawn that was refused by a fixed capacity or an injected failure.
pub fn spawned<T>(result: Result<T, SpawnError>) -> io::Result<Option<T>> {
    match result {
        Ok(spawned) => Ok(Some(spawned)),
        Err(error) if is_expected_refusal(&error) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub fn is_expected_refusal(error: &SpawnError) -> bool {
    if let SpawnError::Exhausted(exhausted) = error {
        Stat::FullCapacity.count();
        return !exhausted.is_too_large();
    }
    faults::is_injected(&io::Error::other(error.to_string()))
}

fn spawn_locally<J: Job + ?Sized>(
    form: Form,
    options: task::Builder,
    attempt: Attempt<J>,
) -> io::Result<Option<Handle>> {
    let handle = spawned(match form {
        Form::Async => options.spawn(attempt.into_future()),
        Form::Fiber => options.spawn_fiber(|| attempt.run_as_fiber()),
        Form::Step => options.spawn_step(attempt.into_steps()),
    })?;
    Ok(handle.map(Handle::Local))
}

async fn spawn_remotely(
    worker: &Spawner,
    form: Form,
    attempt: Attempt<dyn Job + Send>,
) -> io::Result<Handle> {
    Stat::SentTask.count();
    Ok(Handle::Remote(match form {
        Form::Async => worker.when_room(|| attempt.into_future(), Spawner::spawn_local).await?,
        Form::Fiber => worker.when_room(|| attempt.run_as_fiber(), Spawner::spawn_fiber).await?,
        Form::Step => worker.when_room(attempt.into_steps(), Spawner::spawn_step).await?,
    }))
}

async fn supervise<J: Job + ?Sized>(
    chaos: Chaos,
    job: Box<J>,
    spawn: impl AsyncFn(Form, task::Builder, Attempt<J>) -> io::Result<Option<Handle>>,
) -> io::Result<()> {
    use Disturbance::{Cancel, Panic, Reprioritise, Timeout, Token, Wake};

    let slot = Arc::new(Mutex::new(JobState::Unfinished(job)));
    loop {
        let disturbance =
            chaos.pick(&[Disturbance::None, Cancel, Token, Timeout, Panic, Wake, Reprioritise]);
        let timeout = (disturbance == Timeout).then(|| chaos.short_delay());
        let attempt = Attempt {
            slot: Arc::clone(&slot),
            chaos: chaos.fork(),
            timeout,
            lifecycle: Lifecycle::new(),
        };
        let (observer, token) = (attempt.lifecycle.observer(), CancelToken::new());
        let mut options = chaos.task_options();
        match disturbance {
            Panic => attempt.chaos.schedule_panic(),
            Token => options = options.cancel_on(&token.child()),
            _ => {}
        }
        let Some(mut handle) = spawn(Form::choose(&chaos), options, attempt).await? else {
            time::sleep(chaos.short_delay()).await;
            continue;
        };
        let joined = match time::timeout(chaos.short_delay(), handle.join()).await {
            Ok(joined) => joined,
            Err(_) => {
                handle.disturb(disturbance, &token, &chaos);
                handle.join().await
            }
        };
        Op::Join.count(OpStatus::Completed);
        match handle {
            Handle::Local(_) => observer.has_run(),
            Handle::Remote(_) => observer.has_run_or_never_will(),
        };
        let is_finished = check_outcome(disturbance, joined)?;
        let state = mem::replace(&mut *slot.lock().unwrap(), JobState::InUse);
        match state {
            JobState::Finished(result) => return result,
            JobState::Unfinished(_) if !is_finished => *slot.lock().unwrap() = state,
            _ => panic!("after {disturbance:?}, a task neither finished nor returned its job"),
        }
    }
}

/// Returns whether the task finished its job, or an error if it ended in a way that its disturbance
/// does not explain.
fn check_outcome(
    disturbance: Disturbance,
    joined: Result<io::Result<()>, JoinError>,
) -> io::Result<bool> {
    let error = match joined {
        Ok(Ok(())) => return Ok(true),
        Err(error) if error.is_panic() && disturbance == Disturbance::Panic => return Ok(false),
        Err(error) if error.spawn_error().is_some_and(is_expected_refusal) => return Ok(false),
        Ok(Err(error)) => error,
        Err(error) => error.into(),
    };
    match disturbance {
        Disturbance::Cancel | Disturbance::Token if onbeat::io::is_cancelled(&error) => {}
        Disturbance::Timeout if error.kind() == ErrorKind::TimedOut => Stat::TaskTimeout.count(),
        Disturbance::Wake if error.kind() == ErrorKind::Interrupted => {}
        _ => return Err(io::Error::other(format!("after {disturbance:?}: {error}"))),
    }
    Ok(false)
}

impl Handle {
    async fn join(&mut self) -> Result<io::Result<()>, JoinError> {
        match self {
            Self::Local(handle) => handle.await,
            Self::Remote(handle) => handle.await,
        }
    }

    fn disturb(&self, disturbance: Disturbance, token: &CancelToken, chaos: &Chaos) {
        match (disturbance, self) {
            (Disturbance::Cancel, Self::Local(handle)) => handle.cancel(),
            (Disturbance::Cancel, Self::Remote(handle)) => handle.cancel(),
            (Disturbance::Token, _) => token.cancel(),
            (Disturbance::Wake, Self::Local(handle)) => _ = handle.task().wake(),
            (Disturbance::Wake, Self::Remote(handle)) => _ = handle.wake(),
            (Disturbance::Reprioritise, Self::Local(handle)) => {
                _ = handle.task().set_priority(chaos.priority());
            }
            _ => return,
        }
        match disturbance {
            Disturbance::Cancel => Stat::Cancel,
            Disturbance::Token => Stat::TokenCancel,
            Disturbance::Wake => Stat::SpuriousWake,
            _ => Stat::PriorityChange,
        }
        .count();
    }
}
