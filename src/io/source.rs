//! A non-blocking descriptor, and the one loop that turns a system call on it into an operation.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::{AsDescriptor, Interest};
use crate::driver::coop::{self, Deferred};
use crate::driver::{self, Driver};
use crate::reactor::{Drained, Readiness, Registration, Waiter};
use crate::sched::is_task_waker;
use crate::sys::raw_descriptor;
use crate::util::WaitKey;

/// A stale edge can make two calls in a row block. More means a descriptor that the poller cannot
/// watch and always calls ready, which must not hold the thread.
const CALLS_PER_POLL: usize = 4;

/// What one system call gave, and whether it left the descriptor drained although it succeeded.
pub(crate) struct Call<T> {
    pub(crate) result: io::Result<T>,
    pub(crate) was_short_read: bool,
}

/// What a closure that makes a system call may return.
pub(crate) trait Outcome {
    type Value;

    fn into_call(self) -> Call<Self::Value>;
}

impl<T> Outcome for Call<T> {
    type Value = T;

    #[inline]
    fn into_call(self) -> Self {
        self
    }
}

impl<T> Outcome for io::Result<T> {
    type Value = T;

    #[inline]
    fn into_call(self) -> Call<T> {
        Call { result: self, was_short_read: false }
    }
}

impl<T> Call<T> {
    #[inline]
    fn drained(&self) -> Drained {
        match &self.result {
            Ok(_) if self.was_short_read => Drained::ShortRead,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Drained::WouldBlock,
            _ => Drained::No,
        }
    }
}

/// Owns a non-blocking descriptor. It is tied to no runtime until it first has to wait.
pub(crate) struct Source<T> {
    /// First, so that it is dropped before the descriptor is closed.
    registration: Registration,
    deferred: [Deferred; Interest::COUNT],
    io: T,
}

/// One future's wait, which ends when it is dropped.
struct Wait<'a> {
    registration: &'a Registration,
    interest: Interest,
    key: Option<WaitKey>,
}

impl Drop for Wait<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.registration.cancel(self.interest, key);
        }
    }
}

/// The future of [`Source::io`]. It is meant to be inlined, as every frame between a task and its
/// system call costs a mispredicted return.
struct Operation<'a, T, F> {
    source: &'a Source<T>,
    wait: Wait<'a>,
    call: F,
}

impl<T, F> Unpin for Operation<'_, T, F> {}

impl<T, C: Outcome, F: FnMut(&T) -> C> Future for Operation<'_, T, F> {
    type Output = io::Result<C::Value>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { source, wait, call } = self.get_mut();
        source.poll_with(wait.interest, Some(&mut wait.key), cx, call)
    }
}

impl<T: AsDescriptor> Source<T> {
    /// Fails if the current runtime has no room for another descriptor.
    pub(crate) fn new(io: T) -> io::Result<Self> {
        let registration = Registration::new(raw_descriptor(&io));
        let source = Self { registration, deferred: Default::default(), io };
        driver::with(|driver| {
            driver.map_or(Ok(()), |driver| source.registration.reserve(driver.reactor()))
        })?;
        Ok(source)
    }
}

impl<T> Source<T> {
    #[inline]
    pub(crate) fn get_ref(&self) -> &T {
        &self.io
    }

    pub(crate) fn into_inner(self) -> T {
        self.io
    }

    /// Makes `call` until it does not block, waiting for `interest` in between. It is made only
    /// inside a poll that then returns its result, so dropping the future loses nothing.
    #[inline]
    pub(crate) fn io<R, C: Outcome<Value = R>>(
        &self,
        interest: Interest,
        call: impl FnMut(&T) -> C,
    ) -> impl Future<Output = io::Result<R>> {
        Operation { source: self, wait: self.wait(interest), call }
    }

    /// As [`io`](Self::io), for the traits whose methods have no future to keep a wait in.
    #[inline]
    pub(crate) fn poll_io<R, C: Outcome<Value = R>>(
        &self,
        interest: Interest,
        cx: &Context<'_>,
        call: impl FnMut(&T) -> C,
    ) -> Poll<io::Result<R>> {
        self.poll_with(interest, None, cx, call)
    }

    /// A read with no room, which is ready at once but still spends budget.
    pub(crate) fn read_nothing(&self) -> impl Future<Output = io::Result<usize>> {
        poll_fn(|cx| self.poll_read_nothing(cx))
    }

    #[cold]
    pub(crate) fn poll_read_nothing(&self, cx: &Context<'_>) -> Poll<io::Result<usize>> {
        self.budgeted(Interest::Read, cx, |_| Poll::Ready(Ok(0)))
    }

