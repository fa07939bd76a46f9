//! A rate as people write it.

use std::{fmt, num::IntErrorKind, str::FromStr};

use super::{Kind, Rate};
use crate::{ConfigError, duration::parse_duration, rules::system_time};

impl FromStr for Rate {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        if text == "not included" {
            return Ok(Self::NOT_INCLUDED);
        }
        if let Some((rate, burst)) = text.split_once("burst") {
            let rate: Self = rate.trim_end().trim_end_matches(',').parse()?;
            return rate.with_burst(parse_count(burst, ConfigError::Burst)?);
        }
        if let Some(limit) = text.strip_suffix("in flight") {
            return Self::in_flight(parse_count(limit, ConfigError::Rate)?);
        }

        let parts = text.split_once(" per ").or_else(|| text.split_once('/'));
        let (limit, window) = parts.ok_or(ConfigError::Rate)?;
        let (limit, window) = (parse_count(limit, ConfigError::Rate)?, window.trim());
        if let Some(calendar) = window.strip_prefix("calendar") {
            on_the_calendar(limit, calendar.trim())
        } else if let Some(end) = window.strip_prefix("until") {
            let end = humantime::parse_rfc3339(&end.trim().to_uppercase());
            Self::until(limit, end.map_err(|_| ConfigError::Time)?)
        } else if window.chars().all(char::is_alphabetic) {
            // A unit without a number, as in `100/min`, means one of that unit.
            Self::new(limit, parse_duration(&format!("1{window}"))?)
        } else {
            Self::new(limit, parse_duration(window)?)
        }
    }
}

fn parse_count(text: &str, if_no_number: ConfigError) -> Result<u32, ConfigError> {
    text.trim().parse::<u32>().map_err(|error| match error.kind() {
        IntErrorKind::PosOverflow => ConfigError::CountTooLarge,
        _ => if_no_number,
    })
}

#[cfg(feature = "calendar")]
fn on_the_calendar(limit: u32, text: &str) -> Result<Rate, ConfigError> {
    let calendar: super::Calendar = text.parse()?;
    Ok(Rate { kind: Kind::Calendar(calendar), ..Rate::new(limit, calendar.usual_length())? })
}

#[cfg(not(feature = "calendar"))]
fn on_the_calendar(_: u32, _: &str) -> Result<Rate, ConfigError> {
    Err(ConfigError::Feature("calendar"))
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = self.limit;
        let window = humantime::format_duration(self.window);
        match self.kind {
            Kind::Window => write!(f, "{limit}/{window}"),
            Kind::Smooth { burst } => write!(f, "{limit}/{window} burst {burst}"),
            Kind::Period(period) => {
                write!(f, "{limit}/until {}", humantime::format_rfc3339(system_time(period.ends)))
            }
            #[cfg(feature = "calendar")]
            Kind::Calendar(calendar) => write!(f, "{limit}/calendar {calendar}"),
            Kind::InFlight => write!(f, "{limit} in flight"),
            Kind::NotIncluded => write!(f, "not included"),
        }
    }
}
