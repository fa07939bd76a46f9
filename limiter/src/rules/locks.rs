//! The locks, blocks and last unlock of one key.

use serde::{Deserialize, Serialize};

use super::{Millis, Moment, Rules};

/// Its JSON is part of a stored format, that of a `LockRecord`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Locks {
    /// Usually one or none. `merge.rs` says why there can be more.
    #[serde(rename = "locks", default, skip_serializing_if = "Vec::is_empty")]
    pub spans: Vec<LockSpan>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unlock: Option<Unlock>,
}

/// One lock or block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct LockSpan {
    pub began: Millis,
    pub ends: Millis,
    /// A lock's step on the ladder, from 1. It is 0 for a block.
    pub step: u32,
}

/// Cancels whatever began up to `at`. It is kept for as long as another process could still have a
/// copy of what it cancelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Unlock {
    pub at: Millis,
    pub expires: Millis,
}

impl LockSpan {
    /// A lock is kept after its end, because it sets the next step of the ladder, and because it
    /// cancels any old copy of the failures that led to it. A block does neither.
    fn expires(self, rules: &Rules) -> Millis {
        match self.step {
            0 => self.ends,
            _ => self.ends.saturating_add(rules.remember_locks_for.max(rules.window)),
        }
    }
}

impl Locks {
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty() && self.unlock.is_none()
    }

    pub fn drop_expired(&mut self, rules: &Rules, now: Millis) {
        self.unlock.take_if(|unlock| unlock.expires <= now);
        self.spans.retain(|lock| lock.expires(rules) > now);
    }

    /// Of the locks and blocks that are running, the one that ends last.
    pub fn running(&self, now: Millis) -> Option<LockSpan> {
        let running = self.spans.iter().filter(|lock| lock.ends > now);
        running.copied().max_by_key(|lock| (lock.ends, lock.step))
    }

    /// When the last of the running blocks ends. `None` if no block is running.
    pub fn blocked_until(&self, now: Millis) -> Option<Millis> {
        let blocks = self.spans.iter().filter(|lock| lock.step == 0 && lock.ends > now);
        blocks.map(|block| block.ends).max()
    }

    /// How far up the ladder the key is.
    pub fn step(&self, rules: &Rules, now: Millis) -> u32 {
        let since = now.saturating_sub(rules.remember_locks_for);
        let remembered = self.spans.iter().filter(|lock| lock.ends > since);
        remembered.map(|lock| lock.step).max().unwrap_or(0)
    }

    /// What was counted before this time no longer counts: an unlock has cleared it, or it has already
    /// led to a lock. A block clears nothing.
    pub fn counts_from(&self) -> Millis {
        let locks = self.spans.iter().filter(|lock| lock.step > 0).map(|lock| lock.ends);
        locks.chain(self.unlock.map(|unlock| unlock.at.saturating_add(1))).max().unwrap_or(0)
    }

    /// Returns `now`, or the millisecond after the last unlock if that is later. A count must be dated
    /// after the unlock, or the unlock would cancel it. An unlock that is a second or more ahead comes
    /// from a wrong clock, and is ignored here.
    pub fn after_the_unlock(&self, now: Moment) -> Moment {
        match self.unlock {
            Some(Unlock { at, .. }) if (now.millis()..now.millis() + 1000).contains(&at) => {
                Moment::from_millis(at + 1)
            }
            _ => now,
        }
    }

    /// The time of the last unlock, or zero.
    pub fn unlocked_at(&self) -> Millis {
        self.unlock.map_or(0, |unlock| unlock.at)
    }

    /// Starts the next lock of the ladder. It is stricter than all earlier ones, and replaces them.
    pub fn lock(&mut self, rules: &Rules, now: Millis) {
        let step = self.step(rules, now);
        self.spans = vec![self.new_span(rules.lock_after(step), step + 1, now)];
    }

    /// A span is dated after the last unlock, even if both happen in the same millisecond.
    pub fn new_span(&self, length: Millis, step: u32, now: Millis) -> LockSpan {
        let began = now.max(self.unlocked_at().saturating_add(1));
        LockSpan { began, ends: now + length, step }
    }

    /// When nothing of it matters any more.
    pub fn expires(&self, rules: &Rules) -> Millis {
        let locks = self.spans.iter().map(|lock| lock.expires(rules));
        locks.chain(self.unlock.map(|unlock| unlock.expires)).max().unwrap_or(0)
    }
}
