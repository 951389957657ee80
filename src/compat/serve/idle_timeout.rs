//! A timeout that moves with every request, and seldom touches its timer.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use crate::sched::Time;
use crate::time::{self, Sleep};

pin_project_lite::pin_project! {
    /// Measures how long a connection has gone without progress.
    pub(super) struct IdleTimeout {
        since: Time,
        // When `timer` fires. That may be too early, and it is then set again.
        armed_for: Option<Time>,
        #[pin]
        timer: Sleep,
    }
}

impl IdleTimeout {
    pub(super) fn new() -> Self {
        let since = time::read_clock();
        Self { since, armed_for: None, timer: Sleep::until(since) }
    }

    #[inline]
    pub(super) fn restart(self: Pin<&mut Self>) {
        *self.project().since = time::read_clock();
    }

    /// Ready once `limit` has passed since the last restart.
    #[inline]
    pub(super) fn poll_elapsed(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        limit: Duration,
    ) -> Poll<()> {
        let mut this = self.project();
        let due = *this.since + limit;
        loop {
            if this.armed_for.is_none_or(|armed_for| due < armed_for) {
                *this.armed_for = Some(due);
                this.timer.set(Sleep::until(due));
            }
            ready!(this.timer.as_mut().poll(cx));
            if this.armed_for.take() == Some(due) {
                return Poll::Ready(());
            }
        }
    }
}
