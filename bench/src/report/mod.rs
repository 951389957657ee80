//! The results of a run, for the terminal and as JSON, Markdown and SVG.

mod chart;
mod machine;
mod summary;
mod text;

use std::path::Path;
use std::{fmt, fs, slice};

use anyhow::{Context, Result};
use serde::Serialize;

use self::machine::Machine;
use self::summary::RowSummary;
use crate::row::{Outcome, Row};

#[derive(Serialize)]
pub struct Report {
    machine: Machine,
    rows: Vec<RowSummary>,
}

impl Report {
    pub fn new() -> Self {
        Self { machine: Machine::detect(), rows: Vec::new() }
    }

    /// Adds a row's outcomes, and returns them in a form to print.
    pub fn add(&mut self, row: &Row, outcomes: Vec<Outcome>) -> impl fmt::Display {
        self.rows.push_mut(RowSummary::new(row, outcomes))
    }

    /// How many targets are met, and which rows fall short.
    pub fn verdict(&self) -> String {
        let met =
            |summary: &RowSummary| summary.targets.iter().filter(|t| t.met == Some(true)).count();
        let total: usize = self.rows.iter().map(|row| row.targets.len()).sum();
        let mut verdict =
            format!("{} of {total} targets met", self.rows.iter().map(met).sum::<usize>());
        let short = self.rows.iter().filter(|row| met(row) < row.targets.len());
        let short: Vec<_> = short.map(|row| row.name.as_str()).collect();
        if !short.is_empty() {
            verdict += &format!("; missed or not measured in {}", short.join(", "));
        }
        verdict
    }

    /// Writes `results.{json,md,svg}`, and a chart of each row under `rows/`.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let write = |name: &str, contents: String| {
            let path = dir.join(name);
            fs::create_dir_all(dir.join("rows"))
                .and_then(|()| fs::write(&path, contents + "\n"))
                .with_context(|| format!("cannot write {}", path.display()))
        };
        write("results.json", serde_json::to_string_pretty(self)?)?;
        write("results.md", text::markdown(&self.rows, &self.machine))?;
        write("results.svg", chart::render(&self.rows, &self.machine))?;
        for row in &self.rows {
            let chart = chart::render(slice::from_ref(row), &self.machine);
            write(&format!("rows/{}.svg", row.name), chart)?;
        }
        Ok(())
    }
}
