//! Tests of the crate's parts. Those that go through its public API alone are in `tests/it`.

#[cfg(feature = "calendar")]
mod calendar;
mod clocks;
mod fallback_rate;
mod holds;
mod keys;
mod memory;
mod merge;
#[cfg(feature = "http")]
mod proxies;
mod settings;
pub(crate) mod walk;

use std::time::Duration;

use crate::{
    Outage, Policy, Rate,
    rules::{Millis, Moment, Rules},
};

/// In the year 2096, so that Redis itself expires nothing.
pub(crate) const START: Moment = Moment::from_millis(4_000_000_000_000);

fn rules(rate: Rate, ladder: Option<&str>) -> Rules {
    let ladder = ladder.map(|ladder| ladder.parse().unwrap());
    Rules::new(&Policy::new("test", rate, Outage::LimitLocally), ladder.as_ref(), 30_000)
}

fn after(start: Moment, millis: Millis) -> Moment {
    start.plus(Duration::from_millis(millis))
}
