//! What is decided, apart from where it is stored: pure functions of a state, a call and a time.
//!
//! The state of a key is a [`Record`]. It has [`Locks`], which work alike for every policy, and a
//! count, which belongs to an [`Algorithm`]. Applying a [`Call`] to a record gives an [`Answer`].
//! `merge.rs` says how two copies of a record become one.

mod algorithm;
mod answer;
mod call;
mod locks;
mod merge;
mod record;
mod time;
mod wire;

use serde::Serialize;

pub use self::answer::Source;
pub(crate) use self::{
    algorithm::Algorithm,
    answer::{Answer, Verdict},
    call::{Call, Hold, HoldId, Op, Receipt},
    locks::{LockSpan, Locks},
    merge::drop_redundant,
    record::{LockChange, Record},
    time::{Millis, Moment, Period, millis, system_time},
    wire::{Epoch, Reply, Stored, Wire},
};
use crate::{Ladder, Policy};

/// What is the same for every call to one policy. The Lua scripts get it as JSON, named `rules`.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Rules {
    /// The window of the policy's own rate. A stored window of this length does not state it.
    pub window: Millis,
    /// The length of each lock in turn. It is empty for a quota.
    pub ladder: Vec<Millis>,
    /// How long a hold lasts if nobody ends or renews it.
    pub hold_for: Millis,
    /// How long after a lock ends it still makes the next one longer.
    pub remember_locks_for: Millis,
    /// Whether this process keeps a copy of each count, to go on from it without Redis. It does under
    /// `LimitLocally` and `Share`, or if there is no Redis. Otherwise it keeps only locks.
    pub keeps_counts: bool,
    pub log_only: bool,
}

impl Rules {
    pub fn new(policy: &Policy, ladder: Option<&Ladder>, keeps_counts: bool) -> Self {
        let steps = ladder.map_or(&[][..], Ladder::steps);
        Self {
            window: policy.rate().window_millis(),
            ladder: steps.iter().copied().map(millis).collect(),
            hold_for: 30 * 1000,
            remember_locks_for: 24 * 3600 * 1000,
            keeps_counts,
            log_only: policy.is_log_only(),
        }
    }

    /// The length of the lock that follows `step` earlier ones.
    pub fn lock_after(&self, step: u32) -> Millis {
        let next = self.ladder.get(step as usize).or(self.ladder.last());
        next.copied().unwrap_or_default()
    }
}
