//! The command-line options that all modes share.

use std::time::Duration;

use anyhow::{Result, ensure};

/// Which rows to run, and for how long.
#[derive(clap::Args)]
pub struct RowOptions {
    /// For each filter, run the row of that name, or else every row whose name contains it
    filters: Vec<String>,
    /// Rounds for each figure [default: set by the row; the sweep runs at least 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: Option<u32>,
    /// Length of one measurement [default: set by the row; in the sweep, at least 10]
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..))]
    millis: Option<u32>,
    /// List the rows and what each measures
    #[arg(long)]
    pub list: bool,
}

impl RowOptions {
    /// The length of one measurement, if the command line sets it.
    pub fn window(&self) -> Option<Duration> {
        self.millis.map(|millis| Duration::from_millis(millis.into()))
    }

    /// Keeps the rows that any filter selects, or all rows if there is no filter.
    pub fn select<R>(&self, mut rows: Vec<R>, name: fn(&R) -> &str) -> Result<Vec<R>> {
        let mut selected = Vec::new();
        for filter in &self.filters {
            let names = || rows.iter().map(name).filter(|name| name.contains(filter));
            ensure!(names().next().is_some(), "no row matches `{filter}`; see --list");
            if names().any(|name| name == filter) {
                selected.push(filter.clone());
            } else {
                selected.extend(names().map(str::to_owned));
            }
        }
        if !self.filters.is_empty() {
            rows.retain(|row| selected.iter().any(|selected| selected == name(row)));
        }
        Ok(rows)
    }
}

/// Prints one row for `--list`, with its subjects or interfaces.
pub fn list_row<'a>(name: &str, description: &str, columns: impl Iterator<Item = &'a str>) {
    println!("{name}: {description}\n    {}", Vec::from_iter(columns).join(" "));
}

#[cfg(test)]
mod tests {
    use super::RowOptions;

    fn select(filters: &[&str]) -> Option<Vec<&'static str>> {
        let filters = filters.iter().map(|&filter| filter.to_owned()).collect();
        let options = RowOptions { filters, rounds: None, millis: None, list: false };
        options.select(vec!["spawn", "yield", "yield-timer"], |name| name).ok()
    }

    #[test]
    fn a_whole_name_selects_only_its_row() {
        assert_eq!(select(&["yield"]).unwrap(), ["yield"]);
        assert_eq!(select(&["yie"]).unwrap(), ["yield", "yield-timer"]);
    }

    #[test]
    fn filters_add_up_and_each_must_match() {
        assert_eq!(select(&[]).unwrap().len(), 3);
        assert_eq!(select(&["timer", "spawn"]).unwrap(), ["spawn", "yield-timer"]);
        assert_eq!(select(&["spawn", "typo"]), None);
    }
}
