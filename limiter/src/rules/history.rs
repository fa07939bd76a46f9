use serde::{Deserialize, Serialize};

use super::Rules;
use crate::clock::Millis;

/// What a key has done: the part of its record that instances exchange.
///
/// Two copies can disagree after an outage, and which one matters may depend on an unlock that
/// neither has heard of yet. So a merge keeps every entry that no other outdoes, and the maximum
/// is taken on reading. That lets merges be repeated and reordered. Usually each list has one entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct History {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tallies: Vec<Tally>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locks: Vec<Lock>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unlock: Option<Unlock>,
}

/// The points spent in one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub began: Millis,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Lock {
    pub began: Millis,
    pub ends: Millis,
    /// From 1 on the ladder; 0 for a block.
    pub step: u32,
}

/// Voids whatever began up to `at`, for as long as a stale copy could bring it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Unlock {
    pub at: Millis,
    pub expires: Millis,
}

impl History {
    pub fn merge(&mut self, other: &Self, rules: &Rules, now: Millis) {
        self.tidy(rules, now);
        self.tallies.extend(&other.tallies);
        self.locks.extend(&other.locks);
        if let Some(theirs) = other.unlock.filter(|unlock| unlock.expires > now) {
            let ours = self.unlock.get_or_insert_default();
            ours.at = ours.at.max(theirs.at);
            ours.expires = ours.expires.max(theirs.expires);
        }
        self.tidy(rules, now);
    }

    /// Drops what has expired, was unlocked, or is outdone.
    pub fn tidy(&mut self, rules: &Rules, now: Millis) {
        self.unlock.take_if(|unlock| unlock.expires <= now);
        let unlocked = self.unlocked_at();
        self.tallies.retain(|tally| tally.began > unlocked && tally.began + rules.window > now);
        self.locks
            .retain(|lock| lock.began > unlocked && lock.ends + rules.remember_locks_for > now);
        keep_unbeaten(&mut self.tallies, |a, b| a.count >= b.count);
        keep_unbeaten(&mut self.locks, |a, b| a.ends >= b.ends && a.step >= b.step);
    }

    /// The lock that ends last, whether or not it has ended.
    pub fn last_lock(&self) -> Option<Lock> {
        let locks = self.locks.iter().copied();
        locks.max_by_key(|lock| (lock.ends, lock.step))
    }

    pub fn step(&self) -> u32 {
        self.locks.iter().map(|lock| lock.step).max().unwrap_or(0)
    }

    /// The highest tally that no lock has paid for.
    pub fn tally(&self) -> Option<Tally> {
        let paid_until = self.paid_until();
        let unpaid = self.tallies.iter().filter(|t| t.began >= paid_until);
        unpaid.copied().max_by_key(|tally| tally.count)
    }

    pub fn spent(&self) -> u32 {
        self.tally().map_or(0, |tally| tally.count)
    }

    pub fn spend(&mut self, now: Millis) {
        if self.tally().is_none() {
            let began = self.beginning(now);
            self.tallies.push(Tally { began, count: 0 });
        }
        let paid_until = self.paid_until();
        for tally in self.tallies.iter_mut().filter(|t| t.began >= paid_until) {
            tally.count += 1;
        }
    }

    pub fn lock(&mut self, length: Millis, step: u32, now: Millis) {
        let (began, ends) = (self.beginning(now), now + length);
        self.locks.push(Lock { began, ends, step });
        self.tallies.clear();
    }

    pub fn lift(&mut self, rules: &Rules, now: Millis) {
        // An instance may hold a lock of its own that it has yet to write back.
        let longest = rules.window + rules.lock_after(u32::MAX) + rules.remember_locks_for;
        let tallies = self.tallies.iter().map(|tally| tally.began);
        let locks = self.locks.iter().map(|lock| lock.began);
        self.unlock = Some(Unlock {
            at: (tallies.chain(locks)).fold(now.max(self.unlocked_at()), Millis::max),
            expires: self.expires(rules).max(now + longest),
        });
    }

    /// When nothing of it matters any more.
    pub fn expires(&self, rules: &Rules) -> Millis {
        let tallies = self.tallies.iter().map(|t| t.began + rules.window);
        let locks = self.locks.iter().map(|l| l.ends + rules.remember_locks_for);
        let unlock = self.unlock.map(|unlock| unlock.expires);
        tallies.chain(locks).chain(unlock).max().unwrap_or(0)
    }

    fn paid_until(&self) -> Millis {
        self.last_lock().map_or(0, |lock| lock.ends)
    }

    fn unlocked_at(&self) -> Millis {
        self.unlock.map_or(0, |unlock| unlock.at)
    }

    /// What begins in the same millisecond as an unlock must outlive it.
    fn beginning(&self, now: Millis) -> Millis {
        now.max(self.unlocked_at() + 1)
    }
}

/// Sorts newest first, and drops each entry that a newer one `beats`.
fn keep_unbeaten<T: Copy + Ord>(entries: &mut Vec<T>, beats: fn(&T, &T) -> bool) {
    if entries.len() < 2 {
        return;
    }
    entries.sort_unstable_by(|a, b| b.cmp(a));
    let mut kept = Vec::with_capacity(1);
    for entry in entries.iter() {
        if !kept.iter().any(|newer| beats(newer, entry)) {
            kept.push(*entry);
        }
    }
    *entries = kept;
}
