//! What callers are told. Every wait is rounded up to whole seconds, so that whoever waits that
//! long is not refused again.

use std::time::{Duration, SystemTime};

use crate::rules::{Answer, Moment, Source, Verdict};

/// A [`Quota`](crate::Quota)'s answer.
#[derive(Clone, Copy, Debug)]
#[must_use = "a refusal is a value: check `is_allowed`"]
pub struct Decision(pub(crate) Answer);

impl Decision {
    /// Whether to go ahead.
    pub fn is_allowed(&self) -> bool {
        self.0.is_allowed()
    }

    /// How long to wait, if refused. `None` also if the cost never fits, since no wait would help.
    ///
    /// The [source](Self::source) tells a caller who is over the limit from one who is refused
    /// because the store is down.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.wait().map(whole_seconds)
    }

    /// How many points are left. `None` if nothing is being counted.
    pub fn remaining(&self) -> Option<u32> {
        self.0.is_metered().then_some(self.0.remaining)
    }

    /// How many points are spent, which after an overrun can be more than the limit. `None` if nothing
    /// is being counted.
    pub fn used(&self) -> Option<u32> {
        self.0.is_metered().then_some(self.0.used)
    }

    /// How long until all points are back. `None` if nothing is being counted.
    ///
    /// For a period it is always the time to its end. For work in flight it is always zero. For other
    /// rates it is zero if no point is spent.
    pub fn resets_in(&self) -> Option<Duration> {
        resets_in(&self.0)
    }

    /// When all points are back, by the store's clock. `None` if nothing is being counted.
    pub fn resets_at(&self) -> Option<SystemTime> {
        let since_epoch = whole_seconds(self.0.resets_at.since(Moment::default()));
        self.0.is_metered().then_some(SystemTime::UNIX_EPOCH + since_epoch)
    }

    /// Where the answer came from.
    pub fn source(&self) -> Source {
        self.0.source
    }

    /// How long until the refused call fits, or else until one more point is left.
    #[cfg(feature = "http")]
    pub(crate) fn wait_for_more(&self) -> Duration {
        whole_seconds(self.0.wait().unwrap_or(self.0.more_at.since(self.0.now)))
    }
}

/// Where a key stands with a [`Guard`](crate::Guard).
#[derive(Clone, Copy, Debug)]
pub struct Standing(pub(crate) Answer);

impl Standing {
    /// The lock that is running, if any.
    pub fn lock(&self) -> Option<Lock> {
        (self.0.is_violation() && !self.0.log_only).then_some(Lock(self.0))
    }

    /// How many more failures it takes to start a lock. `None` if nothing is being counted.
    pub fn remaining(&self) -> Option<u32> {
        self.0.is_metered().then_some(self.0.remaining)
    }

    /// How long until the lock ends, or else the window of failures. `None` if nothing is being counted.
    pub fn resets_in(&self) -> Option<Duration> {
        resets_in(&self.0)
    }

    /// How long the next lock would last.
    pub fn next_lock(&self) -> Duration {
        whole_seconds(Duration::from_millis(self.0.next_lock))
    }

    /// Where the answer came from.
    pub fn source(&self) -> Source {
        self.0.source
    }
}

/// A running lock.
#[derive(Clone, Copy, Debug)]
pub struct Lock(pub(crate) Answer);

impl Lock {
    /// How long until it ends.
    pub fn retry_after(&self) -> Duration {
        whole_seconds(self.0.wait().unwrap_or_default())
    }

    /// How long the lock after this one would last.
    pub fn next_lock(&self) -> Duration {
        whole_seconds(Duration::from_millis(self.0.next_lock))
    }

    /// Whether the failure just reported started it: the moment to tell the owner.
    pub fn is_new(&self) -> bool {
        self.0.verdict == Verdict::JustLocked
    }

    /// Whether it comes from [`Guard::block`](crate::Guard::block), not from failures.
    pub fn is_block(&self) -> bool {
        self.0.lock_step == Some(0)
    }

    /// Where the answer came from.
    pub fn source(&self) -> Source {
        self.0.source
    }
}

fn resets_in(answer: &Answer) -> Option<Duration> {
    answer.is_metered().then_some(whole_seconds(answer.resets_at.since(answer.now)))
}

pub(crate) fn whole_seconds(wait: Duration) -> Duration {
    Duration::from_secs(wait.as_secs() + u64::from(wait.subsec_nanos() > 0))
}
