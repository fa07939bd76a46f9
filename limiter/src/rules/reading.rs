use super::Receipt;
use crate::clock::{Millis, Moment};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Allowed,
    Refused,
    /// Refused, by a lock that this very failure started.
    JustLocked,
    /// Neither allowed nor over the limit: reservations hold every point, or the store is down.
    Busy,
}

/// Where a key stands after a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reading {
    pub verdict: Verdict,
    pub now: Moment,
    pub remaining: u32,
    /// When a refused call could pass.
    pub retry_at: Moment,
    /// When the lock ends, or else when all points are back.
    pub resets_at: Moment,
    /// The running lock's step on the ladder, which is 0 for a block.
    pub lock_step: Option<u32>,
    /// How long the next lock would last.
    pub next_lock: Millis,
    /// With `revision`, what it takes to refund a spend.
    pub receipt: Receipt,
    pub revision: u64,
}

impl Reading {
    /// For a call that no count was asked about.
    pub fn uncounted(verdict: Verdict, now: Moment, next_lock: Millis) -> Self {
        Self {
            verdict,
            now,
            remaining: 0,
            retry_at: now,
            resets_at: now,
            lock_step: None,
            next_lock,
            receipt: Receipt::default(),
            revision: 0,
        }
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.verdict, Verdict::Refused | Verdict::JustLocked)
    }
}
