//! What a step is handed: why it was called, and the means to say what it waits for.

use std::cell::OnceCell;
use std::pin::Pin;
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, io};

use super::operation::Operation;
use super::waits::Waits;
use crate::driver::Driver;
use crate::io::{AsDescriptor, Interest, RawDescriptor};
use crate::sched::{Exhausted, Task, TaskRef, Time};
use crate::sync::{OwnedPermit, Semaphore};
use crate::sys::raw_descriptor;
use crate::time::{Tick, Ticker};

/// Why a step is being called.
#[derive(Default)]
pub(super) struct Reasons {
    /// The time of this call, once something has needed it.
    pub(super) now: OnceCell<Time>,
    pub(super) was_woken: bool,
    pub(super) timed_out: bool,
    pub(super) tick: Option<Tick>,
    /// The reactor's list of ready descriptors is this call's.
    pub(super) has_descriptors: bool,
    pub(super) completed: Option<Operation>,
}

impl Reasons {
    #[inline]
    pub(super) fn any(&self) -> bool {
        self.was_woken || self.timed_out || self.tick.is_some()
    }
}

/// A step's view of one call.
///
/// The `wait_` methods add up: after [`Step::Wait`](super::Step::Wait) the step is called when the
/// first of them happens. They hold for one wait, so a step asks again in each call.
pub struct Context<'a> {
    driver: &'a Driver,
    task: Task<'a>,
    waits: &'a mut Waits,
    reasons: &'a mut Reasons,
}

impl<'a> Context<'a> {
    #[inline]
    pub(super) fn new(
        driver: &'a Driver,
        task: Task<'a>,
        waits: &'a mut Waits,
        reasons: &'a mut Reasons,
    ) -> Self {
        Self { driver, task, waits, reasons }
    }

    /// Where to go on: zero at first, and then what [`resume_at`](Self::resume_at) last set.
    #[inline]
    pub fn resume_point(&self) -> u32 {
        self.waits.resume_point
    }

    /// Sets the resume point of later calls.
    #[inline]
    pub fn resume_at(&mut self, point: u32) {
        self.waits.resume_point = point;
    }

    /// The monotonic time of this call. It stays the same throughout the call.
    #[inline]
    pub fn now(&self) -> Instant {
        self.time().into()
    }

    /// The wall clock, in milliseconds since 1970 began in UTC. It can jump, so wait by
    /// [`now`](Self::now).
    pub fn wall_clock_ms(&self) -> u64 {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        since_1970.as_millis() as u64
    }

    /// This task, for instance to give to whoever will wake or remove it.
    pub fn task(&self) -> TaskRef {
        TaskRef::new(self.task)
    }

    /// Waits until a read or an accept on `io` would not block. This is level-triggered: what a
    /// step leaves unread wakes it again.
    ///
    /// `io` may be a socket of this crate or any other descriptor, and should be non-blocking. A
    /// regular file is always ready.
    ///
    /// # Errors
    ///
    /// If the system refuses to watch it.
    #[inline]
    pub fn wait_readable(&mut self, io: &impl AsDescriptor) -> io::Result<()> {
        self.wait_descriptor(raw_descriptor(io), Interest::Read)
    }

    /// Waits until a write to `io` would not block. See [`wait_readable`](Self::wait_readable).
    #[inline]
    pub fn wait_writable(&mut self, io: &impl AsDescriptor) -> io::Result<()> {
        self.wait_descriptor(raw_descriptor(io), Interest::Write)
    }

    /// Waits for a descriptor by its number. See [`wait_readable`](Self::wait_readable).
    #[inline]
    pub fn wait_descriptor(
        &mut self,
        descriptor: RawDescriptor,
        interest: Interest,
    ) -> io::Result<()> {
        self.waits.descriptors.add(self.driver, self.task, descriptor, interest)
    }

    /// Waits until `deadline` at the latest.
    #[inline]
    pub fn wait_until(&mut self, deadline: Instant) {
        self.waits.until = self.waits.until.min(deadline.into());
    }

    /// Waits for at most `duration` after the [time of this call](Self::now).
    #[inline]
    pub fn wait_for(&mut self, duration: Duration) {
        self.waits.until = self.waits.until.min(self.time() + duration);
    }

    /// Calls the step every `period` from now, without drift, whatever else it waits for.
    /// Ticks that an overrun leaves behind are skipped and [counted](Tick::missed).
    ///
    /// This lasts until [`stop_recurring`](Self::stop_recurring). Asking again for the same period
    /// keeps the beat.
    pub fn every(&mut self, period: Duration) {
        if self.waits.ticker.as_ref().is_none_or(|ticker| ticker.period != period) {
            self.waits.ticker = Some(Ticker::new(self.time() + period, period));
        }
    }

