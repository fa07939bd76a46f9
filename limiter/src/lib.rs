#![doc = include_str!("../README.md")]
#![warn(missing_docs)]
#![cfg_attr(
    not(any(feature = "postgres", feature = "sqlite")),
    allow(
        dead_code,
        reason = "some parts of the rules and of the limiter serve only the database"
    )
)]

mod as_text;
mod background;
mod backoff;
mod builder;
#[cfg(feature = "tls")]
mod ca_file;
mod claim;
mod clock;
mod counter;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod database;
mod decision;
mod duration;
mod error;
mod guard;
#[cfg(feature = "http")]
pub mod http;
mod key;
mod ladder;
mod limiter;
mod lock_log;
mod lock_record;
mod memory;
mod policy;
mod quota;
mod rate;
mod redis;
mod report;
mod request;
mod rules;
mod shared;
mod store;
#[cfg(test)]
mod tests;
mod write_back;

pub use builder::Builder;
#[cfg(feature = "tls")]
pub use ca_file::CaFile;
pub use claim::{AnyLimits, Charge, Claim, OneLimit, Reason, Refusal};
pub use decision::{Decision, Lock, Standing};
pub use error::{Cause, ConfigError, StoreError, StoreErrorKind};
pub use guard::{Attempt, Denial, Guard};
pub use key::Key;
pub use ladder::Ladder;
pub use limiter::{Health, Limiter};
pub use lock_record::{LockPeriod, LockRecord};
pub use policy::{Outage, Policy, Store};
pub use quota::Quota;
pub use rate::Rate;
pub use redis::ServerInfo;
pub use report::{Event, Fallbacks, Observer, Outcome};
pub use request::per_request;
pub use rules::Source;
