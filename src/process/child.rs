//! A running or ended child.

use std::future::poll_fn;
use std::process::{self, ExitStatus, Output};
use std::task::Poll;
use std::{fmt, io};

use super::exit::Exit;
use super::pipes::{Capture, ChildStderr, ChildStdin, ChildStdout, StdPipes};
use crate::sys::process::Process;

/// A child process.
///
/// Dropping it leaves the child running, unless [`kill_on_drop`](super::Command::kill_on_drop) is
/// set. On Unix, a small thread then sleeps until the child ends, and reaps it.
pub struct Child {
    /// The child's standard input, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// The child's standard output, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// The child's standard error, if that is piped.
    pub stderr: Option<ChildStderr>,
    /// Apart, so that `Child` has no destructor and its pipes can be moved out.
    guard: KillGuard,
    exit: Option<Exit>,
}

/// What `Command` says about a child once it has started.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ChildOptions {
    pub(super) kill_on_drop: bool,
    pub(super) wait_on_thread: bool,
}

/// Kills the process when it is dropped, if the options say so.
struct KillGuard {
    process: Process,
    options: ChildOptions,
}

impl Drop for KillGuard {
    fn drop(&mut self) {
        if self.options.kill_on_drop {
            let _not_ours_to_kill = self.process.kill();
        }
    }
}

/// A child that has not reached the caller yet. If it never does, it is killed.
pub(super) struct PendingChild(KillGuard, StdPipes);

impl PendingChild {
    pub(super) fn new(mut child: process::Child) -> Self {
        let pipes = StdPipes::take(&mut child);
        let options = ChildOptions { kill_on_drop: true, ..ChildOptions::default() };
        Self(KillGuard { process: Process::from_std(child), options }, pipes)
    }

    pub(super) fn hand_over(self, options: ChildOptions) -> io::Result<Child> {
        let Self(mut guard, pipes) = self;
        let (stdin, stdout, stderr) = pipes.into_async()?;
        guard.options = options;
        Ok(Child { stdin, stdout, stderr, guard, exit: None })
    }
}

impl Child {
    /// Takes over a child that other code started, with the pipes that it still has.
    ///
    /// # Errors
    ///
    /// If the runtime has no room for the pipes. The child is then killed.
    pub fn from_std(child: process::Child) -> io::Result<Self> {
        PendingChild::new(child).hand_over(ChildOptions::default())
    }

    /// Takes over the child of this process that has the number `id`, as `fork` or `posix_spawn`
    /// gave it. Other code must not wait for it from now on.
    ///
    /// # Errors
    ///
    /// `ECHILD` if there is no such child.
    #[cfg(unix)]
    pub fn from_id(id: u32) -> io::Result<Self> {
        let guard = KillGuard { process: Process::from_id(id)?, options: ChildOptions::default() };
        Ok(Self { stdin: None, stdout: None, stderr: None, guard, exit: None })
    }

    /// The child's process number. Once its status has been taken, another process may get it.
    pub fn id(&self) -> u32 {
        self.guard.process.id()
    }

    /// Waits for the child to end, and gives its status. That can be asked for again.
    ///
    /// As in `std`, this first closes [`stdin`](Self::stdin), so that a child that reads it can end.
    /// Take that out beforehand, or use [`exited`](Self::exited), to keep it open.
    ///
    /// # Errors
    ///
    /// `ECHILD` if other code has reaped the child, or `SIGCHLD` is ignored.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the child lives on, and can be waited for again.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        crate::io::proceed().await;
        self.stdin = None;
        loop {
            match self.try_wait()? {
                Some(status) => return Ok(status),
                None => self.exit()?.wait().await?,
            }
        }
    }

    /// The child's status if it has ended, without waiting.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        let outcome = self.guard.process.try_wait();
        if !matches!(outcome, Ok(None)) {
            // A thread that has not begun to wait could by now be given another child's number.
            if let Some(exit) = self.exit.take() {
                exit.notify();
            }
        }
        outcome
    }

    /// Waits until [`try_wait`](Self::try_wait) has an answer. The future borrows nothing, so a step
    /// task can wait on it, and the child can be killed meanwhile.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub fn exited(&mut self) -> impl Future<Output = io::Result<()>> + Send + Sync + use<> {
        let exit = match self.try_wait() {
            Ok(None) => self.exit().cloned(),
            Ok(Some(_)) | Err(_) => Ok(Exit::past()),
        };
        async move {
            crate::io::proceed().await;
            exit?.wait().await
        }
    }

    /// Closes [`stdin`](Self::stdin), reads the piped outputs to their ends, and waits.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the `Child` is dropped, with what has been read.
    pub async fn wait_with_output(mut self) -> io::Result<Output> {
        self.stdin = None;
        let mut stdout = Capture::new(self.stdout.take());
        let mut stderr = Capture::new(self.stderr.take());
        // Both at once, or the child could block on one pipe while we wait on the other.
        poll_fn(|cx| match (stdout.poll(cx)?, stderr.poll(cx)?) {
            (Poll::Ready(()), Poll::Ready(())) => Poll::Ready(io::Result::Ok(())),
            _ => Poll::Pending,
        })
        .await?;
        let status = self.wait().await?;
        Ok(Output { status, stdout: stdout.into_bytes(), stderr: stderr.into_bytes() })
    }

    /// Forces the child to end, and does not wait for that. If it has ended, nothing happens.
    pub fn kill(&mut self) -> io::Result<()> {
        self.guard.process.kill()
    }

    /// Sends the child a signal. If it has ended, nothing happens, so the signal never reaches
    /// another process that has been given its number.
    #[cfg(unix)]
    pub fn signal(&mut self, signal: crate::signal::Signal) -> io::Result<()> {
        self.guard.process.signal(signal.as_raw())
    }

    /// The child must not have been reaped.
    fn exit(&mut self) -> io::Result<&Exit> {
        let KillGuard { process, options } = &self.guard;
        match &mut self.exit {
            Some(exit) => Ok(exit),
            none => Ok(none.insert(Exit::watch(process, !options.wait_on_thread)?)),
        }
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").field("id", &self.id()).finish_non_exhaustive()
    }
}
