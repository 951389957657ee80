//! Sending tasks to another thread.

use std::panic::Location;
use std::sync::Arc;
use std::{fmt, io};

use super::remote_spawn::{CallTask, LazyTask, RemoteForm, RemoteSpawn};
use crate::driver::inject::{Command, Destination};
use crate::driver::{self, block_thread_on, coop, waiting_level};
use crate::fiber::Fiber;
use crate::sched::{Priority, Promise, RemoteJoinHandle};
use crate::step::{self, Step, StepTask};
use crate::sync::wait_kinds::ROOM;
use crate::task::{self, AsyncTask};
use crate::util::QueueError;

/// Starts tasks, from any thread, on a [runtime](super::Handle) or a [pool](crate::pool::Pool).
///
/// The work goes through a bounded queue. Each priority has its own, so urgent work neither waits
/// behind bulk work nor finds its room taken. A task has the sending task's priority, or
/// [`Priority::NORMAL`] from a plain thread, unless the spawner has [options](Self::with).
///
/// A queue that is full or closed gives the work back, and [`when_room`](Self::when_room) waits
/// instead. While a fixed capacity has no room for a task, the work stays queued.
#[derive(Clone)]
pub struct Spawner {
    destination: Arc<dyn Destination>,
    priority: Option<Priority>,
    /// `None` if there are none but the priority.
    options: Option<Arc<task::Builder>>,
    is_fixed: bool,
    /// The metrics there may count how long a command has waited.
    is_observed: bool,
}

/// Work that a [`Spawner`] did not take, and why.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refused<W> {
    /// The queue for the work's priority is full. The spawner can still be used.
    #[error("the command queue is full")]
    Full(W),
    /// The runtime or pool has shut down, or is shutting down.
    #[error("the runtime or pool has shut down")]
    Closed(W),
}

type Sent<T, W> = Result<RemoteJoinHandle<T>, Refused<W>>;

impl Spawner {
    pub(crate) fn new(destination: Arc<dyn Destination>) -> Self {
        let (is_fixed, is_observed) = (destination.is_fixed(), destination.wants_times());
        Self { is_fixed, is_observed, destination, priority: None, options: None }
    }

    /// A spawner to the same place, whose tasks have these options. If they set no priority, it
    /// keeps this one's.
    #[must_use]
    pub fn with(&self, options: task::Builder) -> Self {
        let priority = options.options.priority.or(self.priority);
        let has_more = options.options.has_rare() || options.stack_size.is_some();
        Self { priority, options: has_more.then(|| Arc::new(options)), ..self.clone() }
    }

