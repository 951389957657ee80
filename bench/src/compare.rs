//! The comparison: measures the catalogue's rows, and reports them against their targets.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::cores::{self, Core};
use crate::options::{RowOptions, list_row};
use crate::report::Report;
use crate::row::{Outcome, Row};
use crate::{catalogue, runner};

/// How long a child may take beyond its measurement, for setting up and warming up.
const GRACE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct CompareOptions {
    #[command(flatten)]
    rows: RowOptions,
    /// Run only these subjects, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    subjects: Vec<String>,
    /// Where to write the JSON, the Markdown table and the SVG charts
    #[arg(long, value_name = "DIR", default_value = "target/bench")]
    out: PathBuf,
    /// Measure one subject of one row in this process and print the figure, as for a profiler
    #[arg(long, value_name = "SUBJECT", requires = "filters", conflicts_with = "subjects")]
    once: Option<String>,
}

impl CompareOptions {
    /// The rows that the options select, with their overrides applied.
    fn selected_rows(&self) -> Result<Vec<Row>> {
        let mut rows = self.rows.select(catalogue::rows(), |row| &row.name)?;
        for name in self.subjects.iter().chain(&self.once) {
            let known = rows.iter().any(|row| row.entry(name).is_some());
            ensure!(known, "no chosen row has the subject `{name}`; see --list");
        }
        for row in &mut rows {
            if !self.subjects.is_empty() {
                row.entries.retain(|entry| self.subjects.iter().any(|name| name == entry.name));
            }
            row.rounds = self.rows.rounds.unwrap_or(row.rounds);
            row.window = self.rows.window().unwrap_or(row.window);
        }
        rows.retain(|row| !row.entries.is_empty());
        Ok(rows)
    }
}

pub fn run(options: &CompareOptions) -> Result<()> {
    let rows = options.selected_rows()?;
    if options.rows.list {
        for row in &rows {
            list_row(&row.name, &row.title, row.entries.iter().map(|entry| entry.name));
        }
        return Ok(());
    }
    if let Some(subject) = &options.once {
        let [row] = &rows[..] else { bail!("--once needs the name of one row; see --list") };
        let entry = row.entry(subject).context("no such subject")?;
        return runner::measure_here(|| {
            cores::pin(Core::Subject)?;
            (entry.measure)(row.window)
        });
    }

    ensure!(!cfg!(debug_assertions), "build with --release to compare runtimes");
    cores::check()?;
    let mut report = Report::new();
    for (index, row) in rows.iter().enumerate() {
        eprint!("[{}/{}] {} ", index + 1, rows.len(), row.name);
        println!("{}", report.add(row, run_rounds(row)));
    }
    println!("{}", report.verdict());
    report.write(&options.out)?;
    println!("Results are in {}", options.out.display());
    Ok(())
}

/// Returns an outcome for each entry of the row, and prints a dot for each round. The rounds are
/// interleaved, which spreads the machine's drift over all subjects.
fn run_rounds(row: &Row) -> Vec<Outcome> {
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
            let args = [&row.name, "--once", row.entries[index].name];
            let figure = runner::measure_in_child(&args, row.window, Some(row.window * 2 + GRACE));
            outcomes[index].push(figure.map_err(|error| format!("{error:#}")));
        }
        eprint!(".");
    }
    eprintln!();
    outcomes
}
