//! The figures of all rounds, and the two Markdown tables made of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::figures::{Figure, Who, ratios};

#[derive(Default)]
pub struct Samples(BTreeMap<(Figure, Who), Vec<f64>>);

impl Samples {
    pub fn add(&mut self, figure: Figure, who: Who, value: f64) {
        let values = self.0.entry((figure, who)).or_default();
        values.push(value);
        values.sort_by(f64::total_cmp);
    }

    pub fn median(&self, figure: Figure, who: Who) -> Option<f64> {
        let values = self.0.get(&(figure, who))?;
        Some(values[values.len() / 2].midpoint(values[(values.len() - 1) / 2]))
    }

    pub fn print(&self) {
        println!("\n| Median (lowest to highest) | Catraca | Peer |\n|---|---|---|");
        for figure in self.0.keys().map(|(figure, _)| *figure).collect::<BTreeSet<_>>() {
            let [ours, peer] =
                [Who::Ours, Who::Peer].map(|who| self.cell(figure, who).unwrap_or_default());
            println!("| {figure} | {ours} | {peer} |");
        }
        println!("\n| Ratio of medians | Result |\n|---|---|");
        for (label, result) in ratios(|figure, who| self.median(figure, who)) {
            let Some(result) = result else { continue };
            println!("| {label} | {} |", short(result));
        }
    }

    fn cell(&self, figure: Figure, who: Who) -> Option<String> {
        let values = self.0.get(&(figure, who))?;
        let [median, lowest, highest] =
            [self.median(figure, who)?, *values.first()?, *values.last()?].map(short);
        Some(format!("{median} ({lowest} to {highest})"))
    }
}

/// About three significant digits.
pub fn short(value: f64) -> String {
    match value {
        1e5.. => format!("{:.0}k", value / 1e3),
        1e4.. => format!("{:.1}k", value / 1e3),
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}
