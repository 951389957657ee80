//! Takes each measurement in a child process, which keeps its threads, heap and hangs from the next.
//!
//! The parent runs this executable again with arguments that name one measurement. The child prints
//! the figure on stdout, or the reason for a failure on stderr.

use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, panic};

use anyhow::{Result, bail};
use rustix::process::{Resource, getrlimit, setrlimit};
use wait_timeout::ChildExt;

/// Runs a child with `args` and a measurement of length `window`, and returns its figure.
///
/// The child is killed after `timeout`. With a timeout its output is read only once it has exited,
/// so that output must fit in a pipe.
pub fn measure_in_child(args: &[&str], window: Duration, timeout: Option<Duration>) -> Result<f64> {
    let mut child = Command::new(env::current_exe()?)
        .args(args)
        .args(["--millis", &window.as_millis().to_string()])
        .env("RUST_BACKTRACE", "0")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    if let Some(timeout) = timeout
        && child.wait_timeout(timeout)?.is_none()
    {
        child.kill()?;
        child.wait()?;
        bail!("no result after {timeout:.0?}");
    }
    let output = child.wait_with_output()?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let words: Vec<_> = stderr.trim_start_matches("Error:").split_whitespace().collect();
        if words.is_empty() {
            bail!(output.status);
        }
        bail!(words.join(" "));
    }
    Ok(str::from_utf8(&output.stdout)?.trim().parse()?)
}

/// The child's side: prepares this process, takes the measurement and prints the figure.
pub fn measure_here(measure: impl FnOnce() -> Result<f64>) -> Result<()> {
    // Both ends of 1,000 connections exceed the usual soft limit.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;
    // Runtimes contain their tasks' panics, and a task that dies early would look fast.
    panic::set_hook(Box::new(|panic| {
        // The location is left out, as it would put local paths in the report.
        eprintln!("{}", panic.payload_as_str().unwrap_or("a panic"));
        process::exit(1);
    }));
    println!("{}", measure()?);
    Ok(())
}
