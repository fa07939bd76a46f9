use std::fmt::Debug;

use bytes::Bytes;

use super::{Answer, Call, Locks, Op, Record, Rules};
use crate::clock::{Millis, Moment};

/// A way of counting. The implementing type is the count of one key, and its default is empty.
pub(crate) trait Algorithm: Clone + Debug + Default + PartialEq + Send + 'static {
    /// Whether a call can lower the count. If none can, the higher of two copies is always right.
    const HAS_REFUNDS: bool;

    /// Drops what has expired. Whatever is dated after `now` is dated `now` instead, so that a
    /// clock which went back lengthens no wait.
    fn advance_to(&mut self, now: Moment);

    /// Applies the call to a count that was advanced to `now`. [`Record`] deals with running locks.
    fn apply(&mut self, call: Call, locks: &Locks, rules: &Rules, now: Moment) -> Answer;

    /// Keeps the higher of two copies of a count. It never adds them, since they share a past.
    fn merge(&mut self, other: &Self, now: Moment);

    /// Drops whatever began at or before `unlocked_at`.
    fn clear_up_to(&mut self, unlocked_at: Millis);

    /// Changes the count just enough that no earlier spend's receipt matches it any more.
    fn void_receipts(&mut self) {}

    /// Drops the reservations of other processes, and keeps those of `own_copy` and of `op`.
    fn keep_own_holds(&mut self, _own_copy: &Self, _op: Op) {}

    /// How many points are spent. A full memory drops the smallest counts first.
    fn points(&self, now: Moment) -> u32;

    /// When its newest part began. It is zero if the count is empty.
    fn began(&self) -> Millis;

    /// When the count will be empty. It is zero if it is empty now.
    fn expires(&self) -> Millis;
}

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
