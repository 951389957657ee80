//! What to start, and how.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{self, ExitStatus, Output, Stdio};
use std::{fmt, io};

use super::child::{Child, ChildOptions};
use super::launch::{Launcher, Redirects};

/// A builder of child processes, over [`std::process::Command`].
pub struct Command {
    launcher: Launcher,
    options: ChildOptions,
    /// What [`output`](Self::output) does with the streams that have not been set.
    for_output: Redirects,
}

impl Command {
    /// Runs `program` with no arguments, and this process's environment, directory and streams.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Self::from(process::Command::new(program));
        command.for_output.empty_stdin = true;
        command
    }

    /// Adds an argument.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.edit(|command| command.arg(arg))
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        self.edit(|command| command.args(args))
    }

    /// Sets an environment variable.
    pub fn env(&mut self, key: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.edit(|command| command.env(key, value))
    }

    /// Sets environment variables.
    pub fn envs<K: AsRef<OsStr>, V: AsRef<OsStr>>(
        &mut self,
        vars: impl IntoIterator<Item = (K, V)>,
    ) -> &mut Self {
        self.edit(|command| command.envs(vars))
    }

    /// Removes an environment variable.
    pub fn env_remove(&mut self, key: impl AsRef<OsStr>) -> &mut Self {
        self.edit(|command| command.env_remove(key))
    }

    /// Removes every environment variable, inherited or set so far.
    pub fn env_clear(&mut self) -> &mut Self {
        self.edit(process::Command::env_clear)
    }

    /// Sets the working directory.
    pub fn current_dir(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.edit(|command| command.current_dir(dir))
    }

    /// Sets standard input.
    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.for_output.empty_stdin = false;
        self.edit(|command| command.stdin(stream))
    }

    /// Sets standard output.
    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.for_output.pipe_stdout = false;
        self.edit(|command| command.stdout(stream))
    }

    /// Sets standard error.
    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.for_output.pipe_stderr = false;
        self.edit(|command| command.stderr(stream))
    }

    /// Puts the child in a process group, or with zero in a new one, where Ctrl-C does not reach it.
    #[cfg(unix)]
    pub fn process_group(&mut self, group: i32) -> &mut Self {
        self.edit(|command| std::os::unix::process::CommandExt::process_group(command, group))
    }

    /// Has dropping the [`Child`] kill the process, as when its task is cancelled. Off at first.
    pub fn kill_on_drop(&mut self, kill: bool) -> &mut Self {
        self.options.kill_on_drop = kill;
        self
    }

    /// Makes a thread wait for the child even where the loop can, which is with a pidfd on Linux 5.4
    /// and later. Elsewhere that is how it is always done.
    pub fn wait_on_thread(&mut self, on_thread: bool) -> &mut Self {
        self.options.wait_on_thread = on_thread;
        self
    }

    /// The command inside, for the settings that have no method here, such as `uid` or `pre_exec`.
    ///
    /// Its streams cannot be read back. So [`output`](Self::output) leaves its input alone from now
    /// on, and captures the outputs unless they were set through this type.
    pub fn as_std_mut(&mut self) -> &mut process::Command {
        self.for_output.empty_stdin = false;
        self.launcher.command()
    }

    /// Starts the child. This needs no runtime.
    ///
    /// It holds up the thread until the program has been loaded: a fifth of a millisecond at best, and
    /// much longer from a cold disk. Beside urgent tasks, use [`spawn_async`](Self::spawn_async).
    ///
    /// # Errors
    ///
    /// The system's, with the program's name.
    pub fn spawn(&mut self) -> io::Result<Child> {
        self.launcher.start_here()?.hand_over(self.options)
    }

    /// As [`spawn`](Self::spawn), on the [blocking pool](crate::blocking), while other tasks run.
    ///
    /// A pool thread does not last, so a child that sets `PR_SET_PDEATHSIG` needs `spawn`.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the child is not started, or is killed at once.
    pub async fn spawn_async(&mut self) -> io::Result<Child> {
        self.start(Redirects::default()).await
    }

    /// Starts the child as [`spawn_async`](Self::spawn_async) does, and waits for it to end.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled after the start, the [`Child`] is dropped.
    pub async fn status(&mut self) -> io::Result<ExitStatus> {
        let mut child = self.spawn_async().await?;
        // Nobody can read them, so the child must not be left to fill them.
        (child.stdout, child.stderr) = (None, None);
        child.wait().await
    }

    /// As [`status`](Self::status), and collects what the child writes. Unless they have been set,
    /// its outputs are piped and its input is empty.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled after the start, the [`Child`] is dropped, with what has been read.
    pub async fn output(&mut self) -> io::Result<Output> {
        self.start(self.for_output).await?.wait_with_output().await
    }

    async fn start(&mut self, redirects: Redirects) -> io::Result<Child> {
        self.launcher.start_on_pool(redirects).await?.hand_over(self.options)
    }

    fn edit(
        &mut self,
        change: impl FnOnce(&mut process::Command) -> &mut process::Command,
    ) -> &mut Self {
        change(self.launcher.command());
        self
    }
}

/// See [`Command::as_std_mut`] for what [`Command::output`] does with its streams.
impl From<process::Command> for Command {
    fn from(command: process::Command) -> Self {
        Self {
            launcher: Launcher::new(command),
            options: ChildOptions::default(),
            for_output: Redirects { empty_stdin: false, pipe_stdout: true, pipe_stderr: true },
        }
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.launcher.fmt(f)
    }
}
