//! A rate as people write it.

use std::{fmt, str::FromStr};

use super::Rate;
use crate::{ConfigError, duration::parse_duration};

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
