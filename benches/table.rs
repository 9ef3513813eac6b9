//! Results, their targets, and how they are printed.

use crate::measure::Figure;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// One run, on one machine.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Results {
    pub hardware: String,
    pub lines: Vec<Line>,
    /// The rows, by reason.
    pub not_run: BTreeMap<String, Vec<String>>,
    pub failed: BTreeMap<String, Vec<String>>,
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n{}", self.hardware, markdown(&self.lines))?;
        for (heading, reasons) in [("Not run", &self.not_run), ("FAILED", &self.failed)] {
            for (why, rows) in reasons {
                writeln!(f, "\n{heading}: {}\n  {why}", rows.join(", "))?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Bytes,
    BytesPerSecond,
    PercentOfCore,
    Count,
}

/// With a peer, a target is for the ratio of the medians; without one, for Tercet's median.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The peer's figure over Tercet's is at least this.
    Faster(f64),
    AtMost(f64),
    AtLeast(f64),
    /// The line is there to inform.
    None,
}

/// One line of the table.
#[derive(Debug, Deserialize, Serialize)]
pub struct Line {
    pub row: String,
    pub what: String,
    unit: Unit,
    tercet: Figure,
    pub against: Option<String>,
    peer: Option<Figure>,
    /// Tercet's median over the peer's.
    pub ratio: Option<f64>,
    pub target: Target,
    pub met: Option<bool>,
}

impl Line {
    pub fn new(what: &str, unit: Unit, tercet: impl Into<Figure>) -> Self {
        let (row, what, tercet, target) = (String::new(), what.into(), tercet.into(), Target::None);
        Self { row, what, unit, tercet, against: None, peer: None, ratio: None, target, met: None }
    }

    pub fn against(self, name: &str, peer: impl Into<Figure>) -> Self {
        let peer = peer.into();
        let ratio = Some(self.tercet.median / peer.median);
        Self { against: Some(name.into()), peer: Some(peer), ratio, ..self }
    }

    /// Call this last.
    pub fn target(self, target: Target) -> Self {
        let value = self.ratio.unwrap_or(self.tercet.median);
        let met = match target {
            Target::Faster(least) => Some(1.0 / value >= least),
            Target::AtMost(most) => Some(value <= most),
            Target::AtLeast(least) => Some(value >= least),
            Target::None => None,
        };
        Self { target, met, ..self }
    }

    fn cells(&self) -> [String; 8] {
        let figure = |figure: Figure| {
            let p99 = figure.p99.map(|p99| format!(" ({})", self.unit.show(p99)));
            self.unit.show(figure.median) + &p99.unwrap_or_default()
        };
        let bound = |bound| self.ratio.map_or(self.unit.show(bound), |_| format!("{bound}x"));
        let ratio = |ratio: f64| match self.target {
            Target::Faster(_) => format!("{:.2}x faster", 1.0 / ratio),
            Target::None if ratio < 0.8 => format!("{:.2}x faster", 1.0 / ratio),
            _ => format!("{ratio:.2}x"),
        };
        [
            self.row.clone(),
            self.what.clone(),
            figure(self.tercet),
            self.against.clone().unwrap_or_default(),
            self.peer.map(figure).unwrap_or_default(),
            self.ratio.map(ratio).unwrap_or_default(),
            match self.target {
                Target::Faster(least) => format!("{least}x faster"),
                Target::AtMost(most) => format!("at most {}", bound(most)),
                Target::AtLeast(least) => format!("at least {}", bound(least)),
                Target::None => String::new(),
            },
            self.met.map_or("", |met| if met { "met" } else { "missed" }).into(),
        ]
    }
}

impl Unit {
    fn show(self, value: f64) -> String {
        let (value, unit) = match self {
            Self::Seconds if value < 1e-2 => (value * 1e6, "µs"),
            Self::Seconds => (value * 1e3, "ms"),
            Self::Bytes if value < 1e5 => (value, "B"),
            Self::Bytes => (value / f64::from(1 << 20), "MiB"),
            Self::BytesPerSecond => (value / 1e9, "GB/s"),
            Self::PercentOfCore => (value, "%"),
            Self::Count => return value.to_string(),
        };
        format!("{value:.*} {unit}", usize::from(value < 100.0))
    }
}

/// The lines as a Markdown table.
fn markdown(lines: &[Line]) -> String {
    let head = ["Row", "Tercet", "Median (p99)", "Against", "Median (p99)", "Ratio", "Target", ""];
    let mut rows = vec![head.map(String::from), head.map(|_| "---".into())];
    rows.extend(lines.iter().map(Line::cells));
    let mut widths = [0; 8];
    for row in &rows {
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
    }
    let cell = |(cell, width): (&String, usize)| format!("| {cell:width$} ");
    rows.iter().map(|row| row.iter().zip(widths).map(cell).collect::<String>() + "|\n").collect()
}
