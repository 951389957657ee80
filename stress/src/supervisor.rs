//! Gets a job done by one task after another, of any form and priority, and disturbs most of them.

use std::io::{self, ErrorKind};
use std::mem;
use std::sync::{Arc, Mutex};

use onbeat::runtime::{RemoteJoinHandle, Spawner};
use onbeat::task::{self, CancelToken, JoinError, JoinHandle, SpawnError};
use onbeat::{pool, time};

use crate::chaos::Dice;
use crate::faults;
use crate::job::{Attempt, Job, Progress};
use crate::lifecycle::Life;
use crate::stats::{Ending, Event, Op};

#[derive(Clone, Copy)]
pub enum Form {
    Async,
    Fiber,
    Step,
}

impl Form {
    pub fn choose(dice: &Dice) -> Self {
        let (form, event) = dice.pick(&[
            (Self::Async, Event::AsyncTask),
            (Self::Fiber, Event::Fiber),
            (Self::Step, Event::StepTask),
        ]);
        event.count();
        form
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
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

/// Gets the job done on this worker.
pub async fn here(dice: &Dice, job: impl Job) -> io::Result<()> {
    let spawn = async |form, options, attempt| spawn_here(form, options, attempt);
    supervise::<dyn Job>(dice.fork(), Box::new(job), spawn).await
}

/// Gets the job done on any workers, so that what it holds keeps changing thread.
pub async fn anywhere(dice: &Dice, job: impl Job + Send) -> io::Result<()> {
    let places = dice.fork();
    let spawn = async |form, options, attempt| match places.one_in(3) {
        true => spawn_here(form, options, attempt),
        false => send(&any_worker(&places).with(options), form, attempt).await.map(Some),
    };
    supervise::<dyn Job + Send>(dice.fork(), Box::new(job), spawn).await
}

/// A named worker, the least busy one, or whichever takes the work first.
pub fn any_worker(dice: &Dice) -> Spawner {
    let pool = pool::current().expect("this is a worker");
    match dice.below(4) {
        0 => Spawner::clone(&pool),
        1 => pool::here().expect("this is a worker"),
        _ => Spawner::clone(&pool.workers()[dice.below(pool.workers().len())]),
    }
}

/// Gives `None` for a spawn that a fixed capacity or an injected failure refused.
pub fn spawned<T>(result: Result<T, SpawnError>) -> io::Result<Option<T>> {
    match result {
        Ok(spawned) => Ok(Some(spawned)),
        Err(error) if is_excused(&error) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub fn is_excused(error: &SpawnError) -> bool {
    if let SpawnError::Exhausted(exhausted) = error {
        Event::FullCapacity.count();
        return !exhausted.is_too_large();
    }
    faults::explain(&io::Error::other(error.to_string()))
}

fn spawn_here<J: Job + ?Sized>(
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

async fn send(there: &Spawner, form: Form, attempt: Attempt<dyn Job + Send>) -> io::Result<Handle> {
    Event::SentTask.count();
    Ok(Handle::Remote(match form {
        Form::Async => there.when_room(|| attempt.into_future(), Spawner::spawn_local).await?,
        Form::Fiber => there.when_room(|| attempt.run_as_fiber(), Spawner::spawn_fiber).await?,
        Form::Step => there.when_room(attempt.into_steps(), Spawner::spawn_step).await?,
    }))
}

async fn supervise<J: Job + ?Sized>(
    dice: Dice,
    job: Box<J>,
    spawn: impl AsyncFn(Form, task::Builder, Attempt<J>) -> io::Result<Option<Handle>>,
) -> io::Result<()> {
    use Trouble::{Cancel, Panic, Reprioritise, Timeout, Token, Wake};

    let shelf = Arc::new(Mutex::new(Progress::Unfinished(job)));
    loop {
        let trouble =
            dice.pick(&[Trouble::None, Cancel, Token, Timeout, Panic, Wake, Reprioritise]);
        let timeout = (trouble == Timeout).then(|| dice.moment());
        let attempt =
            Attempt { shelf: Arc::clone(&shelf), dice: dice.fork(), timeout, life: Life::new() };
        let (witness, token) = (attempt.life.witness(), CancelToken::new());
        let mut options = dice.task_options();
        match trouble {
            Panic => attempt.dice.light_fuse(),
            Token => options = options.cancel_on(&token.child()),
            _ => {}
        }
        let Some(mut handle) = spawn(Form::choose(&dice), options, attempt).await? else {
            time::sleep(dice.moment()).await;
            continue;
        };
        let joined = match time::timeout(dice.moment(), handle.join()).await {
            Ok(joined) => joined,
            Err(_) => {
                handle.disturb(trouble, &token, &dice);
                handle.join().await
            }
        };
        Op::Join.count(Ending::Completed);
        match handle {
            Handle::Local(_) => witness.has_run(),
            Handle::Remote(_) => witness.has_run_or_never_will(),
        };
        let is_finished = explain(trouble, joined)?;
        let progress = mem::replace(&mut *shelf.lock().unwrap(), Progress::InUse);
        match progress {
            Progress::Finished(result) => return result,
            Progress::Unfinished(_) if !is_finished => *shelf.lock().unwrap() = progress,
            _ => panic!("a task that met {trouble:?} has neither finished nor left its job"),
        }
    }
}

/// Whether the task says that it has finished. An error if it met a fate that nobody meant for it.
fn explain(trouble: Trouble, joined: Result<io::Result<()>, JoinError>) -> io::Result<bool> {
    let error = match joined {
        Ok(Ok(())) => return Ok(true),
        Err(error) if error.is_panic() && trouble == Trouble::Panic => return Ok(false),
        Err(error) if error.spawn_error().is_some_and(is_excused) => return Ok(false),
        Ok(Err(error)) => error,
        Err(error) => error.into(),
    };
    match trouble {
        Trouble::Cancel | Trouble::Token if onbeat::io::is_cancelled(&error) => {}
        Trouble::Timeout if error.kind() == ErrorKind::TimedOut => Event::TaskTimeout.count(),
        Trouble::Wake if error.kind() == ErrorKind::Interrupted => {}
        _ => return Err(io::Error::other(format!("a task that met {trouble:?} gave: {error}"))),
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

    fn disturb(&self, trouble: Trouble, token: &CancelToken, dice: &Dice) {
        match (trouble, self) {
            (Trouble::Cancel, Self::Local(handle)) => handle.cancel(),
            (Trouble::Cancel, Self::Remote(handle)) => handle.cancel(),
            (Trouble::Token, _) => token.cancel(),
            (Trouble::Wake, Self::Local(handle)) => _ = handle.task().wake(),
            (Trouble::Wake, Self::Remote(handle)) => _ = handle.wake(),
            (Trouble::Reprioritise, Self::Local(handle)) => {
                _ = handle.task().set_priority(dice.priority());
            }
            _ => return,
        }
        match trouble {
            Trouble::Cancel => Event::Cancel,
            Trouble::Token => Event::TokenCancel,
            Trouble::Wake => Event::SpuriousWake,
            _ => Event::PriorityChange,
        }
        .count();
    }
}
