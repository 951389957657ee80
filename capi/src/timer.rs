//! Timers with callbacks. One that is running is a task that sleeps.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, Waker};
use std::time::Duration;

use onbeat::task::Builder;
use onbeat::time::{Sleep, interval_at, sleep};

use crate::error::status;
use crate::event_loop::{Loop, onbeat_loop};
use crate::handle::{Held, Object, object, onbeat_id};
use crate::raw::{self, UserData, onbeat_call_fn, onbeat_destroy_fn};
use crate::task::{Settings, onbeat_task_options};
use crate::time;

/// A callback that can be started, restarted and stopped.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct onbeat_timer {
    id: onbeat_id,
}

pub(crate) struct Timer {
    pub(crate) home: onbeat_id,
    /// The loop's era in which its task was spawned, while it has one.
    served_in: Cell<Option<u64>>,
    task: Cell<Option<Waker>>,
    /// It was started or stopped since its task last looked.
    has_changed: Cell<bool>,
    /// The first wait and the period, until its task takes them.
    plan: Cell<Option<(Sleep, Option<Duration>)>>,
    callback: extern "C" fn(*mut c_void),
    data: UserData,
    builder: Box<Builder>,
}

object!(Timer, "timer");

impl Timer {
    #[inline]
    fn change(&self, plan: Option<(Sleep, Option<Duration>)>) {
        self.plan.set(plan);
        self.has_changed.set(true);
        self.task.take().into_iter().for_each(Waker::wake);
    }

    /// Calls back after `wait`, unless the plan changes first. Says whether it did.
    async fn fire_after(&self, wait: impl Future) -> bool {
        let mut wait = pin!(wait);
        poll_fn(|cx| {
            if self.has_changed.get() {
                return Poll::Ready(false);
            }
            self.task.set(Some(cx.waker().clone()));
            wait.as_mut().poll(cx).map(|_| {
                (self.callback)(self.data.pointer());
                true
            })
        })
        .await
    }
}

/// A timer's task, in one era of its loop.
struct Service(Held<Timer>, u64);

impl Service {
    async fn run(self) {
        let timer = &*self.0;
        // A callback that cancels all and starts over leaves its plan to a new task.
        while timer.served_in.get() == Some(self.1)
            && let Some((first, period)) = timer.plan.take()
        {
            timer.has_changed.set(false);
            let second =
                period.and_then(|period| Some((first.deadline().checked_add(period)?, period)));
            if timer.fire_after(first).await
                && let Some((second, period)) = second
            {
                let mut ticks = interval_at(second, period);
                while timer.fire_after(ticks.tick()).await {}
            }
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let Self(timer, era) = self;
        if timer.served_in.get() == Some(*era) {
            timer.served_in.set(None);
            timer.task.set(None);
        }
    }
}

/// Makes a timer that is stopped. Its callback has the priority and the deadline of `options`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_timer_create(
    r#loop: onbeat_loop,
    callback: onbeat_call_fn,
    data: *mut c_void,
    destroy: onbeat_destroy_fn,
    options: *const onbeat_task_options,
    timer: Option<&mut onbeat_timer>,
) -> c_int {
    status(|| {
        let data = UserData::new(data, destroy);
        let created = raw::required(timer)?;
        Loop::get(r#loop.id)?;
        let timer = Timer {
            home: r#loop.id,
            served_in: Cell::new(None),
            task: Cell::new(None),
            has_changed: Cell::new(false),
            plan: Cell::new(None),
            callback: raw::callback(callback)?,
            // SAFETY: the header's rule for options.
            builder: Box::new(unsafe { Settings::read(options) }?.detached()?),
            data,
        };
        created.id = timer.insert();
        Ok(())
    })
}

/// Has the callback called after `delay`, never early, and then every `period` without drift,
/// unless that is zero. A timer that is running starts over.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_timer_start(timer: onbeat_timer, delay: i64, period: i64) -> c_int {
    status(|| {
        let (delay, period) = (time::span(delay)?, time::optional_span(period)?);
        let held = Timer::get(timer.id)?;
        let home = Loop::get(held.home)?;
        let era = home.era.get();
        if held.served_in.get() != Some(era) {
            let service = Service(Timer::get(timer.id)?, era);
            home.enter(|| Builder::clone(&held.builder).spawn(service.run()))?;
            held.served_in.set(Some(era));
        }
        held.change(Some((sleep(delay), period)));
        Ok(())
    })
}

/// Stops a timer, if it is running. A stopped timer does not keep its loop running.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_timer_stop(timer: onbeat_timer) -> c_int {
    status(|| Timer::get(timer.id).map(|timer| timer.change(None)))
}

/// Stops and frees a timer, also from its own callback. If it was running, its data is destroyed
/// in the loop's next turn.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_timer_destroy(timer: onbeat_timer) -> c_int {
    status(|| {
        Timer::get(timer.id)?.change(None);
        Timer::remove(timer.id).map(drop)
    })
}
