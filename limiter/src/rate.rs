//! The two settings that are made of durations.

use std::{fmt, str::FromStr, time::Duration};

use crate::{
    ConfigError,
    rules::{Millis, millis},
};

/// Keeps every time within the 14 digits that Redis's JSON encoder writes exactly.
pub(crate) const LONGEST: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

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

impl FromStr for Rate {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        if let Some((rate, burst)) = text.to_lowercase().split_once("burst") {
            let rate: Self = rate.trim_end().trim_end_matches(',').parse()?;
            return rate.with_burst(burst.trim().parse().map_err(|_| ConfigError::Burst)?);
        }
        let (limit, window) = text.split_once('/').ok_or(ConfigError::Rate)?;
        let limit = limit.trim().parse().map_err(|_| ConfigError::Rate)?;
        Self::new(limit, parse_duration(window)?)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.limit, humantime::format_duration(self.window))?;
        self.burst.map_or(Ok(()), |burst| write!(f, " burst {burst}"))
    }
}

/// How long each successive lock lasts. Parses from `"30m,1h,2h,4h"`.
///
/// The last step repeats. A key is back at the first step 24 hours after its last lock ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ladder(Vec<Duration>);

impl Ladder {
    /// Fails unless there is a step, each is in range, and none is shorter than the one before.
    pub fn new(steps: impl IntoIterator<Item = Duration>) -> Result<Self, ConfigError> {
        let steps: Vec<_> = steps.into_iter().map(in_range).collect::<Result<_, _>>()?;
        if steps.is_empty() || !steps.is_sorted() {
            return Err(ConfigError::Ladder);
        }
        Ok(Self(steps))
    }

    /// The length of the first lock, the second, and so on.
    pub fn steps(&self) -> &[Duration] {
        &self.0
    }
}

impl FromStr for Ladder {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let steps: Result<Vec<_>, _> = text.split(',').map(parse_duration).collect();
        Self::new(steps?)
    }
}

fn parse_duration(text: &str) -> Result<Duration, ConfigError> {
    // To humantime `15M` is fifteen months, which nobody means here.
    humantime::parse_duration(&text.trim().to_lowercase()).map_err(|_| ConfigError::Duration)
}

pub(crate) fn in_range(duration: Duration) -> Result<Duration, ConfigError> {
    let range = Duration::from_millis(1)..=LONGEST;
    (range.contains(&duration).then_some(duration)).ok_or(ConfigError::Duration)
}
