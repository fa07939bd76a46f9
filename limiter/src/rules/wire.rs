//! What passes between the rules and Redis.

use std::num::NonZeroU32;

use bytes::Bytes;

use super::{Algorithm, Millis, Moment, Record, Rules};

/// How an algorithm's records are kept in Redis.
pub(crate) trait Wire: Algorithm {
    /// Changes a stored record as [`Record::apply`] would, and replies with the value that it found.
    const SCRIPT: &str;

    /// The part of a Redis key that names the format. Its digit is the version.
    fn format(rules: &Rules) -> &'static str;

    /// `None` if the value is no record.
    fn decode(stored: &Stored, rules: &Rules) -> Option<Record<Self>>;

    /// The value for a repair to write in place of the record that it `found`.
    fn encode(record: &Record<Self>, found: &Record<Self>, rules: &Rules, now: Moment) -> Stored;
}

/// What Redis holds under a key. The default stands for no key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stored {
    pub value: Bytes,
    /// A decision's script reports zero here, unless the format needs the expiry to be understood.
    pub expires: Millis,
}

impl Stored {
    pub fn json(record: &impl serde::Serialize, expires: Millis) -> Self {
        // Serialising numbers and lists cannot fail.
        Self { value: serde_json::to_vec(record).unwrap_or_default().into(), expires }
    }
}

/// What a script says of one key.
#[derive(Debug)]
pub(crate) struct Reply {
    /// What the key held *before* the script changed it.
    pub stored: Stored,
    /// The time by Redis's clock.
    pub now: Moment,
    pub epoch: Epoch,
}

/// A stretch of time in which a key's shard is not known to have lost anything. A new one begins when
/// the probe finds the shard emptied, and whenever a connection to it is lost, since behind the next one
/// may be a Redis that restarted or a replica that lagged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Epoch(pub NonZeroU32);
