//! Markdown tables, one line at a time.

/// The column titles, and the rule below them.
pub fn header(titles: &[&str]) -> String {
    format!("| {} |\n|{}", titles.join(" | "), "---|".repeat(titles.len()))
}

pub fn line(cells: &[String]) -> String {
    format!("| {} |", cells.join(" | "))
}
