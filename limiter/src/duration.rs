//! The durations that settings may have.

use std::time::Duration;

use crate::ConfigError;

/// Keeps every time in microseconds below 2^53, so that a double holds it exactly.
pub(crate) const LONGEST: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

pub(crate) fn parse_duration(text: &str) -> Result<Duration, ConfigError> {
    // To humantime `15M` is fifteen months, which nobody means here.
    humantime::parse_duration(&text.trim().to_lowercase()).map_err(|_| ConfigError::Duration)
}

pub(crate) fn in_range(duration: Duration) -> Result<Duration, ConfigError> {
    let range = Duration::from_millis(1)..=LONGEST;
    (range.contains(&duration).then_some(duration)).ok_or(ConfigError::Duration)
}
