//! Measures onbeat beside other runtimes and hand-written loops.
//!
//! There are three modes. In [`compare`], a [`row::Row`] of the [`catalogue`] is one [`workload`],
//! run by several [`subject`]s and often by a [`floor`], and [`report`] checks the medians against
//! the row's targets. The [`sweep`] times onbeat alone, at two sizes, and [`holds`] how long it
//! keeps the thread. All select rows with the same [`options`], and take each measurement in a
//! child process through the [`runner`].

mod catalogue;
mod client;
mod clock;
mod compare;
mod cores;
mod floor;
mod holds;
mod markdown;
mod options;
mod probe;
mod report;
mod role;
mod row;
mod runner;
mod sampling;
mod sizes;
mod subject;
mod sweep;
mod workload;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::compare::CompareOptions;
use crate::holds::HoldsOptions;
use crate::sweep::SweepOptions;

/// Measures onbeat beside other runtimes and hand-written loops.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    compare: CompareOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Time onbeat's operations through each interface, at a usual size and at ten times that
    Sweep(SweepOptions),
    /// Measure how long onbeat's own work holds the thread, with very large crowds
    Holds(HoldsOptions),
}

fn main() -> Result<()> {
    let args = Args::parse();
    match &args.command {
        Some(Command::Sweep(options)) => sweep::run(options),
        Some(Command::Holds(options)) => holds::run(options),
        None => compare::run(&args.compare),
    }
}
