use std::time::Duration;

use super::{Millis, Moment, Receipt};

/// What to tell a caller who is refused for want of a store. Most faults are over by then.
const RETRY_AN_OUTAGE_AFTER: Duration = Duration::from_secs(5);

/// What to tell a refused caller if nobody knows when there will be room.
const RETRY_SOON: Duration = Duration::from_secs(1);

/// Where an answer came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// From Redis: exact across instances.
    Redis,
    /// From the database: exact across instances.
    Database,
    /// A refusal that the store gave less than a second ago, repeated without asking again.
    Cache,
    /// From this process's memory, because the store is down or is that memory.
    Local,
    /// From nowhere: the store failed, and the policy allows.
    Unmetered,
    /// From nowhere: the store failed, and the policy refuses. The caller is over no limit.
    Unavailable,
    /// From the rate alone, which is [`NOT_INCLUDED`](crate::Rate::NOT_INCLUDED).
    NotIncluded,
    /// From the key alone, which is marked as [exempt](crate::Key::exempt).
    Exempt,
    /// The key is marked as [blocked](crate::Key::blocked_for), or it is exempt and has a block of its own.
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Allowed,
    /// Over the limit, or locked.
    Refused,
    /// Refused, by a lock that this very failure started.
    JustLocked,
    /// Refused, because the cost is more than the limit ever holds.
    NeverFits,
    /// Neither allowed nor over the limit: reservations hold every point, or the store is down.
    Busy,
}

/// The result of a call, and where the key stands after it. This is the only result inside the
/// crate: `Decision`, `Standing` and `Lock` are public views of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Answer {
    pub verdict: Verdict,
    pub source: Source,
    /// The policy lets the caller through, whatever the verdict is.
    pub log_only: bool,
    pub now: Moment,
    pub remaining: u32,
    /// How many points are spent. After an overrun that can be more than the limit.
    pub used: u32,
    /// When a refused call could pass.
    pub retry_at: Moment,
    /// When `remaining` next goes up.
    pub more_at: Moment,
    /// When the lock ends, or else when all points are back.
    pub resets_at: Moment,
    /// The running lock's step on the ladder, which is 0 for a block.
    pub lock_step: Option<u32>,
    /// How long the next lock would last.
    pub next_lock: Millis,
    /// What it takes to settle a spend.
    pub receipt: Receipt,
}

impl Answer {
    /// An answer that allows the call, and has nothing to wait for.
    pub fn allowed(remaining: u32, now: Moment) -> Self {
        Self {
            verdict: Verdict::Allowed,
            source: Source::Local,
            log_only: false,
            now,
            remaining,
            used: 0,
            retry_at: now,
            more_at: now,
            resets_at: now,
            lock_step: None,
            next_lock: 0,
            receipt: Receipt::default(),
        }
    }

    /// An answer that refuses the call, and cannot tell when it would pass.
    pub fn refused_for_now(now: Moment) -> Self {
        let retry_at = now.plus(RETRY_SOON);
        Self { verdict: Verdict::Refused, retry_at, ..Self::allowed(0, now) }
    }

    /// The same answer for a key whose lock or block, at this `step` of the ladder, runs until `ends`.
    pub fn under_a_lock(self, ends: Millis, step: u32) -> Self {
        let is_new_lock = self.verdict == Verdict::JustLocked;
        let retry_at = self.retry_at.max(Moment::from_millis(ends));
        Self {
            verdict: if is_new_lock { Verdict::JustLocked } else { Verdict::Refused },
            remaining: 0,
            retry_at,
            more_at: retry_at,
            resets_at: retry_at,
            lock_step: Some(step),
            ..self
        }
    }

    pub fn is_allowed(&self) -> bool {
        self.log_only || self.verdict == Verdict::Allowed
    }

    /// Whether the key is over its limit or locked, even if the policy only logs that.
    pub fn is_violation(&self) -> bool {
        !matches!(self.verdict, Verdict::Allowed | Verdict::Busy)
    }

    /// How long a refused caller should wait. `None` if the call was allowed, or no wait helps.
    pub fn wait(&self) -> Option<Duration> {
        if self.is_allowed() || self.verdict == Verdict::NeverFits {
            None
        } else if self.source == Source::Unavailable {
            Some(RETRY_AN_OUTAGE_AFTER)
        } else {
            Some(self.retry_at.since(self.now))
        }
    }

    /// Whether the call was counted anywhere. If not, its figures mean nothing.
    pub fn is_metered(&self) -> bool {
        use Source::{Exempt, NotIncluded, Unavailable, Unmetered};
        !matches!(self.source, Unmetered | Unavailable | NotIncluded | Exempt)
    }
}
