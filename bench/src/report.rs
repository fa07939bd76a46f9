//! The figures of all rounds, and the two Markdown tables made of them.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    Ours,
    Peer,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Figure {
    Decisions,
    DecisionP99,
    RedisCpu,
    BytesPerKey,
    MillionKeys,
    Ceiling,
    Cluster,
    ClusterCpu,
    OneCaller,
    OneCallerCpu,
    RoundTrip,
    InMemory,
    Http,
    HttpP99,
    LoneExpress,
    Unlimited,
    WithToken,
    WithTokenP99,
    DuringSignIns,
    DuringSignInsP99,
    Flood,
    UnmeteredInFloods,
    SignInInFloods,
    MemoryUp,
    MemoryUpLater,
    MemoryDead,
    MemoryDeadLater,
}

impl Figure {
    fn label(self) -> &'static str {
        match self {
            Self::Decisions => "Decisions a second, 256 callers, 100,000 keys",
            Self::DecisionP99 => "… 99th percentile, µs",
            Self::RedisCpu | Self::ClusterCpu | Self::OneCallerCpu => "… Redis CPU, µs a decision",
            Self::BytesPerKey => "… Redis bytes a key",
            Self::MillionKeys => "… a second with 1,000,000 keys",
            Self::Ceiling => "Bare pipelined `INCR`s a second",
            Self::Cluster => "Decisions a second on a Cluster of three",
            Self::OneCaller => "One caller, median µs",
            Self::RoundTrip => "One caller of a bare `INCR`, median µs",
            Self::InMemory => "Memory store, ns a decision",
            Self::Http => "`GET /api/v1/policies` a second",
            Self::LoneExpress => "… a second with Express in one process",
            Self::Unlimited => "`GET /healthz`, with no limiter, a second",
            Self::HttpP99 | Self::WithTokenP99 | Self::DuringSignInsP99 => "… 99th percentile, ms",
            Self::WithToken => "`GET /api/v1/me` with a token, a second",
            Self::DuringSignIns => "`GET /api/v1/policies` in a sign-in flood, a second",
            Self::Flood => "Requests on one refused key, for each that reaches Redis",
            Self::UnmeteredInFloods => "Unmetered decisions in five floods",
            Self::SignInInFloods => "… a known browser's slowest sign-in, s",
            Self::MemoryUp => "Server MB under load, Redis up",
            Self::MemoryDead => "Server MB under load, Redis dead",
            Self::MemoryUpLater | Self::MemoryDeadLater => "… after as much load again",
        }
    }
}

enum Goal {
    AtLeast(f64),
    AtMost(f64),
    None,
}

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
            println!("| {} | {ours} | {peer} |", figure.label());
        }
        println!("\n| Ratio of medians | Result | Target |\n|---|---|---|");
        for (label, result, goal) in self.ratios() {
            let Some(result) = result else { continue };
            let verdict = |met| if met { "met" } else { "**missed**" };
            let target = match goal {
                Goal::AtLeast(goal) => format!("at least {goal}: {}", verdict(result >= goal)),
                Goal::AtMost(goal) => format!("at most {goal}: {}", verdict(result <= goal)),
                Goal::None => String::new(),
            };
            println!("| {label} | {} | {target} |", short(result));
        }
    }

    fn cell(&self, figure: Figure, who: Who) -> Option<String> {
        let values = self.0.get(&(figure, who))?;
        let [median, lowest, highest] =
            [self.median(figure, who)?, *values.first()?, *values.last()?].map(short);
        Some(format!("{median} ({lowest} to {highest})"))
    }

    fn ratios(&self) -> [(&'static str, Option<f64>, Goal); 11] {
        use {
            Figure::*,
            Goal::{AtLeast, AtMost},
        };
        let (ours, peer) =
            (|figure| self.median(figure, Who::Ours), |figure| self.median(figure, Who::Peer));
        let ratio = |a: Option<f64>, b: Option<f64>| Some(a? / b?);
        let to_peer = |figure| ratio(ours(figure), peer(figure));
        let memory =
            [MemoryUp, MemoryUpLater, MemoryDead, MemoryDeadLater].into_iter().filter_map(ours);
        [
            ("Decisions a second, to rate-limiter-flexible", to_peer(Decisions), AtLeast(5.0)),
            (
                "Decisions a second, to the `INCR` ceiling",
                ratio(ours(Decisions), peer(Ceiling)),
                Goal::None,
            ),
            ("One caller's time, to rate-limiter-flexible", to_peer(OneCaller), AtMost(0.8)),
            ("Requests a second, to Express on every core", to_peer(Http), AtLeast(8.0)),
            (
                "Requests a second, to Express in one process",
                ratio(ours(Http), peer(LoneExpress)),
                Goal::None,
            ),
            ("Requests in a flood, to those that reach Redis", ours(Flood), AtLeast(100.0)),
            ("Memory store's time, to governor", to_peer(InMemory), AtMost(2.0)),
            (
                "Rate with 1,000,000 keys, to 100,000",
                ratio(ours(MillionKeys), ours(Decisions)),
                AtLeast(0.8),
            ),
            ("Rate with a token, to without", ratio(ours(WithToken), ours(Http)), Goal::None),
            (
                "Rate in a sign-in flood, to without",
                ratio(ours(DuringSignIns), ours(Http)),
                Goal::None,
            ),
            ("Most server memory, in MB", memory.reduce(f64::max), AtMost(64.0)),
        ]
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
