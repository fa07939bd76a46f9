//! The merge law: how two copies of one key become one.
//!
//! Everything is dated by when it began. An unlock cancels all that began up to its own time, and
//! of what is left the strictest counts. A merge keeps the later unlock, and every lock unless a
//! newer one is at least as strict. So merges can be repeated and reordered, and still give one
//! result.
//!
//! **Why a merge does not simply keep the longest lock.** Three instances were cut off from each
//! other:
//!
//! | Copy | Knows of |
//! |---|---|
//! | A | a block from 9:00 to 17:00 |
//! | B | an unlock at 9:30 |
//! | C | a lock from 10:00 to 10:30 |
//!
//! At 10:15 the key must be locked until 10:30. Had A met C first and kept only the later end, C's
//! lock would be gone, and B's unlock would then free the key. So A and C merge into a list of
//! both, and B cancels just the first.

use super::{Algorithm, Locks, Millis, Moment, Record, Rules};

impl<A: Algorithm> Record<A> {
    /// Takes in the locks and the count of another copy.
    pub fn merge(&mut self, other: &Self, rules: &Rules, now: Moment) {
        let mut other = other.clone();
        other.advance_to(rules, now);
        self.advance_to(rules, now);
        // Unlocks go first, so that a cancelled count cannot outweigh a live one.
        other.merge_locks(self.locks(), rules, now);
        self.merge_locks(other.locks(), rules, now);
        self.count.merge(&other.count, now);
    }

    /// Takes in the locks of another copy.
    ///
    /// An unlock clears the count only if it is news. If this copy knew of it already, its count is
    /// newer than the unlock, even if the clock has gone back since.
    pub fn merge_locks(&mut self, other: &Locks, rules: &Rules, now: Moment) {
        if other.is_empty() {
            return;
        }
        let known_unlock = self.locks().unlocked_at();
        self.locks.get_or_insert_default().merge(other, rules, now.millis());
        let unlocked_at = self.locks().unlocked_at();
        if unlocked_at > known_unlock {
            self.count.clear_up_to(unlocked_at);
        }
        self.advance_to(rules, now);
    }
}

impl Locks {
    pub fn merge(&mut self, other: &Self, rules: &Rules, now: Millis) {
        self.spans.extend(&other.spans);
        self.drop_expired(rules, now);
        if let Some(theirs) = other.unlock.filter(|unlock| unlock.expires > now) {
            let ours = self.unlock.get_or_insert_default();
            ours.at = ours.at.max(theirs.at);
            ours.expires = ours.expires.max(theirs.expires);
        }
        let unlocked_at = self.unlocked_at();
        self.spans.retain(|lock| lock.began > unlocked_at);
        self.spans = drop_redundant(&self.spans, |newer, older| {
            newer.ends >= older.ends && newer.step >= older.step
        });
    }
}

/// Returns the items in descending order, without those for which an earlier one `is_as_strict`.
/// Locks and tallies are ordered by when they began, so that puts the newest first.
pub(crate) fn drop_redundant<T: Copy + Ord>(
    items: &[T],
    is_as_strict: impl Fn(&T, &T) -> bool,
) -> Vec<T> {
    let mut newest_first = items.to_vec();
    newest_first.sort_unstable_by(|a, b| b.cmp(a));
    let mut kept = Vec::new();
    for item in newest_first {
        if !kept.iter().any(|newer| is_as_strict(newer, &item)) {
            kept.push(item);
        }
    }
    kept
}
