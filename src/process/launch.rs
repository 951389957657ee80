//! Starting a child, on this thread or on the blocking pool.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{fmt, io, mem};

use super::child::PendingChild;
use crate::blocking;
use crate::io::failed_to;
use crate::sys::signal::Mask;
use crate::sys::without_realtime;
use crate::util::sync::Mutex;

/// The streams that are redirected for one start, and inherited again afterwards.
#[derive(Clone, Copy, Default)]
pub(super) struct Redirects {
    pub(super) empty_stdin: bool,
    pub(super) pipe_stdout: bool,
    pub(super) pipe_stderr: bool,
}

impl Redirects {
    fn apply(self, command: &mut Command, input: fn() -> Stdio, output: fn() -> Stdio) {
        if self.empty_stdin {
            command.stdin(input());
        }
        if self.pipe_stdout {
            command.stdout(output());
        }
        if self.pipe_stderr {
            command.stderr(output());
        }
    }
}

/// Holds `std`'s command, which cannot be cloned, and shares it with a job on the pool.
pub(super) struct Launcher {
    /// A placeholder while `shared` has the command.
    command: Command,
    shared: Option<Arc<Mutex<Option<Command>>>>,
}

impl Launcher {
    pub(super) fn new(command: Command) -> Self {
        Self { command, shared: None }
    }

    /// If a cancelled start is under way, this blocks until it is over.
    pub(super) fn command(&mut self) -> &mut Command {
        let Some(shared) = self.shared.take() else { return &mut self.command };
        if let Some(command) = shared.lock().take() {
            self.command = command;
        }
        &mut self.command
    }

    pub(super) fn start_here(&mut self) -> io::Result<PendingChild> {
        start(self.command(), Redirects::default())
    }

    pub(super) async fn start_on_pool(&mut self, redirects: Redirects) -> io::Result<PendingChild> {
        let shared = match &self.shared {
            Some(shared) => Arc::clone(shared),
            None => Arc::new(Mutex::new(Some(mem::replace(&mut self.command, Command::new(""))))),
        };
        self.shared = Some(Arc::clone(&shared));
        // The child takes the mask of the thread that starts it, and the pool's blocks everything.
        let mask = Mask::current();
        let job = move || {
            let mut command = shared.lock();
            match command.as_mut() {
                Some(command) => mask.during(|| start(command, redirects)),
                None => Err(crate::sys::cancelled()),
            }
        };
        blocking::run(job).await?
    }
}

fn start(command: &mut Command, redirects: Redirects) -> io::Result<PendingChild> {
    redirects.apply(command, Stdio::null, Stdio::piped);
    let spawned = without_realtime(|| command.spawn());
    redirects.apply(command, Stdio::inherit, Stdio::inherit);
    spawned.map(PendingChild::new).map_err(|error| {
        // A missing directory gives the same code as a missing program.
        let place = command.get_current_dir().map(|dir| format!(" in {}", dir.display()));
        let (program, place) = (command.get_program(), place.unwrap_or_default());
        failed_to(format!("start {program:?}{place}"), error)
    })
}

impl fmt::Debug for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shared.as_ref().map(|shared| shared.try_lock()) {
            None => self.command.fmt(f),
            Some(Some(command)) => command.as_ref().unwrap_or(&self.command).fmt(f),
            Some(None) => f.write_str("<starting>"),
        }
    }
}