    /// A spawner to the same place, whose tasks have this priority.
    #[must_use]
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { priority: Some(priority), ..self.clone() }
    }

    /// Starts an async task.
    #[inline]
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> Sent<F::Output, F>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.send_joinable::<AsyncTask<F>>(future)
    }

    /// Starts an async task whose future need not be `Send`: `make` is called where it will run.
    #[track_caller]
    pub fn spawn_local<M, F>(&self, make: M) -> Sent<F::Output, M>
    where
        M: FnOnce() -> F + Send + 'static,
        F: Future<Output: Send + 'static> + 'static,
    {
        self.send_joinable::<LazyTask<M, F>>(make)
    }

    /// Starts a fiber. Once it has started it never changes thread, so only the closure and its
    /// result have to be `Send`.
    #[track_caller]
    pub fn spawn_fiber<W, T>(&self, work: W) -> Sent<T, W>
    where
        W: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.send_joinable::<Fiber<W, T>>(work)
    }

    /// Starts a step task.
    #[track_caller]
    pub fn spawn_step<S>(&self, step: S) -> Sent<io::Result<()>, S>
    where
        S: FnMut(&mut step::Context<'_>) -> io::Result<Step> + Send + 'static,
    {
        self.send_joinable::<StepTask<S>>(step)
    }

    /// Calls `work` on the runtime's thread, as a task of one poll, and gives a handle to the
    /// result.
    #[track_caller]
    pub fn call<W, T>(&self, work: W) -> Sent<T, W>
    where
        W: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.send_joinable::<CallTask<W>>(work)
    }

    /// As [`call`](Self::call), with no handle. A join handle is one allocation; this makes none
    /// for a closure of up to four words that is aligned to no more than one.
    #[inline]
    #[track_caller]
    pub fn post<W: FnOnce() + Send + 'static>(&self, work: W) -> Result<(), Refused<W>> {
        self.send::<CallTask<W>>(work, Promise::DETACHED)
    }

    /// Calls `send`, which is one of the methods above, and while the queue is full waits for room
    /// and calls it again.
    ///
    /// ```
    /// use onbeat::runtime::Spawner;
    ///
    /// async fn double(there: &Spawner, number: u32) -> std::io::Result<u32> {
    ///     let task = there.when_room(move || number * 2, Spawner::call).await?;
    ///     Ok(task.await?)
    /// }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the work was not sent, and is dropped.
    pub async fn when_room<W, R>(
        &self,
        work: W,
        send: impl Fn(&Self, W) -> Result<R, Refused<W>>,
    ) -> Result<R, Refused<W>> {
        coop::proceed().await;
        let mut work = match send(self, work) {
            Err(Refused::Full(work)) => Some(work),
            sent => return sent,
        };
        // The queue that is waited for must stay the one that is sent to.
        let priority = self.priority();
        let fixed = self.with_priority(priority);
        let attempt = || match send(&fixed, work.take()?) {
            Err(Refused::Full(refused)) => {
                work = Some(refused);
                None
            }
            sent => Some(sent),
        };
        let subscribe = || {
            ROOM.note();
            self.destination.subscribe_to_room(priority)
        };
        self.destination.room(priority).wait_until(waiting_level, attempt, subscribe).await
    }

    /// As [`when_room`](Self::when_room), blocking a plain thread.
    ///
    /// # Panics
    ///
    /// If it has to wait inside a task.
    #[inline]
    #[track_caller]
    pub fn when_room_blocking<W, R>(
        &self,
        work: W,
        send: impl Fn(&Self, W) -> Result<R, Refused<W>>,
    ) -> Result<R, Refused<W>> {
        match send(self, work) {
            Err(Refused::Full(work)) => {
                block_thread_on("when_room_blocking", self.when_room(work, send), || None)
            }
            sent => sent,
        }
    }

    #[inline]
    fn priority(&self) -> Priority {
        let inherited =
            || driver::with(|driver| driver.map(|driver| driver.scheduler().spawn_priority()));
        self.priority.or_else(inherited).unwrap_or_default()
    }

    #[inline]
    #[track_caller]
    fn send_joinable<B: RemoteForm>(&self, work: B::Work) -> Sent<B::Output, B::Work> {
        let (promise, handle) = Promise::new(self.is_fixed);
        self.send::<B>(work, promise).map(|()| handle)
    }

    #[inline]
    #[track_caller]
    fn send<B: RemoteForm>(
        &self,
        work: B::Work,
        promise: Promise<B::Output>,
    ) -> Result<(), Refused<B::Work>> {
        let (options, site) = (self.options.clone(), Location::caller());
        // Options may have a deadline.
        let is_timed = options.is_some() || self.is_observed;
        let command =
            Command::new(RemoteSpawn::<B> { work: Some(work), promise, options, site }, is_timed);
        self.destination.send(self.priority(), command).map_err(|(error, mut command)| {
            let work = command.work().downcast_mut().and_then(Option::take);
            let work = work.expect("this is the command that was sent");
            match error {
                QueueError::WouldBlock => Refused::Full(work),
                QueueError::Closed => Refused::Closed(work),
            }
        })
    }
}

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawner").field("priority", &self.priority).finish_non_exhaustive()
    }
}

impl<W> Refused<W> {
    /// The work that was not taken.
    pub fn into_inner(self) -> W {
        let (Self::Full(work) | Self::Closed(work)) = self;
        work
    }
}

impl<W> fmt::Debug for Refused<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::Closed(_) => "Closed(..)",
        })
    }
}

impl<W> From<Refused<W>> for io::Error {
    fn from(refused: Refused<W>) -> Self {
        match refused {
            Refused::Full(_) => Self::new(io::ErrorKind::WouldBlock, Refused::Full(())),
            Refused::Closed(_) => Self::new(io::ErrorKind::BrokenPipe, Refused::Closed(())),
        }
    }
}
