//! Measures how long onbeat's own work keeps the thread from an urgent task, with very large
//! crowds.

mod cases;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use onbeat::{Priority, task, time};

use crate::clock::thread_cpu_time;
use crate::cores::{self, Core};
use crate::options::RowOptions;
use crate::{markdown, runner, sampling};

/// How long the probe sleeps. A figure includes that much of whatever else runs.
const PERIOD: Duration = Duration::from_micros(20);

#[derive(clap::Args)]
pub struct HoldsOptions {
    #[command(flatten)]
    rows: RowOptions,
    /// Measure one row in this process and print the figure, as for a profiler
    #[arg(long)]
    once: bool,
}

struct Case {
    name: &'static str,
    what: &'static str,
    measure: fn() -> Result<Duration>,
}

/// Prints a table of the longest hold in each case: the median of the rounds, and the least.
pub fn run(options: &HoldsOptions) -> Result<()> {
    let cases = options.rows.select(cases::all(), |case| case.name)?;
    if options.rows.list {
        for case in &cases {
            println!("{}: {}", case.name, case.what);
        }
        return Ok(());
    }
    if options.once {
        let [case] = &cases[..] else { bail!("--once needs the name of one row; see --list") };
        return runner::measure_here(|| {
            cores::pin(Core::Subject)?;
            Ok((case.measure)()?.as_secs_f64() * 1e6)
        });
    }
    println!("{}", markdown::header(&["row", "what happens", "median, µs", "least, µs"]));
    for case in &cases {
        let round =
            |_| runner::measure_in_child(&["holds", case.name, "--once"], PERIOD * 50, None);
        let holds: Vec<_> =
            (0..options.rows.rounds.unwrap_or(5)).map(round).collect::<Result<_>>()?;
        let figure = |q| format!("{:.0}", sampling::quantile(holds.clone(), q).unwrap_or(f64::NAN));
        println!(
            "{}",
            markdown::line(&[case.name.into(), case.what.into(), figure(0.5), figure(0.0)])
        );
    }
    Ok(())
}

/// The most thread CPU time that passes between two turns of a `HIGHEST` task, while `work` runs.
async fn longest_hold<T>(work: impl Future<Output = T>) -> Result<Duration> {
    let longest = Rc::new(Cell::new(Duration::ZERO));
    let noted = Rc::clone(&longest);
    let probe = task::Builder::new().priority(Priority::HIGHEST).spawn(async move {
        loop {
            let before = thread_cpu_time();
            time::sleep(PERIOD).await;
            noted.update(|longest| longest.max(thread_cpu_time() - before));
        }
    })?;
    time::sleep(10 * PERIOD).await;
    longest.take();
    let _dropped_later = work.await;
    time::sleep(2 * PERIOD).await;
    probe.cancel();
    Ok(longest.get())
}
