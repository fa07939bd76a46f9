use super::{Op, Reading, Rules, Verdict};
use crate::clock::Millis;

/// The count of a blocked key: above every limit.
const BLOCKED: u64 = 1 << 32;

/// A fixed window. In Redis, `hits` is the key's value and `ends` its expiry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Window {
    pub hits: u64,
    pub ends: Millis,
}

impl Window {
    pub fn step(&mut self, rules: &Rules, op: Op, now: Millis) {
        let (hits, ends) = match op {
            Op::Unlock => (0, 0),
            Op::Block(length) => (BLOCKED, now + length),
            Op::Hit if self.ends > now => (self.hits + 1, self.ends),
            Op::Hit => (1, now + rules.window),
            _ if self.ends > now => (self.hits, self.ends),
            _ => (0, 0),
        };
        *self = Self { hits, ends };
    }

    /// Reads the window that `op` left behind.
    pub fn read(&self, rules: &Rules, op: Op, now: Millis) -> Reading {
        let limit = u64::from(rules.limit);
        // A hit is already in the count. Anything else asks whether one more would fit.
        let fits = self.hits + u64::from(op != Op::Hit) <= limit;
        Reading {
            verdict: if fits { Verdict::Allowed } else { Verdict::Refused },
            remaining: limit.saturating_sub(self.hits) as u32,
            now,
            resets_at: self.ends.max(now),
            next_lock: 0,
            blocked: self.hits >= BLOCKED,
        }
    }
}
