//! Tells the log and the [`Observer`] what happens, without letting a flood become a log flood.

mod event;
mod fallback_rate;
mod observer;
mod outage_report;
mod registration;
mod reporter;
mod violations;

pub use self::{
    event::{Event, Fallbacks},
    observer::{Observer, Outcome},
};
pub(crate) use self::{
    fallback_rate::FallbackRate, outage_report::OutageReport, registration::Registration,
    reporter::Reporter,
};
