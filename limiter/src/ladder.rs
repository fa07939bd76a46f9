use std::{fmt, str::FromStr, time::Duration};

use crate::{
    ConfigError,
    duration::{in_range, parse_duration},
};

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

impl fmt::Display for Ladder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.0.iter().map(|step| humantime::format_duration(*step).to_string());
        f.pad(&steps.collect::<Vec<_>>().join(","))
    }
}
