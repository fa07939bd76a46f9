use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use crate::ConfigError;

/// Keeps every time within the 14 digits that Redis's JSON encoder writes exactly.
pub(crate) const LONGEST: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

/// What a policy does while Redis is down: the choice of who suffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outage {
    /// Let everything through, and report it. Whatever the limit protected takes the load.
    Allow,
    /// Keep limiting in this process, from what it last knew. Each instance counts alone, and
    /// writes its counts back when Redis returns.
    LimitLocally,
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Allow => "allow",
            Self::LimitLocally => "limit_locally",
        })
    }
}

/// A named limit, and what becomes of it when Redis is down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    name: Arc<str>,
    rate: Rate,
    outage: Outage,
}

impl Policy {
    /// The name appears in Redis keys, headers and events.
    pub fn new(name: &str, rate: Rate, outage: Outage) -> Self {
        let name = name.into();
        Self { name, rate, outage }
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many are allowed, in how long.
    pub fn rate(&self) -> Rate {
        self.rate
    }

    /// What it does while Redis is down.
    pub fn outage(&self) -> Outage {
        self.outage
    }
}

/// So many in a fixed window, which starts at its first hit. Parses from `"100/1m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    limit: u32,
    window: Duration,
}

impl Rate {
    /// Fails if `limit` is zero, or `window` is under a millisecond or over ten years.
    pub fn new(limit: u32, window: Duration) -> Result<Self, ConfigError> {
        if limit == 0 {
            return Err(ConfigError::Rate);
        }
        let window = in_range(window)?;
        Ok(Self { limit, window })
    }

    /// How many fit in a window.
    pub fn limit(self) -> u32 {
        self.limit
    }

    /// How long a window lasts.
    pub fn window(self) -> Duration {
        self.window
    }
}

impl FromStr for Rate {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let (limit, window) = text.split_once('/').ok_or(ConfigError::Rate)?;
        let limit = limit.trim().parse().map_err(|_| ConfigError::Rate)?;
        Self::new(limit, parse_duration(window)?)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let window = humantime::format_duration(self.window);
        write!(f, "{}/{window}", self.limit)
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

pub(crate) fn check_name(name: &str) -> Result<(), ConfigError> {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if (1..=32).contains(&name.len()) && name.chars().all(plain) {
        Ok(())
    } else {
        Err(ConfigError::Name(name.into()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_parse_as_people_type_them() {
        let expected = Rate::new(10, Duration::from_secs(900));
        for text in ["10/15m", " 10 / 15M ", "10/15 min", "10/900s"] {
            assert_eq!(text.parse(), expected, "{text}");
        }
        assert_eq!(expected.unwrap().to_string(), "10/15m");
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "10", "0/1m", "-1/1m", "10/0s", "10/soon", "1/99years"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
        for text in ["", "30m,", "1h,30m", "0s"] {
            assert!(text.parse::<Ladder>().is_err(), "{text}");
        }
        for name in ["", "a:b", "a\"b", "é"] {
            assert!(check_name(name).is_err(), "{name}");
        }
    }
}
