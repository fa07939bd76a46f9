//! The locks, blocks and last unlock of one key, and how two copies of them are merged.
//!
//! **The merge law.** Everything is dated by when it began. An unlock voids all that began up to
//! its own time, and of what is left the strictest counts. A merge keeps the later unlock, and
//! every entry that no newer one matches or beats. The maximum is taken only on reading. So merges
//! can be repeated and reordered, and still give one result.
//!
//! **Why a merge does not simply keep the maximum.** Three instances were cut off from each other:
//!
//! | Copy | Knows of |
//! |---|---|
//! | A | a block from 9:00 to 17:00 |
//! | B | an unlock at 9:30 |
//! | C | a lock from 10:00 to 10:30 |
//!
//! At 10:15 the key must be locked until 10:30. Had A met C first and kept only the later end, C's
//! lock would be gone, and B's unlock would then free the key. So A and C merge into a list of
//! both, and B voids just the first. Usually the list has one entry.

use serde::{Deserialize, Serialize};

use super::Rules;
use crate::clock::Millis;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Locks {
    #[serde(rename = "locks", default, skip_serializing_if = "Vec::is_empty")]
    entries: Vec<LockEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unlock: Option<Unlock>,
}

/// A lock or a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct LockEntry {
    pub began: Millis,
    pub ends: Millis,
    /// From 1 on the ladder; 0 for a block.
    pub step: u32,
}

impl LockEntry {
    /// After its end, a lock still sets the ladder's step, and still cancels the failures that led
    /// to it, for as long as a stale copy could bring them back. A block does neither.
    fn expires(self, rules: &Rules) -> Millis {
        match self.step {
            0 => self.ends,
            _ => self.ends.saturating_add(rules.remember_locks_for.max(rules.terms.window)),
        }
    }
}

/// Voids whatever began up to `at`, for as long as a stale copy could bring it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Unlock {
    at: Millis,
    expires: Millis,
}

impl Locks {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.unlock.is_none()
    }

    pub fn merge(&mut self, other: &Self, rules: &Rules, now: Millis) {
        self.tidy(rules, now);
        self.entries.extend(&other.entries);
        if let Some(theirs) = other.unlock.filter(|unlock| unlock.expires > now) {
            let ours = self.unlock.get_or_insert_default();
            ours.at = ours.at.max(theirs.at);
            ours.expires = ours.expires.max(theirs.expires);
        }
        self.tidy(rules, now);
    }

    /// Drops what has expired, was unlocked, or is beaten.
    pub fn tidy(&mut self, rules: &Rules, now: Millis) {
        if self.is_empty() {
            return;
        }
        self.unlock.take_if(|unlock| unlock.expires <= now);
        let unlocked = self.unlocked_at();
        self.entries.retain(|lock| lock.began > unlocked && lock.expires(rules) > now);
        if self.entries.len() > 1 {
            self.entries =
                keep_unbeaten(&self.entries, |a, b| a.ends >= b.ends && a.step >= b.step);
        }
    }

    /// Of the locks and blocks that are running, the one that ends last.
    pub fn running(&self, now: Millis) -> Option<LockEntry> {
        let running = self.entries.iter().filter(|lock| lock.ends > now);
        running.copied().max_by_key(|lock| (lock.ends, lock.step))
    }

    /// How far up the ladder the key is.
    pub fn step(&self, rules: &Rules, now: Millis) -> u32 {
        let since = now.saturating_sub(rules.remember_locks_for);
        let remembered = self.entries.iter().filter(|lock| lock.ends > since);
        remembered.map(|lock| lock.step).max().unwrap_or(0)
    }

    /// Whether a count that began at `began` has outlived the last unlock.
    pub fn spares(&self, began: Millis) -> bool {
        began > self.unlocked_at()
    }

    /// Failures that began before this are paid for by a lock. A block pays for nothing.
    pub fn paid_until(&self) -> Millis {
        self.entries.iter().filter(|lock| lock.step > 0).map(|lock| lock.ends).max().unwrap_or(0)
    }

    /// The date for what begins now. In the same millisecond as an unlock, it must outlive that.
    pub fn beginning(&self, now: Millis) -> Millis {
        now.max(self.unlocked_at().saturating_add(1))
    }

    pub fn start(&mut self, length: Millis, step: u32, now: Millis) {
        self.entries.push(LockEntry { began: self.beginning(now), ends: now + length, step });
    }

    /// Voids every lock, and a count that `began` and `expires` as given.
    pub fn lift(&mut self, rules: &Rules, began: Millis, expires: Millis, now: Millis) {
        // A clock that is ahead of ours may have dated some of it.
        let at = self.entries.iter().map(|lock| lock.began).fold(now.max(began), Millis::max);
        // An instance may hold a lock of its own that it has yet to write back.
        let longest = rules.terms.window + rules.lock_after(u32::MAX) + rules.remember_locks_for;
        let expires = self.expires(rules).max(expires).max(now + longest);
        self.unlock = Some(Unlock { at: at.max(self.unlocked_at()), expires });
    }

    /// When nothing of it matters any more.
    pub fn expires(&self, rules: &Rules) -> Millis {
        let locks = self.entries.iter().map(|lock| lock.expires(rules));
        locks.chain(self.unlock.map(|unlock| unlock.expires)).max().unwrap_or(0)
    }

    fn unlocked_at(&self) -> Millis {
        self.unlock.map_or(0, |unlock| unlock.at)
    }
}

/// The entries, newest first, without those that a newer one `beats`.
pub(crate) fn keep_unbeaten<T: Copy + Ord>(
    entries: &[T],
    beats: impl Fn(&T, &T) -> bool,
) -> Vec<T> {
    let mut newest_first = entries.to_vec();
    newest_first.sort_unstable_by(|a, b| b.cmp(a));
    let mut kept = Vec::with_capacity(1);
    for entry in newest_first {
        if !kept.iter().any(|newer| beats(newer, &entry)) {
            kept.push(entry);
        }
    }
    kept
}
