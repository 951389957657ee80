//! A worker's thread, and what its tasks can ask of it.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::{io, thread};

use super::admission::Admission;
use super::local_queue::LocalQueue;
use super::shared::{Shared, ThisWorker};
use super::{Handle, WorkerReport};
use crate::driver::inject::Command;
use crate::runtime::{self, Refused, RemoteJoinHandle, Spawner};
use crate::sys;
use crate::util::{reserve_touched, unwind};

thread_local! {
    static WORKER: RefCell<Option<Rc<Worker>>> = const { RefCell::new(None) };
    static STATE: RefCell<Option<Rc<dyn Any>>> = const { RefCell::new(None) };
}

struct Worker {
    index: usize,
    pool: Handle,
    here: Spawner,
}

#[inline]
fn worker() -> Option<Rc<Worker>> {
    WORKER.try_with(|worker| worker.borrow().clone()).ok()?
}

/// The pool that this thread is a worker of.
pub fn current() -> Option<Handle> {
    worker().map(|worker| worker.pool.clone())
}

/// Which of its pool's workers this thread is.
pub fn worker_index() -> Option<usize> {
    worker().map(|worker| worker.index)
}

/// This worker's [state](super::Builder::build_with). `None` outside a worker, or if it is no `S`.
pub fn state<S: 'static>() -> Option<Rc<S>> {
    STATE.try_with(|state| state.borrow().clone()).ok()??.downcast().ok()
}

/// Spawns on this worker, unless an idle one takes the work first. `None` outside a worker.
///
/// This is the cheapest way to split a job. The worker starts its newest work first, so a tree of
/// tasks is walked depth first and stays small.
pub fn here() -> Option<Spawner> {
    worker().map(|worker| worker.here.clone())
}

/// Starts an async task [`here`].
///
/// # Panics
///
/// Outside a worker.
#[inline]
#[track_caller]
pub fn spawn<F>(future: F) -> Result<RemoteJoinHandle<F::Output>, Refused<F>>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    worker().expect("`pool::spawn` was called outside a pool's worker").here.spawn(future)
}

/// Starts a fiber [`here`].
///
/// # Panics
///
/// Outside a worker.
#[track_caller]
pub fn spawn_fiber<W, T>(work: W) -> Result<RemoteJoinHandle<T>, Refused<W>>
where
    W: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    worker().expect("`pool::spawn_fiber` was called outside a pool's worker").here.spawn_fiber(work)
}

/// What makes a worker's runtime and state, and turns that into its output.
pub(super) struct WorkerSetup<I, F> {
    pub(super) runtime: Box<dyn Fn(usize) -> runtime::Builder + Send + Sync>,
    pub(super) init: I,
    pub(super) finish: F,
}

/// `None` from a worker that never ran.
pub(super) struct Thread<R>(thread::JoinHandle<Option<WorkerReport<R>>>);

impl<R> Thread<R> {
    pub(super) fn is_current(&self) -> bool {
        self.0.thread().id() == thread::current().id()
    }

    pub(super) fn join(self) -> thread::Result<Option<WorkerReport<R>>> {
        self.0.join()
    }
}

/// The pool's side of a worker's start-up. Dropping it before [`go`](Self::go) ends the worker.
pub(super) struct Startup {
    built: mpsc::Receiver<io::Result<(runtime::Handle, LocalQueue<Command>)>>,
    shared: mpsc::Sender<Arc<Shared>>,
    initialised: mpsc::Receiver<io::Result<()>>,
    go: mpsc::Sender<()>,
}

fn heard<T, Panic>(answer: Result<io::Result<T>, Panic>) -> io::Result<T> {
    answer.unwrap_or_else(|_| Err(io::Error::other("it panicked")))
}

impl Startup {
    pub(super) fn runtime(&self) -> io::Result<(runtime::Handle, LocalQueue<Command>)> {
        heard(self.built.recv())
    }

    pub(super) fn initialise(&self, shared: &Arc<Shared>) {
        let _has_ended = self.shared.send(Arc::clone(shared));
    }

    pub(super) fn initialised(&self) -> io::Result<()> {
        heard(self.initialised.recv())
    }

    pub(super) fn go(self) {
        let _has_ended = self.go.send(());
    }
}

pub(super) fn start<S, R, I, F>(
    name: &str,
    index: usize,
    setup: Arc<WorkerSetup<I, F>>,
) -> io::Result<(Thread<R>, Startup)>
where
    S: 'static,
    R: Send + 'static,
    I: Fn(usize) -> io::Result<S> + Send + Sync + 'static,
    F: Fn(&S) -> R + Send + Sync + 'static,
{
    let ((tell_built, built), (shared, hear_shared)) =
        (mpsc::channel(), mpsc::channel::<Arc<Shared>>());
    let ((tell_initialised, initialised), (go, hear_go)) = (mpsc::channel(), mpsc::channel());
    let run = move || {
        let runtime = tell(
            &tell_built,
            (setup.runtime)(index).build().and_then(|runtime| {
                let parts = (runtime.handle(), local_queue_for(&runtime)?);
                Ok((runtime, parts))
            }),
        )?;
        let shared = hear_shared.recv().ok()?;
        runtime.driver.injector().join_pool(Box::new(Admission::new(Arc::clone(&shared), index)));
        let here = Spawner::new(Arc::new(ThisWorker { shared: Arc::clone(&shared), index }));
        WORKER.set(Some(Rc::new(Worker { index, pool: Handle::new(Arc::clone(&shared)), here })));

        let state = unwind::catch(|| runtime.enter(|| (setup.init)(index)));
        let state = tell(&tell_initialised, heard(state).map(|state| (Rc::new(state), ())));
        // A worker whose `init` failed keeps its runtime open until the pool has decided. Otherwise
        // another worker's `init` could fail to spawn on it, and that error would be the one reported.
        let state = hear_go.recv().ok().and(state)?;
        STATE.set(Some(Rc::clone(&state) as Rc<dyn Any>));

        // Only the pool's own end stops a worker for good.
        let grace = loop {
            match shared.grace.get() {
                Some(&grace) => break grace,
                None => runtime.run_until_stopped(),
            }
        };
        let tasks = runtime.shutdown(grace);
        STATE.take();
        Some(WorkerReport { tasks, output: (setup.finish)(&state) })
    };
    Ok((Thread(sys::start_worker(name, run)?), Startup { built, shared, initialised, go }))
}

/// Tells the pool how a step went. Gives the worker's own part, if it may go on.
fn tell<Kept, Told>(
    pool: &mpsc::Sender<io::Result<Told>>,
    step: io::Result<(Kept, Told)>,
) -> Option<Kept> {
    match step {
        Ok((kept, told)) => pool.send(Ok(told)).ok().map(|()| kept),
        Err(error) => pool.send(Err(error)).ok().and(None),
    }
}

fn local_queue_for(runtime: &runtime::Runtime) -> io::Result<LocalQueue<Command>> {
    let local_queue = LocalQueue::new(runtime.driver.injector().capacity());
    if runtime.driver.scheduler().allocator().is_fixed() {
        local_queue.preallocate(|capacity| {
            let mut room = Vec::new();
            reserve_touched(&mut room, capacity).map(|()| room)
        })?;
    }
    Ok(local_queue)
}
