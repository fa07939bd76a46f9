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

/// Redis's last reported time, plus the monotonic time since.
///
/// Records pass between instances through Redis, so they must all be dated by one clock.
#[derive(Debug)]
pub(crate) struct Clock {
    start: Instant,
    time_at_start: AtomicU64,
}

impl Clock {
    /// Runs from `time` until Redis first answers.
    pub fn starting_at(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
        Self {
            start: Instant::now(),
            time_at_start: millis(since_epoch.unwrap_or_default()).into(),
        }
    }

    pub fn now(&self) -> Millis {
        self.time_at_start.load(Relaxed) + millis(self.start.elapsed())
    }

    pub fn set(&self, now: Millis) {
        let time_at_start = now.saturating_sub(millis(self.start.elapsed()));
        self.time_at_start.store(time_at_start, Relaxed);
    }
}
