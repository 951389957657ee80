//! Times onbeat's operations through each interface, at a usual size and at ten times that.
#![allow(clippy::unit_arg, reason = "`Ok(call())` keeps a workload to one line")]

mod c;
mod row;
mod rows;
mod trial;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use row::Row;
use trial::{Form, Trial};

/// Prints a table of nanoseconds an operation: at a row's size, at ten times that, and the growth.
#[derive(clap::Args)]
pub struct Options {
    /// Only the rows whose names contain one of these.
    filters: Vec<String>,
    /// The least number of rounds for a figure, which is the best of them.
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// More rounds are run until this many milliseconds have passed.
    #[arg(long, default_value_t = 10)]
    millis: u64,
    /// Measures only this interface of the one row that is named, in this process.
    #[arg(long, requires = "size")]
    form: Option<Form>,
    /// The size for `--form`.
    #[arg(long, requires = "form")]
    size: Option<usize>,
}

pub fn run(options: &Options) -> Result<()> {
    let rows = rows::all();
    if let Some((form, size)) = options.form.zip(options.size) {
        let row = rows.iter().find(|row| options.filters == [&*row.name]);
        println!("{}", measure(row.context("--form needs one whole name")?, form, size, options)?);
        return Ok(());
    }
    let is_chosen = |row: &&Row| {
        options.filters.is_empty() || options.filters.iter().any(|part| row.name.contains(part))
    };
    let chosen: Vec<_> = rows.iter().filter(is_chosen).collect();
    ensure!(!chosen.is_empty(), "no row's name contains any of {:?}", options.filters);

    let descriptors = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors })?;
    println!("| operation | size | {} |", Form::ALL.map(Form::name).join(" | "));
    println!("|---|---|{}", "---|".repeat(Form::ALL.len()));
    for row in chosen {
        let cells: Result<Vec<_>> =
            Form::ALL.iter().map(|&form| cell(row, form, options)).collect();
        println!("| {} | {} {} | {} |", row.name, row.size, row.unit, cells?.join(" | "));
    }
    Ok(())
}

fn cell(row: &Row, form: Form, options: &Options) -> Result<String> {
    if row.workload(form).is_none() {
        return Ok(String::new());
    }
    let usual = measure_apart(row, form, row.size, options)?;
    let large = measure_apart(row, form, 10 * row.size, options)?;
    let figure = |nanos: f64| format!("{nanos:.*}", usize::from(nanos < 100.0));
    Ok(format!("{} → {} ({:.1}x)", figure(usual), figure(large), large / usual))
}

/// Measures in a new process, so that no figure depends on the heap that another row left.
fn measure_apart(row: &Row, form: Form, size: usize, options: &Options) -> Result<f64> {
    let output = Command::new(std::env::current_exe()?)
        .args(["sweep", &row.name, "--form", form.name(), "--size", &size.to_string()])
        .args([format!("--rounds={}", options.rounds), format!("--millis={}", options.millis)])
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "{} failed as {} at size {size}", row.name, form.name());
    Ok(str::from_utf8(&output.stdout)?.trim().parse()?)
}

/// The rounds share one runtime, so all but the first find it warm.
fn measure(row: &Row, form: Form, size: usize, options: &Options) -> Result<f64> {
    let workload = row.workload(form).context("the row does not have that interface")?;
    let trial = Trial { runtime: (row.runtime)().build()?, form, size };
    let end = Instant::now() + Duration::from_millis(options.millis);
    let mut more = (1..).take_while(|&done| done < options.rounds || Instant::now() < end);
    more.try_fold(workload(&trial)?, |best, _| Ok(workload(&trial)?.min(best)))
}
