//! Results as an SVG: a panel of horizontal bars for each row, on a linear scale of its own.

use svg::Document;
use svg::node::element::{Group, Rectangle, Text};

use super::machine::Machine;
use super::summary::Summary;
use super::text::figure;
use crate::role::Role;

const COLUMNS: usize = 2;
const MARGIN: usize = 20;
const LINE: usize = 18;
/// Room for a panel's title, above its bars.
const HEAD: usize = 26;
const PANEL_WIDTH: usize = 480;
/// Room for names, left of the bars.
const NAMES: usize = 112;
const LONGEST_BAR: f64 = 270.0;

const INK: &str = "#1f2328";
const FAINT: &str = "#59636e";

pub fn render(rows: &[Summary], machine: &Machine) -> String {
    let mut panels = Group::new();
    let mut y = MARGIN;
    for band in rows.chunks(COLUMNS) {
        for (column, row) in band.iter().enumerate() {
            let x = MARGIN + column * PANEL_WIDTH;
            panels = panels.add(panel(row).set("transform", format!("translate({x} {y})")));
        }
        let bars = band.iter().map(|row| row.subjects.len()).max().unwrap_or(0);
        y += HEAD + bars * LINE + MARGIN;
    }
    let (width, height) = (MARGIN + rows.len().min(COLUMNS) * PANEL_WIDTH, y + MARGIN);
    Document::new()
        .set("viewBox", (0, 0, width, height))
        .set("width", width)
        .set("font-family", "Helvetica, Arial, sans-serif")
        .set("font-size", 12)
        // Opaque, to be legible on dark pages too.
        .add(Rectangle::new().set("width", width).set("height", height).set("fill", "white"))
        .add(panels)
        .add(label(format!("Medians on {machine}"), MARGIN, y, FAINT).set("font-size", 11))
        .to_string()
}

fn panel(row: &Summary) -> Group {
    let hint = if row.unit.more_is_better() { " (more is better)" } else { "" };
    let title = label(format!("{}{hint}", row.title), 0, 14, INK);
    let mut panel = Group::new().add(title.set("font-size", 14).set("font-weight", "bold"));

    let longest = row.subjects.iter().filter_map(|subject| subject.median).fold(0.0, f64::max);
    for (index, subject) in row.subjects.iter().enumerate() {
        let top = HEAD + index * LINE;
        let length =
            subject.median.map_or(0, |median| (median / longest * LONGEST_BAR).ceil() as usize);
        let (fill, ink) = match subject.role {
            Role::Onbeat => ("#0969da", INK),
            Role::Peer | Role::Aside => ("#afb8c1", FAINT),
            Role::Floor => ("#d4a72c", FAINT),
        };
        let bar = Rectangle::new()
            .set("x", NAMES)
            .set("y", top)
            .set("width", length)
            .set("height", LINE - 5)
            .set("fill", fill);
        let value = figure(subject, row.unit);
        let baseline = top + 11;
        panel = panel
            .add(label(subject.name, NAMES - 8, baseline, ink).set("text-anchor", "end"))
            .add(bar)
            .add(label(value, NAMES + length + 6, baseline, ink));
    }
    panel
}

fn label(text: impl Into<String>, x: usize, y: usize, ink: &str) -> Text {
    Text::new(text).set("x", x).set("y", y).set("fill", ink)
}
