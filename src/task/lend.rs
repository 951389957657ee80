//! Priority inheritance on request, for a task that waits for what another will produce.

use std::future::poll_fn;
use std::pin::pin;

use super::TaskRef;
use crate::driver;
use crate::sched::{Task, Urgency};

impl TaskRef {
    /// Awaits `future`, and meanwhile lends the running task's priority and deadline to this task.
    ///
    /// Use it to await a less urgent task's handle, or its reply to a request. Such a wait lends
    /// nothing by itself, as a supervisor must not lift its children. What the running task
    /// inherits is passed on. A task on another thread gets nothing.
    ///
    /// ```
    /// use onbeat::{Priority, task};
    ///
    /// # onbeat::Runtime::new()?.block_on(async {
    /// let lazy = task::Builder::new().priority(Priority::LOW);
    /// let handle = lazy.spawn(async { task::current()?.priority().ok() })?;
    /// let ran_at = handle.task().lend_while(handle).await?;
    /// assert_eq!(ran_at, Some(Priority::NORMAL));
    /// # std::io::Result::Ok(()) })?;
    /// # std::io::Result::Ok(())
    /// ```
    ///
    /// # Cancel safety
    ///
    /// As `future`'s. The loan ends with the wait.
    #[doc(alias("donate", "inherit"))]
    pub async fn lend_while<F: IntoFuture>(self, future: F) -> F::Output {
        let (mut future, mut loan) = (pin!(future.into_future()), Loan { to: self, urgency: None });
        poll_fn(|cx| {
            let polled = future.as_mut().poll(cx);
            if polled.is_pending() {
                let lender =
                    |task: Task<'_>| (Self::new(task) != self).then(|| task.urgency_to_lend());
                loan.set(driver::with(|driver| lender(driver?.current_task()?)));
            }
            polled
        })
        .await
    }
}

struct Loan {
    to: TaskRef,
    urgency: Option<Urgency>,
}

impl Loan {
    fn set(&mut self, urgency: Option<Urgency>) {
        self.to.replace_donation(std::mem::replace(&mut self.urgency, urgency), urgency);
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.set(None);
    }
}
