//! What is decided, apart from where it is stored: pure functions of a record, a call and a time.
//!
//! All that is known of one key is its [`Record`]. Applying a [`Call`] to a record gives an [`Answer`].
//! Start with `record.rs`, which passes each call to the file for its kind of limit.
//!
//! To add a kind of rate:
//!
//! 1. In `rate/`, add a `Kind` of rate and its text form.
//! 2. Here, add a file with its rule, and call that from `Record::apply`. If it needs a new kind of row, add a
//!    section in `format.rs`. That makes a new format, for which `docs/development.md` has the steps.
//! 3. In `redis/lua/`, add a file that changes the record as the rule does, and list it in `redis/records.rs`.
//! 4. Add a `Usage` to `tests/walk.rs`, and a test to `redis/tests/scripts.rs`, which compares the script with
//!    the rule.

mod answer;
mod bucket;
mod buckets;
mod call;
mod carry_over;
mod counts;
mod format;
mod holds;
mod idempotency;
mod lockout;
mod locks;
mod merge;
mod record;
mod time;
mod windows;

pub use self::answer::Source;
pub(crate) use self::{
    answer::{Answer, Verdict},
    bucket::Bucket,
    call::{Call, CountedIn, Id, Op, Receipt},
    counts::Counts,
    holds::Hold,
    idempotency::IdempotencyKey,
    locks::{LockSpan, Locks},
    merge::Swap,
    record::{LockChange, Record},
    time::{Millis, Moment, Period, millis, system_time},
    windows::Window,
};
use crate::{Ladder, Policy};

/// What is the same for every call to one policy.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    /// The window of the policy's own rate.
    pub window: Millis,
    /// The length of each lock in turn. It is empty for a quota.
    pub ladder: Vec<Millis>,
    /// How long a hold lasts if nobody ends or renews it.
    pub hold_for: Millis,
    /// How long after a lock ends it still makes the next one longer.
    pub remember_locks_for: Millis,
    pub log_only: bool,
}

impl Rules {
    pub fn new(policy: &Policy, ladder: Option<&Ladder>, hold_for: Millis) -> Self {
        let steps = ladder.map_or(&[][..], Ladder::steps);
        Self {
            window: policy.rate().window_millis(),
            ladder: steps.iter().copied().map(millis).collect(),
            hold_for,
            remember_locks_for: 24 * 3600 * 1000,
            log_only: policy.is_log_only(),
        }
    }

    pub fn is_guard(&self) -> bool {
        !self.ladder.is_empty()
    }

    /// The length of the lock that follows `step` earlier ones.
    pub fn lock_after(&self, step: u32) -> Millis {
        let next = self.ladder.get(step as usize).or(self.ladder.last());
        next.copied().unwrap_or_default()
    }
}
