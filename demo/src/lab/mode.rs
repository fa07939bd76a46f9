//! The five ways in which the lab can set a limit up.

use std::{fmt, str::FromStr};

use limiter::Outage;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The limit counts in Redis, and uses this outage mode while Redis is down.
    Redis(Outage),
    /// The limit counts in the database, so it does not need Redis.
    Database,
}

impl Mode {
    pub const ALLOW: Self = Self::Redis(Outage::Allow);
    pub const LIMIT_LOCALLY: Self = Self::Redis(Outage::LimitLocally);
    pub const SHARE: Self = Self::Redis(Outage::Share);
    pub const REFUSE: Self = Self::Redis(Outage::Refuse);
    pub const ALL: [Self; 5] =
        [Self::ALLOW, Self::LIMIT_LOCALLY, Self::SHARE, Self::REFUSE, Self::Database];

    /// What the limit does while Redis is down.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::ALLOW => "Nothing is counted, but locks hold.",
            Self::SHARE => "Each server allows half the limit.",
            Self::REFUSE => "Nobody is served.",
            Self::Redis(_) => "Each server allows the whole limit.",
            Self::Database => "The database counts, also while Redis is up.",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Redis(outage) => outage.fmt(f),
            Self::Database => f.pad("database"),
        }
    }
}

impl FromStr for Mode {
    type Err = <Outage as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "database" { Ok(Self::Database) } else { text.parse().map(Self::Redis) }
    }
}
