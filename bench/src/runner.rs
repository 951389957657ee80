//! Takes a row's measurements in interleaved rounds, each in a fresh process.
//!
//! Interleaving spreads the machine's drift over all subjects. A process for each measurement
//! keeps one runtime's threads, heap and hangs from the next.

use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, panic};

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, getrlimit, setrlimit};
use wait_timeout::ChildExt;

use crate::cores::{self, Core};
use crate::row::Row;

/// How long a child may take beyond its measurement, for setting up and warming up.
const GRACE: Duration = Duration::from_secs(5);

/// A subject's figure in each round, or why it has none.
pub type Outcome = Vec<Result<f64, String>>;

/// Returns an outcome for each entry of the row. Prints a dot for each round.
pub fn run(row: &Row) -> Vec<Outcome> {
    let mut outcomes: Vec<Outcome> = vec![Vec::new(); row.entries.len()];
    let mut order: Vec<usize> = (0..outcomes.len()).collect();
    for _ in 0..row.rounds {
        // The kernel is still clearing up after the previous child, so vary who follows whom.
        fastrand::shuffle(&mut order);
        for &index in &order {
            // Do not wait again and again for a subject that cannot run this row.
            if let [Err(_), Err(_)] = outcomes[index][..] {
                continue;
            }
            let figure = measure_in_child(row, row.entries[index].name);
            outcomes[index].push(figure.map_err(|error| format!("{error:#}")));
        }
        eprint!(".");
    }
    eprintln!();
    outcomes
}

fn measure_in_child(row: &Row, subject: &str) -> Result<f64> {
    let mut child = Command::new(env::current_exe()?)
        .args([&row.name, "--once", subject])
        .args(["--millis", &row.window.as_millis().to_string()])
        .env("RUST_BACKTRACE", "0")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let limit = row.window * 2 + GRACE;
    if child.wait_timeout(limit)?.is_none() {
        child.kill()?;
        child.wait()?;
        bail!("no result after {limit:.0?}");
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

/// The child's side: one measurement in this process.
pub fn measure_here(row: &Row, subject: &str) -> Result<f64> {
    let entry = row.entry(subject).context("no such subject")?;
    // Both ends of 1,000 connections exceed the usual soft limit.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;
    // Runtimes contain their tasks' panics, and a task that dies early would look fast.
    panic::set_hook(Box::new(|panic| {
        // Without its place, which would put this machine's paths in the report.
        eprintln!("{}", panic.payload_as_str().unwrap_or("a panic"));
        process::exit(1);
    }));
    cores::pin(Core::Subject)?;
    (entry.measure)(row.window)
}
