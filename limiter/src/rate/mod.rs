mod text;

use std::time::Duration;

use crate::{
    ConfigError,
    duration::{LONGEST, in_range},
    rules::{Millis, millis},
};

/// So many points in so much time.
///
/// | Parses from | Means | At most, in any span `t` |
/// |---|---|---|
/// | `"100/1m"` | a fixed window, which starts at its first spend | twice the limit, around a window's end |
/// | `"50/1s burst 10"` | a smooth rate, by GCRA | `burst + rate × t` |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    limit: u32,
    window: Duration,
    burst: Option<u32>,
}

impl Rate {
    /// A fixed window. Fails if `limit` is zero, or `window` is under a millisecond or over ten
    /// years.
    pub fn new(limit: u32, window: Duration) -> Result<Self, ConfigError> {
        if limit == 0 {
            return Err(ConfigError::Rate);
        }
        Ok(Self { limit, window: in_range(window)?, burst: None })
    }

    /// The same rate made smooth: points come back one by one, and at most `burst` can be saved up.
    /// Fails if `burst` is zero or would take over ten years to come back, or if the window is no
    /// whole number of milliseconds.
    pub fn with_burst(self, burst: u32) -> Result<Self, ConfigError> {
        let refill = self.window.as_micros() * u128::from(burst) / u128::from(self.limit);
        if burst == 0 || refill > LONGEST.as_micros() {
            return Err(ConfigError::Burst);
        }
        if !self.window.subsec_nanos().is_multiple_of(1_000_000) {
            return Err(ConfigError::Duration);
        }
        Ok(Self { burst: Some(burst), ..self })
    }

    /// How many points there are for each window.
    pub fn limit(self) -> u32 {
        self.limit
    }

    /// How long a window lasts.
    pub fn window(self) -> Duration {
        self.window
    }

    /// `None` for a fixed window.
    pub fn burst(self) -> Option<u32> {
        self.burst
    }

    /// The most points that can be spent at once: the burst, or else the limit.
    pub fn capacity(self) -> u32 {
        self.burst.unwrap_or(self.limit)
    }

    pub(crate) fn window_millis(self) -> Millis {
        millis(self.window)
    }

    /// The share of one of `instances` processes: rounded down, but at least one point.
    pub(crate) fn divided_by(self, instances: u32) -> Self {
        let share = |points: u32| (points / instances).max(1);
        match self.burst {
            None => Self { limit: share(self.limit), ..self },
            Some(burst) => {
                let window = self.window.saturating_mul(instances).min(LONGEST * 1000);
                Self { window, burst: Some(share(burst)), ..self }
            }
        }
    }
}
