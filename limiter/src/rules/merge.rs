//! The merge law of locks: how two copies of one key's locks become one.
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

use super::{Counts, Locks, Millis, Moment, Record, Rules, locks::LockSpan};

/// Changes a stored record, if its locks are still the `expected` ones. Its counts are not compared, so
/// a swap gets through on a key that other processes keep spending on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Swap {
    pub expected: Locks,
    pub locks: Locks,
    /// The counts that began before this time are dropped.
    pub clear_before: Millis,
    /// The counts that the store has lost.
    pub restore: Counts,
    /// The record must be kept at least until then.
    pub expires: Millis,
}

impl Swap {
    /// An unlock clears every count, whatever its date. It also replaces a value that is no record.
    pub fn is_an_unlock(&self) -> bool {
        self.clear_before == Millis::MAX
    }

    /// The swap that gives a store the locks and counts of `wanted`, where it has `found`. It is `None`
    /// if the store lacks nothing.
    pub fn between(found: &Record, wanted: &Record, rules: &Rules, now: Moment) -> Option<Self> {
        let mut current = found.clone();
        let now = current.advance_to(rules, now);
        let restore = current.counts.missing_parts_of(&wanted.counts, now);
        let counts_from = wanted.locks.counts_from();
        (current.locks != wanted.locks || !restore.is_empty()).then(|| Self {
            expected: found.locks.clone(),
            locks: wanted.locks.clone(),
            clear_before: if counts_from > current.locks.counts_from() { counts_from } else { 0 },
            restore,
            expires: wanted.expires(rules),
        })
    }
}

impl Record {
    /// Returns whether the record had the expected locks, and so was changed.
    pub fn swap(&mut self, swap: &Swap, now: Moment) -> bool {
        let is_as_expected = self.locks == swap.expected;
        if is_as_expected {
            self.locks = swap.locks.clone();
            self.counts.clear_before(swap.clear_before);
            self.counts.restore(&swap.restore, now);
        }
        is_as_expected
    }

    /// Takes in the locks of another copy.
    ///
    /// A lock or an unlock clears older counts only if it is news. If this copy knew of it already, its
    /// counts are newer, even if the clock has gone back since.
    pub fn merge_locks(&mut self, other: &Locks, rules: &Rules, now: Moment) {
        if other.is_empty() {
            return;
        }
        let counted_from = self.locks.counts_from();
        self.locks.merge(other, rules, now.millis());
        if self.locks.counts_from() > counted_from {
            self.counts.clear_before(self.locks.counts_from());
        }
    }

    /// Takes in what this record has lost of `older`, which are counts that it had earlier. Returns
    /// whether there was any.
    pub fn restore_from(&mut self, mut older: Counts, now: Moment) -> bool {
        let now = self.locks.after_the_unlock(now);
        older.clear_before(self.locks.counts_from());
        older.advance_to(now);
        let lost = self.counts.missing_parts_of(&older, now);
        self.counts.restore(&lost, now);
        !lost.is_empty()
    }

    /// Takes in counts that were kept apart from this record's, such as in another store. Doing that twice
    /// is the same as doing it once.
    pub fn add_counts(&mut self, mut other: Counts, now: Moment) {
        let now = self.locks.after_the_unlock(now);
        other.clear_before(self.locks.counts_from());
        other.advance_to(now);
        self.counts.windows.exchange_spends(&mut other.windows);
        self.counts.restore(&other, now);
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
        self.spans = without_redundant(&self.spans);
    }
}

/// Returns the locks with the newest first, and without those for which a newer one is as strict.
fn without_redundant(locks: &[LockSpan]) -> Vec<LockSpan> {
    let mut newest_first = locks.to_vec();
    newest_first.sort_unstable_by(|a, b| b.cmp(a));
    let mut kept: Vec<LockSpan> = Vec::new();
    for lock in newest_first {
        if !kept.iter().any(|newer| newer.ends >= lock.ends && newer.step >= lock.step) {
            kept.push(lock);
        }
    }
    kept
}
