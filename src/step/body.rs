//! A step callback as a task body: finds out why it was woken, calls it, and arms what it asks for.

use std::pin::Pin;
use std::task::Poll;
use std::{io, mem};

use super::Step;
use super::context::{Context, Reasons};
use super::waits::Waits;
use crate::driver::{self, Driver, coop};
use crate::sched::{Body, Form, Outcome, Task, Time, Timer};
use crate::task::{Spawnable, no_resources};

pin_project_lite::pin_project! {
    pub(crate) struct StepTask<F> {
        step: F,
        waits: Waits,
        // Armed for the earlier of the wait's time and the next tick.
        #[pin]
        timer: Timer,
    }
}

impl<F: FnMut(&mut Context<'_>) -> io::Result<Step>> Spawnable for StepTask<F> {
    type Work = F;

    no_resources!();

    #[inline]
    fn new(step: F, (): ()) -> Self {
        Self { step, waits: Waits::default(), timer: Timer::new(Time::NEVER) }
    }
}

impl<F: FnMut(&mut Context<'_>) -> io::Result<Step>> Body for StepTask<F> {
    type Output = io::Result<()>;

    const FORM: Form = Form::Step;

    #[inline]
    fn poll(self: Pin<&mut Self>, task: Task<'_>) -> Poll<Outcome<io::Result<()>>> {
        let this = self.project();
        driver::with_or_panic("a step task", |driver| {
            loop {
                let answer = {
                    // Filled in place: a copy of fields that were just written stalls the CPU.
                    let reasons = &mut Reasons::default();
                    if is_due(driver, task, this.waits, reasons) {
                        // Kept until the new waits are made, so that their descriptors stay
                        // watched.
                        let _old = mem::take(&mut this.waits.descriptors);
                        (this.step)(&mut Context::new(driver, task, this.waits, reasons))?
                    } else {
                        Step::Wait
                    }
                };
                this.waits.is_waiting = answer == Step::Wait;
                match answer {
                    Step::Done => return Poll::Ready(Ok(())),
                    Step::Yield => driver.scheduler().wake(task),
                    Step::Wait if completes_at_once(driver, task, this.waits) => continue,
                    Step::Wait => arm(driver, task, this.waits, this.timer),
                }
                return Poll::Pending;
            }
        })
        .map(Ok)
    }
}

/// Starts the future that the step waits on, if the step could be called with its output now. An
/// output that lay until a later turn would be lost to a cancel in between.
#[inline]
fn completes_at_once(driver: &Driver, task: Task<'_>, waits: &mut Waits) -> bool {
    let Some(operation) = &mut waits.operation else { return false };
    if task.is_cancelled() || !coop::has_budget(driver) {
        driver.scheduler().wake(task);
        return false;
    }
    let is_complete = operation.poll(task);
    if is_complete {
        coop::spend(driver);
    }
    is_complete
}

/// Finds out why the step is to be called. False after a stale wake.
#[inline(always)]
fn is_due(driver: &Driver, task: Task<'_>, waits: &mut Waits, reasons: &mut Reasons) -> bool {
    reasons.was_woken = task.take_woken_by_ref();
    if waits.next_time() != Time::NEVER {
        check_times(driver, waits, reasons);
    }
    let is_complete = waits.operation.as_mut().is_some_and(|operation| operation.poll(task));
    let mut is_due = !waits.is_waiting || waits.has_shared_waker || is_complete || reasons.any();
    if !waits.descriptors.is_empty() {
        reasons.has_descriptors = waits.descriptors.collect(driver, is_due);
        is_due |= reasons.has_descriptors;
    }
    if is_due {
        (waits.until, waits.has_shared_waker) = (Time::NEVER, false);
        if waits.operation.is_some() {
            reasons.completed = waits.operation.take().filter(|_| is_complete);
        }
    }
    is_due
}

fn check_times(driver: &Driver, waits: &mut Waits, reasons: &mut Reasons) {
    let now = *reasons.now.get_or_init(|| driver.clock().now());
    reasons.timed_out = waits.until <= now;
    if let Some(ticker) = waits.ticker.as_mut().filter(|ticker| ticker.next <= now) {
        ticker.ask(driver);
        reasons.tick = Some(ticker.take(driver, now));
    }
    if reasons.timed_out || reasons.tick.is_some() {
        driver.scheduler().note_expiry();
    }
}

#[inline]
fn arm(driver: &Driver, task: Task<'_>, waits: &mut Waits, mut timer: Pin<&mut Timer>) {
    if let Some(ticker) = &mut waits.ticker {
        ticker.ask(driver);
    }
    let due = waits.next_time();
    timer.as_mut().reset(due);
    if due != Time::NEVER {
        driver.arm(timer, &task.waker());
    }
}
