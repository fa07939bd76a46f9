use std::time::{Duration, SystemTime};

/// A length of time, or a moment since the Unix epoch, in milliseconds.
pub(crate) type Millis = u64;

pub(crate) fn millis(duration: Duration) -> Millis {
    duration.as_secs() * 1000 + u64::from(duration.subsec_millis())
}

pub(crate) fn system_time(since_epoch: Millis) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(since_epoch)
}

/// A moment since the Unix epoch. It has microseconds, since a fast rate cannot wait for a whole
/// millisecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub micros: u64,
}

impl Moment {
    pub const MAX: Self = Self { micros: u64::MAX };

    pub const fn from_millis(millis: Millis) -> Self {
        Self { micros: millis.saturating_mul(1000) }
    }

    /// A time before the epoch becomes the epoch.
    pub fn from_system_time(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self { micros: since_epoch.as_micros().try_into().unwrap_or(u64::MAX) }
    }

    pub fn millis(self) -> Millis {
        self.micros / 1000
    }

    pub fn plus(self, duration: Duration) -> Self {
        self.plus_micros(duration.as_secs() * 1_000_000 + u64::from(duration.subsec_micros()))
    }

    pub fn plus_micros(self, micros: u64) -> Self {
        Self { micros: self.micros.saturating_add(micros) }
    }

    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.micros.saturating_sub(earlier.micros))
    }
}

/// The time from `begins` up to, and not including, `ends`. If a caller has named only the end, `begins`
/// is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Period {
    pub begins: Millis,
    pub ends: Millis,
}

impl Period {
    /// Such a period starts from zero, because nobody can tell which earlier points belong to it.
    pub fn has_only_an_end(self) -> bool {
        self.begins == 0
    }

    pub fn contains(self, now: Moment) -> bool {
        (self.begins..self.ends).contains(&now.millis())
    }
}
