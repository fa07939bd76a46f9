use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, SystemTime},
};

use tokio::time::Instant;

use crate::rules::Moment;

/// The store's last reported time, plus the monotonic time since.
///
/// Records pass between instances through the store, so they must all be dated by one clock.
#[derive(Debug)]
pub(crate) struct Clock {
    start: Instant,
    micros_at_start: AtomicU64,
}

impl Clock {
    /// Runs from `time` until the store first answers.
    pub fn starting_at(time: SystemTime) -> Self {
        let at_start = Moment::from_system_time(time);
        Self { start: Instant::now(), micros_at_start: at_start.micros.into() }
    }

    pub fn now(&self) -> Moment {
        Moment { micros: self.micros_at_start.load(Relaxed) }.plus(self.uptime())
    }

    pub fn set(&self, now: Moment) {
        let uptime = self.uptime().as_micros() as u64;
        self.micros_at_start.store(now.micros.saturating_sub(uptime), Relaxed);
    }

    /// The time since the limiter started, which never goes back.
    pub fn uptime(&self) -> Duration {
        self.start.elapsed()
    }
}
