//! Measures onbeat beside other runtimes and hand-written loops.
//!
//! A [`row::Row`] of the [`catalogue`] is one [`workload`], run by several [`subject`]s and often
//! by a [`floor`]. The [`runner`] takes each measurement in a child process, and [`report`]
//! compares the medians with the row's targets.

mod c_rows;
mod catalogue;
mod client;
mod cores;
mod diagnostic_rows;
mod file_rows;
mod floor;
mod http_rows;
mod network_rows;
mod report;
mod row;
mod runner;
mod sampling;
mod structure_rows;
mod subject;
mod sweep;
mod thread_rows;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};

use crate::report::Report;
use crate::row::Row;

/// Measures onbeat beside other runtimes and hand-written loops.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Run the row of this name, or else every row whose name contains it
    filter: Option<String>,
    /// Run only these subjects, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    subjects: Vec<String>,
    /// Measurements of each subject [default: set by the row]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Length of one measurement [default: set by the row]
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..))]
    millis: Option<u32>,
    /// Where to write the JSON, the Markdown table and the SVG charts
    #[arg(long, value_name = "DIR", default_value = "target/bench")]
    out: PathBuf,
    /// Measure one subject of one row in this process and print the figure, as for a profiler
    #[arg(long, value_name = "SUBJECT", requires = "filter", conflicts_with = "subjects")]
    once: Option<String>,
    /// List the rows and their subjects
    #[arg(long)]
    list: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Time onbeat's operations through each interface, at a usual size and at ten times that
    Sweep(sweep::Options),
}

impl Args {
    /// The rows that the arguments select, with their overrides applied.
    fn rows(&self) -> Result<Vec<Row>> {
        let mut rows = catalogue::rows();
        if let Some(filter) = &self.filter {
            let exact = rows.iter().any(|row| row.name == *filter);
            rows.retain(|row| row.name == *filter || (!exact && row.name.contains(filter)));
            ensure!(!rows.is_empty(), "no row matches `{filter}`; see --list");
        }
        for name in self.subjects.iter().chain(&self.once) {
            let known = rows.iter().any(|row| row.entry(name).is_some());
            ensure!(known, "no chosen row has the subject `{name}`; see --list");
        }
        for row in &mut rows {
            if !self.subjects.is_empty() {
                row.entries.retain(|entry| self.subjects.iter().any(|name| name == entry.name));
            }
            row.rounds = self.rounds.unwrap_or(row.rounds);
            row.window = self.millis.map_or(row.window, |ms| Duration::from_millis(ms.into()));
        }
        rows.retain(|row| !row.entries.is_empty());
        Ok(rows)
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(Command::Sweep(options)) = &args.command {
        return sweep::run(options);
    }
    let rows = args.rows()?;

    if args.list {
        for row in &rows {
            let names: Vec<_> = row.entries.iter().map(|entry| entry.name).collect();
            println!("{}: {}\n    {}", row.name, row.title, names.join(" "));
        }
    } else if let Some(subject) = &args.once {
        ensure!(rows.len() == 1, "--once needs the name of one row; see --list");
        println!("{}", runner::measure_here(&rows[0], subject)?);
    } else {
        ensure!(!cfg!(debug_assertions), "build with --release to compare runtimes");
        cores::check()?;
        let mut report = Report::new();
        for (index, row) in rows.iter().enumerate() {
            eprint!("[{}/{}] {} ", index + 1, rows.len(), row.name);
            println!("{}", report.add(row, runner::run(row)));
        }
        println!("{}", report.verdict());
        report.write(&args.out)?;
        println!("Results are in {}", args.out.display());
    }
    Ok(())
}
