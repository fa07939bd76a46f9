use std::fmt::Debug;

use super::{Answer, Call, HoldId, Locks, Millis, Moment, Rules};

/// A way of counting. The implementing type is the count of one key, and its default is empty.
pub(crate) trait Algorithm: Clone + Debug + Default + PartialEq + Send + 'static {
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

    /// Drops other processes' holds. Ours are those of `own_copy`, and the one of the current call.
    fn keep_own_holds(&mut self, _own_copy: &Self, _of_this_call: Option<HoldId>) {}

    /// How many points are spent. A full memory drops the smallest counts first.
    fn points(&self, now: Moment) -> u32;

    /// When the count will be empty. It is zero if it is empty now.
    fn expires(&self) -> Millis;
}