    /// Makes `call` once.
    #[inline]
    pub(crate) fn try_io<R, C: Outcome<Value = R>>(
        &self,
        interest: Interest,
        call: impl FnOnce(&T) -> C,
    ) -> io::Result<R> {
        let call = call(&self.io).into_call();
        if call.drained() != Drained::No {
            driver::with(|driver| {
                if let Some(driver) = driver {
                    self.registration.publish(driver.reactor(), interest, call.drained());
                }
            });
        }
        call.result
    }

    /// Waits until a call for `interest` would not block.
    pub(crate) fn ready(&self, interest: Interest) -> impl Future<Output = io::Result<()>> {
        let mut wait = self.wait(interest);
        poll_fn(move |cx| {
            let wait = &mut wait;
            self.budgeted(interest, cx, |driver| {
                let here = driver
                    .map(|driver| driver.reactor_for(self.registration.descriptor(), interest));
                self.registration.poll_level(here, interest, &mut wait.key, cx.waker())
            })
        })
    }

    /// Fails if a fixed capacity has no room for a descriptor beside this one. A listener asks
    /// before it accepts, so that the client stays in the backlog.
    #[inline]
    pub(crate) fn check_room_for_another(&self) -> io::Result<()> {
        driver::with(|driver| {
            driver.map_or(Ok(()), |driver| {
                self.registration
                    .reserve(driver.reactor())
                    .and_then(|()| driver.reactor().check_room())
            })
        })
    }

    /// Backs off for a moment from calls that fail although the descriptor is ready, so as not to spin.
    pub(crate) fn pause(&self, interest: Interest) {
        driver::with(|driver| {
            if let Some(driver) = driver {
                driver.back_off(&self.registration, interest);
            }
        });
    }

    /// Lets `swap` put another file under the descriptor's number. Waiters go on with that one.
    #[cfg(unix)]
    pub(crate) fn replace<R>(&self, swap: impl FnOnce(&T) -> R) -> R {
        self.registration.replace(|| swap(&self.io))
    }

    #[inline]
    fn wait(&self, interest: Interest) -> Wait<'_> {
        Wait { registration: &self.registration, interest, key: None }
    }

    #[inline]
    fn poll_with<R, C: Outcome<Value = R>>(
        &self,
        interest: Interest,
        mut key: Option<&mut Option<WaitKey>>,
        cx: &Context<'_>,
        mut call: impl FnMut(&T) -> C,
    ) -> Poll<io::Result<R>> {
        self.budgeted(interest, cx, |driver| {
            let mut readiness = self.registration.readiness(interest);
            for _ in 0..CALLS_PER_POLL {
                if readiness.is_drained() {
                    readiness = ready!(poll_edge(
                        &self.registration,
                        driver,
                        interest,
                        readiness,
                        key.as_deref_mut(),
                        cx
                    ))?;
                }
                let call = call(&self.io).into_call();
                let drained = call.drained();
                if drained != Drained::No {
                    readiness = readiness.with(drained);
                    self.registration.set_readiness(interest, readiness);
                }
                if drained != Drained::WouldBlock {
                    return Poll::Ready(call.result);
                }
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
    }

    /// Polls an operation if the task's budget allows, and charges the task when it completes.
    #[inline]
    fn budgeted<R>(
        &self,
        interest: Interest,
        cx: &Context<'_>,
        poll: impl FnOnce(Option<&Driver>) -> Poll<R>,
    ) -> Poll<R> {
        driver::with(|driver| {
            if let Some(driver) = driver {
                ready!(coop::poll_proceed_to_io(driver, &self.deferred[interest as usize], cx));
            }
            let output = ready!(poll(driver));
            if let Some(driver) = driver {
                coop::spend(driver);
            }
            Poll::Ready(output)
        })
    }
}

/// The part of an operation that is the same for all, and is kept out of line.
#[inline(never)]
fn poll_edge(
    registration: &Registration,
    driver: Option<&Driver>,
    interest: Interest,
    known: Readiness,
    key: Option<&mut Option<WaitKey>>,
    cx: &Context<'_>,
) -> Poll<io::Result<Readiness>> {
    let waiter = key.map_or(Waiter::Keyless(is_task_waker), Waiter::Keyed);
    let here = driver.map(|driver| driver.reactor_for(registration.descriptor(), interest));
    let fresh = ready!(registration.poll_edge(here, interest, known, waiter, cx.waker()))?;
    registration.set_readiness(interest, fresh);
    Poll::Ready(Ok(fresh))
}
