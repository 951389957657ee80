//! Times onbeat's operations through each interface, at a usual size and at ten times that.
#![allow(clippy::unit_arg, reason = "`Ok(call())` keeps a workload to one line")]

mod c;
mod row;
mod rows;
mod trial;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use self::row::Row;
use self::trial::{Form, Trial};
use crate::options::{RowOptions, list_row};
use crate::{markdown, runner};

#[derive(clap::Args)]
pub struct SweepOptions {
    #[command(flatten)]
    rows: RowOptions,
    /// Measure one interface of one row in this process and print the figure, as for a profiler
    #[arg(long, requires = "size")]
    form: Option<Form>,
    /// The size for --form
    #[arg(long, requires = "form")]
    size: Option<usize>,
}

/// A figure is the best of at least `rounds` rounds, which together last for at least `window`.
#[derive(Clone, Copy)]
struct Repetition {
    rounds: u32,
    window: Duration,
}

/// Prints a table of nanoseconds an operation: at a row's size, at ten times that, and the growth.
pub fn run(options: &SweepOptions) -> Result<()> {
    let rows = options.rows.select(rows::all(), |row| &row.name)?;
    let repetition = Repetition {
        rounds: options.rows.rounds.unwrap_or(3),
        window: options.rows.window().unwrap_or(Duration::from_millis(10)),
    };
    if options.rows.list {
        for row in &rows {
            let forms = Form::ALL.into_iter().filter(|&form| row.workload(form).is_some());
            list_row(&row.name, &row.size_label(), forms.map(Form::name));
        }
        return Ok(());
    }
    if let Some((form, size)) = options.form.zip(options.size) {
        let [row] = &rows[..] else { bail!("--form needs the name of one row; see --list") };
        return runner::measure_here(|| best_round(row, form, size, repetition));
    }

    let titles = [&["operation", "size"][..], &Form::ALL.map(Form::name)].concat();
    println!("{}", markdown::header(&titles));
    for row in &rows {
        let mut cells = vec![row.name.clone(), row.size_label()];
        for form in Form::ALL {
            cells.push(cell(row, form, repetition)?);
        }
        println!("{}", markdown::line(&cells));
    }
    Ok(())
}

/// Measures one interface of a row at both sizes. The cell is empty if the row lacks that interface.
fn cell(row: &Row, form: Form, repetition: Repetition) -> Result<String> {
    if row.workload(form).is_none() {
        return Ok(String::new());
    }
    let measure = |size: usize| {
        let (size, rounds) = (size.to_string(), repetition.rounds.to_string());
        let args =
            ["sweep", &row.name, "--form", form.name(), "--size", &size, "--rounds", &rounds];
        // There is no timeout: a slow row is a finding, and `stdio/write` can fill a pipe.
        runner::measure_in_child(&args, repetition.window, None)
            .with_context(|| format!("{} failed as {} at size {size}", row.name, form.name()))
    };
    let (usual, large) = (measure(row.size)?, measure(10 * row.size)?);
    let figure = |nanos: f64| format!("{nanos:.*}", usize::from(nanos < 100.0));
    Ok(format!("{} → {} ({:.1}x)", figure(usual), figure(large), large / usual))
}

/// Returns the fastest round's figure. The rounds share a runtime, so all but the first find it warm.
fn best_round(row: &Row, form: Form, size: usize, repetition: Repetition) -> Result<f64> {
    let workload = row.workload(form).context("the row does not have that interface")?;
    let trial = Trial { runtime: (row.runtime)().build()?, form, size };
    let end = Instant::now() + repetition.window;
    let (mut best, mut done) = (workload(&trial)?, 1);
    while done < repetition.rounds || Instant::now() < end {
        best = best.min(workload(&trial)?);
        done += 1;
    }
    Ok(best)
}
