#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod builder;
mod clock;
mod counter;
mod decision;
mod error;
mod guard;
#[cfg(feature = "http")]
pub mod http;
mod key;
mod limiter;
mod memory;
mod policy;
mod quota;
mod recovery;
mod redis;
mod report;
mod request;
mod rules;
#[cfg(test)]
mod tests;

pub use builder::Builder;
pub use decision::{Decision, Lock, Source, Standing};
pub use error::{ConfigError, StoreError};
pub use guard::{Attempt, Guard, Reserve};
pub use key::Key;
pub use limiter::{Health, Limiter};
pub use policy::{Ladder, Outage, Policy, Rate};
pub use quota::Quota;
pub use report::{Event, Fallbacks, Observer, Outcome};
pub use request::per_request;
