use std::fmt::Debug;

use super::{Answer, Call, Locks, Millis, Moment, Op, Rules};

/// A way of counting. The implementing type is the count of one key, and its default is empty.
pub(crate) trait Algorithm: Clone + Debug + Default + PartialEq + Send + 'static {
    /// Whether a call can lower the count. If none can, the higher of two copies is always right.
    const HAS_REFUNDS: bool;

    /// Drops what has expired. Whatever is dated after `now` is dated `now` instead, so that a
    /// clock which went back lengthens no wait.
    fn advance_to(&mut self, now: Moment);

    /// Applies the call to a count that was advanced to `now`. [`Record`](super::Record) deals with running locks.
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

    /// When the count will be empty. It is zero if it is empty now.
    fn expires(&self) -> Millis;
}
