use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, SystemTime},
};

use tokio::time::Instant;

/// A length of time, or a moment since the Unix epoch, in milliseconds.
pub(crate) type Millis = u64;

pub(crate) fn millis(duration: Duration) -> Millis {
    duration.as_secs() * 1000 + u64::from(duration.subsec_millis())
}

fn micros(duration: Duration) -> u64 {
    duration.as_secs() * 1_000_000 + u64::from(duration.subsec_micros())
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
    pub const fn from_millis(millis: Millis) -> Self {
        Self { micros: millis.saturating_mul(1000) }
    }

    pub fn millis(self) -> Millis {
        self.micros / 1000
    }

    pub fn plus(self, duration: Duration) -> Self {
        self.plus_micros(micros(duration))
    }

    pub fn plus_micros(self, micros: u64) -> Self {
        Self { micros: self.micros.saturating_add(micros) }
    }

    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.micros.saturating_sub(earlier.micros))
    }
}

/// Redis's last reported time, plus the monotonic time since.
///
/// Records pass between instances through Redis, so they must all be dated by one clock.
#[derive(Debug)]
pub(crate) struct Clock {
    start: Instant,
    micros_at_start: AtomicU64,
}

impl Clock {
    /// Runs from `time` until Redis first answers.
    pub fn starting_at(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let at_start = Moment::from_millis(millis(since_epoch));
        Self { start: Instant::now(), micros_at_start: at_start.micros.into() }
    }

    pub fn now(&self) -> Moment {
        Moment { micros: self.micros_at_start.load(Relaxed) + micros(self.uptime()) }
    }

    pub fn set(&self, now: Moment) {
        self.micros_at_start.store(now.micros.saturating_sub(micros(self.uptime())), Relaxed);
    }

    /// The time since the limiter started, which never goes back.
    pub fn uptime(&self) -> Duration {
        self.start.elapsed()
    }
}
