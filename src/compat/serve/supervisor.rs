//! Deciding when a connection closes.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::task::{Poll, ready};
use std::time::Duration;

use super::idle_timeout::IdleTimeout;
use super::request::run_at;
use super::settings::Server;
use super::transport::Traffic;
use super::{BoxError, Error};
use crate::compat::hyper::Executor;
use crate::sync::Counter;
use crate::task;

/// How long a peer that is past the header timeout has to agree to the close.
const CLOSE_GRACE: Duration = Duration::from_secs(1);

/// What a connection waits for.
#[derive(Clone, Copy, PartialEq)]
enum Awaiting {
    Request,
    Handler,
    Reader,
}

pub(super) struct Supervisor<'a> {
    server: &'a Server,
    executor: &'a Executor,
    requests: &'a Counter,
    traffic: &'a Traffic,
    /// As of the last poll.
    awaited: Awaiting,
    is_past_header_timeout: bool,
}

impl<'a> Supervisor<'a> {
    pub(super) fn new(
        server: &'a Server,
        executor: &'a Executor,
        requests: &'a Counter,
        traffic: &'a Traffic,
    ) -> Self {
        let awaited = Awaiting::Request;
        Self { server, executor, requests, traffic, awaited, is_past_header_timeout: false }
    }

    /// Runs `connection`, and calls `close` on it when the server drains, when a request is refused
    /// a task, or when no request comes. Between requests, it returns to its first priority.
    pub(super) async fn run<C: Future<Output = Result<(), BoxError>>>(
        mut self,
        mut connection: Pin<&mut C>,
        close: impl FnOnce(Pin<&mut C>),
    ) -> Result<(), Error> {
        let priority = task::current().and_then(|me| me.priority().ok()).unwrap_or_default();
        let (mut draining, mut close) = (pin!(self.server.draining.wait()), Some(close));
        let mut idle_timeout = pin!(IdleTimeout::new());
        poll_fn(|cx| {
            loop {
                // First, so that a request that has arrived is answered, whatever else has happened.
                if let Poll::Ready(ended) = connection.as_mut().poll(cx) {
                    // A peer that was asked to close may hang up before hyper has finished writing.
                    let is_expected = close.is_none() && self.has_answered_all();
                    return Poll::Ready(if is_expected {
                        Ok(())
                    } else {
                        ended.map_err(Error::Http)
                    });
                }
                if let Some(close) =
                    close.take_if(|_| self.must_close() || draining.as_mut().poll(cx).is_ready())
                {
                    if self.has_answered_all() {
                        // An idle client may not look at its connection for a long time.
                        self.traffic.note_request_over();
                    }
                    close(connection.as_mut());
                    continue;
                }
                if self.take_progress() {
                    idle_timeout.as_mut().restart();
                }
                if self.awaited == Awaiting::Request {
                    run_at(priority);
                }
                ready!(idle_timeout.as_mut().poll_elapsed(cx, self.limit()));
                self.time_out()?;
                idle_timeout.as_mut().restart();
            }
        })
        .await
    }

    fn has_answered_all(&self) -> bool {
        self.awaited != Awaiting::Reader && self.requests.value() == 0
    }

    #[inline]
    fn must_close(&self) -> bool {
        self.is_past_header_timeout || self.executor.refusal().is_some()
    }

    /// Whether the connection has written, or waits for something else than before. Reading does not
    /// count, or a peer could trickle a head for ever.
    #[inline]
    fn take_progress(&mut self) -> bool {
        let awaiting = if self.traffic.is_blocked() {
            Awaiting::Reader
        } else if self.requests.value() > 0 {
            Awaiting::Handler
        } else {
            Awaiting::Request
        };
        let has_moved_on = mem::replace(&mut self.awaited, awaiting) != awaiting;
        self.traffic.take_progress() || has_moved_on
    }

    /// How long it may go without progress.
    #[inline]
    fn limit(&self) -> Duration {
        let settings = &self.server.settings;
        match self.awaited {
            Awaiting::Request if self.is_past_header_timeout => CLOSE_GRACE,
            Awaiting::Request => settings.header_timeout,
            // Only to check again, as an HTTP/2 request can end without waking its connection.
            Awaiting::Handler => settings.header_timeout.max(CLOSE_GRACE),
            Awaiting::Reader => settings.write_timeout,
        }
    }

    fn time_out(&mut self) -> Result<(), Error> {
        match self.awaited {
            Awaiting::Handler => {}
            Awaiting::Request if !self.is_past_header_timeout => self.is_past_header_timeout = true,
            Awaiting::Request | Awaiting::Reader => return Err(Error::Stalled),
        }
        Ok(())
    }
}
