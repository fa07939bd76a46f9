use std::{fmt, time::Duration};

use crate::rules::{Reading, Verdict};

/// What to tell a caller who is refused for want of a store. Most faults are over by then.
const RETRY_AN_OUTAGE_AFTER: Duration = Duration::from_secs(5);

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
    /// From nowhere: the store failed, and the policy refuses. The caller is over no limit.
    Unavailable,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Redis => "redis",
            Self::Cache => "cache",
            Self::Local => "local",
            Self::Unmetered => "unmetered",
            Self::Unavailable => "unavailable",
        })
    }
}

/// A reading, and where it came from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Answer {
    pub reading: Reading,
    pub source: Source,
    /// The policy lets the caller through, whatever the reading says.
    pub log_only: bool,
}

impl Answer {
    pub fn is_allowed(&self) -> bool {
        self.log_only || self.reading.verdict == Verdict::Allowed
    }

    /// How long to wait, if refused.
    pub fn wait(&self) -> Option<Duration> {
        (!self.is_allowed()).then(|| match self.source {
            Source::Unavailable => RETRY_AN_OUTAGE_AFTER,
            _ => self.reading.retry_at.since(self.reading.now),
        })
    }

    pub fn if_metered<T>(&self, figure: T) -> Option<T> {
        (!matches!(self.source, Source::Unmetered | Source::Unavailable)).then_some(figure)
    }
}
