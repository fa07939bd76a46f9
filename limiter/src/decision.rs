//! What callers are told. Every wait is rounded up to whole seconds, so that whoever waits that
//! long is not refused again.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use crate::{counter::Answer, rules::Verdict};

/// Where an answer came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// From Redis: exact across instances.
    Redis,
    /// A refusal that Redis gave less than a second ago, repeated without asking again.
    Cache,
    /// From this process's memory, because Redis is down or there is none.
    Local,
    /// From nowhere: the store failed, and the policy allows.
    Unmetered,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Redis => "redis",
            Self::Cache => "cache",
            Self::Local => "local",
            Self::Unmetered => "unmetered",
        })
    }
}

/// A [`Quota`](crate::Quota)'s answer.
#[derive(Clone, Copy, Debug)]
#[must_use = "a refusal is a value: check `is_allowed`"]
pub struct Decision(pub(crate) Answer);

impl Decision {
    /// Whether to go ahead.
    pub fn is_allowed(&self) -> bool {
        !self.0.reading.is_refusal()
    }

    /// How long to wait, if refused.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.reading.is_refusal().then(|| self.0.wait())
    }

    /// How many are left in this window. `None` if unmetered.
    pub fn remaining(&self) -> Option<u32> {
        self.0.if_metered(self.0.reading.remaining)
    }

    /// How long until the window ends; zero if none has begun. `None` if unmetered.
    pub fn resets_in(&self) -> Option<Duration> {
        self.0.if_metered(self.0.wait())
    }

    /// When the window ends, by the store's clock. `None` if unmetered.
    pub fn resets_at(&self) -> Option<SystemTime> {
        let since_epoch = whole_seconds(self.0.reading.resets_at);
        self.0.if_metered(SystemTime::UNIX_EPOCH + since_epoch)
    }

    /// Where the answer came from.
    pub fn source(&self) -> Source {
        self.0.source
    }
}

/// Where a key stands with a [`Guard`](crate::Guard).
#[derive(Clone, Copy, Debug)]
pub struct Standing(pub(crate) Answer);

impl Standing {
    /// The lock that is running, if any.
    pub fn lock(&self) -> Option<Lock> {
        self.0.reading.is_refusal().then_some(Lock(self.0))
    }

    /// How many more failures it takes to start a lock. `None` if unmetered.
    pub fn remaining(&self) -> Option<u32> {
        self.0.if_metered(self.0.reading.remaining)
    }

    /// How long until the lock ends, or else the window of failures. `None` if unmetered.
    pub fn resets_in(&self) -> Option<Duration> {
        self.0.if_metered(self.0.wait())
    }

    /// How long the next lock would last.
    pub fn next_lock(&self) -> Duration {
        whole_seconds(self.0.reading.next_lock)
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
        self.0.wait()
    }

    /// How long the lock after this one would last.
    pub fn next_lock(&self) -> Duration {
        whole_seconds(self.0.reading.next_lock)
    }

    /// Whether the failure just reported started it: the moment to tell the owner.
    pub fn is_new(&self) -> bool {
        self.0.reading.verdict == Verdict::JustLocked
    }

    /// Whether it comes from [`Guard::block`](crate::Guard::block), not from failures.
    pub fn is_block(&self) -> bool {
        self.0.reading.blocked
    }

    /// Where the answer came from.
    pub fn source(&self) -> Source {
        self.0.source
    }
}

impl Answer {
    fn wait(&self) -> Duration {
        whole_seconds(self.reading.resets_at.saturating_sub(self.reading.now))
    }

    fn if_metered<T>(&self, figure: T) -> Option<T> {
        (self.source != Source::Unmetered).then_some(figure)
    }
}

fn whole_seconds(millis: u64) -> Duration {
    Duration::from_secs(millis.div_ceil(1000))
}