    /// Ends what [`every`](Self::every) began.
    pub fn stop_recurring(&mut self) {
        self.waits.ticker = None;
    }

    /// Waits for any future that owns what it uses, such as `async move { rx.recv().await }`. The
    /// runtime keeps and polls it, and the next call can take its [`output`](Self::output).
    ///
    /// If something else ends the wait first, the future is dropped, which cancels it. A call can
    /// wait on one future; a second replaces the first.
    ///
    /// # Errors
    ///
    /// If a fixed capacity has no [scratch](crate::runtime::Capacity::scratch) for it.
    pub fn wait_on<F: IntoFuture<IntoFuture: 'static>>(
        &mut self,
        future: F,
    ) -> Result<(), Exhausted> {
        // The old one goes first, to make room.
        self.waits.operation = None;
        self.waits.operation = Some(Operation::new(self.driver, future.into_future())?);
        Ok(())
    }

    /// Takes the output of the future that the last call [waited on](Self::wait_on), if it has
    /// completed. An output that is not taken is dropped after this call.
    ///
    /// # Panics
    ///
    /// If `T` is not the type of that output.
    #[track_caller]
    pub fn output<T: 'static>(&mut self) -> Option<T> {
        Some(self.reasons.completed.take()?.into_output())
    }

    /// Waits for `count` permits of `semaphore`, queued with its other waiters. The step is not called
    /// meanwhile. The next call takes them with [`permit`](Self::permit), or else they go back.
    ///
    /// # Errors
    ///
    /// As for [`wait_on`](Self::wait_on), which this uses.
    pub fn wait_semaphore(&mut self, semaphore: &Semaphore, count: usize) -> Result<(), Exhausted> {
        self.wait_on(semaphore.acquire_many_owned(count))
    }

    /// Takes the permits that the last call [waited for](Self::wait_semaphore), if they have come.
    /// [`forget`](OwnedPermit::forget) uses them up.
    #[track_caller]
    pub fn permit(&mut self) -> Option<OwnedPermit> {
        self.output()
    }

    /// Polls a future that the step keeps, such as a [`JoinHandle`](crate::task::JoinHandle) or a
    /// boxed operation. If it is pending, the step is called again when it can make progress.
    pub fn poll<F: Future + Unpin>(&mut self, future: &mut F) -> Poll<F::Output> {
        let waker = self.waker();
        Pin::new(future).poll(&mut task::Context::from_waker(&waker))
    }

    /// A waker that ends the wait that this call answers with. It works from any thread. A step that
    /// takes it can also be called for no reason, as a future can be polled.
    pub fn waker(&mut self) -> Waker {
        self.waits.has_shared_waker = true;
        Waker::clone(&self.task.waker())
    }

    /// Whether the last call waited to read `io`, and it is ready.
    #[inline]
    pub fn is_readable(&self, io: &impl AsDescriptor) -> bool {
        self.is_ready(raw_descriptor(io), Interest::Read)
    }

    /// Whether the last call waited to write `io`, and it is ready.
    #[inline]
    pub fn is_writable(&self, io: &impl AsDescriptor) -> bool {
        self.is_ready(raw_descriptor(io), Interest::Write)
    }

    /// Whether the last call waited for this descriptor and interest, and it is ready.
    pub fn is_ready(&self, descriptor: RawDescriptor, interest: Interest) -> bool {
        self.reasons.has_descriptors
            && self.driver.reactor().ready().binary_search(&(descriptor, interest)).is_ok()
    }

    /// The descriptor waits of the last call that are ready, in order of their numbers.
    pub fn ready(&self) -> impl Iterator<Item = (RawDescriptor, Interest)> + use<'a> {
        let reactor = Some(self.driver.reactor()).filter(|_| self.reasons.has_descriptors);
        (0..).map_while(move |index| reactor?.ready().get(index).copied())
    }

    /// Whether the time that the last call waited for has come.
    pub fn timed_out(&self) -> bool {
        self.reasons.timed_out
    }

    /// The tick of [`every`](Self::every) that this call is for, if any.
    pub fn tick(&self) -> Option<Tick> {
        self.reasons.tick
    }

    /// Whether [`TaskRef::wake`] was called since the last call began.
    pub fn was_woken(&self) -> bool {
        self.reasons.was_woken
    }

    #[inline]
    fn time(&self) -> Time {
        *self.reasons.now.get_or_init(|| self.driver.clock().now())
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("task", &self.task())
            .field("resume_point", &self.resume_point())
            .finish_non_exhaustive()
    }
}
