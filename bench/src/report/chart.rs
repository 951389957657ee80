//! Results as an SVG: a panel of horizontal bars for each row, on a linear scale of its own.

use svg::Document;
use svg::node::element::{Group, Rectangle, Text};

use super::machine::Machine;
use super::summary::RowSummary;
use super::text::figure;
use crate::role::Role;

const COLUMNS: usize = 2;
const MARGIN: usize = 20;
const BAR_PITCH: usize = 18;
/// Room for a panel's title, above its bars.
const TITLE_HEIGHT: usize = 26;
const PANEL_WIDTH: usize = 480;
/// Room for names, left of the bars.
const NAME_WIDTH: usize = 112;
const LONGEST_BAR: f64 = 270.0;

const TEXT_COLOUR: &str = "#1f2328";
const MUTED_COLOUR: &str = "#59636e";

pub fn render(rows: &[RowSummary], machine: &Machine) -> String {
    let mut panels = Group::new();
    let mut y = MARGIN;
    for line_of_panels in rows.chunks(COLUMNS) {
        for (column, row) in line_of_panels.iter().enumerate() {
            let x = MARGIN + column * PANEL_WIDTH;
            panels = panels.add(panel(row).set("transform", format!("translate({x} {y})")));
        }
        let bars = line_of_panels.iter().map(|row| row.subjects.len()).max().unwrap_or(0);
        y += TITLE_HEIGHT + bars * BAR_PITCH + MARGIN;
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
        .add(label(format!("Medians on {machine}"), MARGIN, y, MUTED_COLOUR).set("font-size", 11))
        .to_string()
}

fn panel(row: &RowSummary) -> Group {
    let hint = if row.unit.more_is_better() { " (more is better)" } else { "" };
    let title = label(format!("{}{hint}", row.title), 0, 14, TEXT_COLOUR);
    let mut panel = Group::new().add(title.set("font-size", 14).set("font-weight", "bold"));

    let longest = row.subjects.iter().filter_map(|subject| subject.median).fold(0.0, f64::max);
    for (index, subject) in row.subjects.iter().enumerate() {
        let top = TITLE_HEIGHT + index * BAR_PITCH;
        let length =
            subject.median.map_or(0, |median| (median / longest * LONGEST_BAR).ceil() as usize);
        let (fill, colour) = match subject.role {
            Role::Onbeat => ("#0969da", TEXT_COLOUR),
            Role::Peer | Role::Reference => ("#afb8c1", MUTED_COLOUR),
            Role::Floor => ("#d4a72c", MUTED_COLOUR),
        };
        let bar = Rectangle::new()
            .set("x", NAME_WIDTH)
            .set("y", top)
            .set("width", length)
            .set("height", BAR_PITCH - 5)
            .set("fill", fill);
        let value = figure(subject, row.unit);
        let baseline = top + 11;
        panel = panel
            .add(label(subject.name, NAME_WIDTH - 8, baseline, colour).set("text-anchor", "end"))
            .add(bar)
            .add(label(value, NAME_WIDTH + length + 6, baseline, colour));
    }
    panel
}

fn label(text: impl Into<String>, x: usize, y: usize, colour: &str) -> Text {
    Text::new(text).set("x", x).set("y", y).set("fill", colour)
}
