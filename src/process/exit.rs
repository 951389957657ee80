//! Learning that a child has ended, without reaping it.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;

use crate::io::{Interest, Monitor, Source};
use crate::sys;
use crate::sys::process::{ExitDescriptor, Process};

#[derive(Clone)]
pub(super) enum Exit {
    Descriptor(Arc<Source<ExitDescriptor>>),
    /// Set by a thread that waits for this child alone. A `SIGCHLD` handler would take the signal
    /// from the program, and in a bounded pool, long-lived children would hold up all other jobs.
    Flag(Arc<Monitor<bool>>),
}

impl Exit {
    pub(super) fn watch(process: &Process, may_use_descriptor: bool) -> io::Result<Self> {
        if may_use_descriptor && let Some(Ok(source)) = process.exit_descriptor().map(Source::new) {
            return Ok(Self::Descriptor(Arc::new(source)));
        }
        let (exit, block) = (Self::Flag(Arc::default()), process.exit_blocker()?);
        let watched = exit.clone();
        sys::start_helper("onbeat-wait", move || {
            block();
            watched.notify();
        })?;
        Ok(exit)
    }

    /// The exit of a child that has been reaped.
    pub(super) fn past() -> Self {
        let exit = Self::Flag(Arc::default());
        exit.notify();
        exit
    }

    /// Says that the child has ended. A descriptor knows by itself.
    pub(super) fn notify(&self) {
        if let Self::Flag(flag) = self {
            flag.update(|has_ended| *has_ended = true);
        }
    }

    pub(super) async fn wait(&self) -> io::Result<()> {
        match self {
            Self::Descriptor(source) => source.io(Interest::Read, ExitDescriptor::check).await,
            Self::Flag(flag) => {
                let attempt =
                    |ended: &mut bool| if *ended { Poll::Ready(Ok(())) } else { Poll::Pending };
                poll_fn(|cx| flag.poll(cx, attempt)).await
            }
        }
    }
}
