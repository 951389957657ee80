//! Timers with callbacks. A running timer is an async task that sleeps and calls the callback. The
//! task ends when the timer stops, so a stopped timer does not keep its loop running.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use onbeat::task::Builder;
use onbeat::time::{Interval, Sleep, interval_at, sleep};

use crate::error::{Result, ffi_status};
use crate::handle::{Object, ObjectRef, object, onbeat_id};
use crate::loop_state::{CancelEpoch, Loop, onbeat_loop};
use crate::raw::{self, UserData, onbeat_call_fn, onbeat_destroy_fn};
use crate::task::lifecycle::{SpawnOptions, onbeat_task_options};
use crate::time;

/// A callback that can be started, restarted and stopped.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct onbeat_timer {
    id: onbeat_id,
}

pub(crate) struct Timer {
    pub(crate) loop_id: onbeat_id,
    cancel_epoch: CancelEpoch,
    /// The cancel epoch in which the timer's task was spawned, or `None` if it has no task.
    task_epoch: Cell<Option<u64>>,
    /// The waker of the timer's task, while that waits.
    waker: Cell<Option<Waker>>,
    /// The sleep before the first call. It is stored here and not in the task, so that a restart
    /// can replace it without waking the task.
    first_sleep: RefCell<Pin<Box<Option<Sleep>>>>,
    period: Cell<Option<Duration>>,
    /// Whether a periodic timer has made its first call, and has not been stopped or restarted
    /// since.
    is_repeating: Cell<bool>,
    callback: extern "C" fn(*mut c_void),
    data: UserData,
    builder: Box<Builder>,
}

object!(Timer, "timer");

impl Timer {
    #[inline]
    fn start(&self, delay: Duration, period: Option<Duration>) {
        self.first_sleep.borrow_mut().set(Some(sleep(delay)));
        self.period.set(period);
        self.is_repeating.set(false);
        if let Some(waker) = self.waker.take()
            && self.poll_first(&mut Context::from_waker(&waker)).is_ready()
        {
            waker.wake();
        }
    }

    #[inline]
    fn stop(&self) {
        self.first_sleep.borrow_mut().set(None);
        self.is_repeating.set(false);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    /// Waits for the first call, and returns when it was due, or `None` if the timer is stopped.
    #[inline]
    fn poll_first(&self, cx: &mut Context<'_>) -> Poll<Option<Instant>> {
        let mut first_sleep = self.first_sleep.borrow_mut();
        let Some(mut first_sleep) = first_sleep.as_mut().as_pin_mut() else {
            return Poll::Ready(None);
        };
        self.waker.set(Some(cx.waker().clone()));
        first_sleep.as_mut().poll(cx).map(|()| Some(first_sleep.deadline()))
    }

    /// Waits for the next tick. Returns `false` if the timer is stopped or restarted first.
    async fn next_tick(&self, ticks: &mut Interval) -> bool {
        let mut tick = pin!(ticks.tick());
        poll_fn(|cx| {
            if !self.is_repeating.get() {
                return Poll::Ready(false);
            }
            self.waker.set(Some(cx.waker().clone()));
            tick.as_mut().poll(cx).map(|_| true)
        })
        .await
    }
}

/// The state of a timer's task: the timer, and the cancel epoch in which it was spawned.
struct TimerTask(ObjectRef<Timer>, u64);

impl TimerTask {
    #[inline(never)]
    fn spawn(timer: &ObjectRef<Timer>) -> Result<()> {
        let epoch = timer.cancel_epoch.get();
        Builder::clone(&timer.builder).spawn(Self(timer.clone(), epoch).run())?;
        timer.task_epoch.set(Some(epoch));
        // Any waker that is left belongs to an earlier task, which was cancelled.
        timer.waker.set(None);
        Ok(())
    }

    async fn run(self) {
        let timer = &*self.0;
        // If the callback cancels all tasks and restarts the timer, a new task takes over, and this
        // one must stop.
        let is_current = || timer.cancel_epoch.get() == self.1;
        while is_current()
            && let Some(due) = poll_fn(|cx| timer.poll_first(cx)).await
        {
            timer.first_sleep.borrow_mut().set(None);
            let repeat =
                timer.period.get().and_then(|period| Some((due.checked_add(period)?, period)));
            timer.is_repeating.set(repeat.is_some());
            (timer.callback)(timer.data.pointer());
            if let Some((second, period)) = repeat {
                let mut ticks = interval_at(second, period);
                while is_current() && timer.next_tick(&mut ticks).await {
                    (timer.callback)(timer.data.pointer());
                }
            }
        }
    }
}

impl Drop for TimerTask {
    fn drop(&mut self) {
        let Self(timer, epoch) = self;
        if timer.task_epoch.get() == Some(*epoch) {
            timer.task_epoch.set(None);
            timer.waker.set(None);
            timer.stop();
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
    ffi_status(|| {
        let data = UserData::new(data, destroy);
        let created = raw::required(timer)?;
        let timer = Timer {
            loop_id: r#loop.id,
            cancel_epoch: CancelEpoch::clone(&Loop::get(r#loop.id)?.cancel_epoch),
            task_epoch: Cell::new(None),
            waker: Cell::new(None),
            first_sleep: RefCell::new(Box::pin(None)),
            period: Cell::new(None),
            is_repeating: Cell::new(false),
            callback: raw::callback(callback)?,
            // SAFETY: the header requires `options` to be null or valid for its `size`.
            builder: Box::new(unsafe { SpawnOptions::read(options) }?.detached()?),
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
    ffi_status(|| {
        let (delay, period) = (time::duration(delay)?, time::optional_duration(period)?);
        let timer = Timer::get(timer.id)?;
        Loop::enter_if_outside(timer.loop_id, || {
            if timer.task_epoch.get() != Some(timer.cancel_epoch.get()) {
                TimerTask::spawn(&timer)?;
            }
            timer.start(delay, period);
            Ok(())
        })?
    })
}

/// Stops a timer, if it is running. A stopped timer does not keep its loop running.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_timer_stop(timer: onbeat_timer) -> c_int {
    ffi_status(|| Timer::get(timer.id).map(|timer| timer.stop()))
}

/// Stops and frees a timer, also from its own callback. If it was running, its data is destroyed
/// in the loop's next turn.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_timer_destroy(timer: onbeat_timer) -> c_int {
    ffi_status(|| {
        Timer::get(timer.id)?.stop();
        Timer::remove(timer.id).map(drop)
    })
}
