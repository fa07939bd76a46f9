use std::{str::FromStr, sync::Arc, time::Duration};

use crate::{ConfigError, Rate};

/// Where a policy keeps its counts. It parses from the names that it displays as, such as `database`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Store {
    /// Shared by all processes, and fast. A Redis that restarts empty loses its counts.
    Redis,
    /// Shared by all processes, and durable. Each call that counts waits for a commit.
    Database,
    /// Each process counts alone, and a restart forgets its counts. This store is never down.
    Memory,
}

impl Store {
    pub(crate) const ALL: [Self; 3] = [Self::Redis, Self::Database, Self::Memory];

    /// The stores for a policy that names none, best first. A count that lasts a day or more is too
    /// valuable to lose with Redis's data.
    pub(crate) fn defaults_for(rate: Rate) -> [Self; 3] {
        let lasts_long = rate.window() >= Duration::from_hours(24) || rate.period().is_some();
        if lasts_long { [Self::Database, Self::Redis, Self::Memory] } else { Self::ALL }
    }
}

impl FromStr for Store {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let name = text.trim().to_lowercase();
        Self::ALL.into_iter().find(|store| store.to_string() == name).ok_or(ConfigError::Store)
    }
}

/// What a policy does while its [`Store`] is down: the choice of who suffers. In every mode, a lock or
/// block that this process knows of still refuses.
///
/// Work that the store admitted can end during an outage. In every mode, its [failure](crate::Attempt::fail) or
/// its [real cost](crate::Charge::settle) is then counted when the store returns.
///
/// An `Outage` parses from the names that it displays as, such as `limit_locally`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Outage {
    /// Let everything through, and report it. Whatever the limit protected takes the load.
    Allow,
    /// Keep limiting in this process, from what it last knew. Each instance counts alone, and
    /// adds what it admitted to the count in the store when that returns.
    LimitLocally,
    /// As `LimitLocally`, but on its own this process admits only its part of each limit: divided
    /// by [`Builder::instances`](crate::Builder::instances), rounded down, and at least 1. A client
    /// that sticks to one instance gets only that part.
    Share,
    /// Refuse every new call, so every user is turned away. A quota's answer has
    /// [`Source::Unavailable`](crate::Source::Unavailable), and a guard's is
    /// [`Denial::StoreDown`](crate::Denial::StoreDown).
    Refuse,
}

impl Outage {
    /// Whether it goes on counting.
    pub(crate) fn counts(self) -> bool {
        matches!(self, Self::LimitLocally | Self::Share)
    }
}

impl FromStr for Outage {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let name = text.trim().to_lowercase().replace(['-', ' '], "_");
        let all = [Self::Allow, Self::LimitLocally, Self::Share, Self::Refuse];
        all.into_iter().find(|outage| outage.to_string() == name).ok_or(ConfigError::Outage)
    }
}

/// A named limit, and what becomes of it when its store is down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    name: Arc<str>,
    rate: Rate,
    outage: Outage,
    store: Option<Store>,
    log_only: bool,
}

impl Policy {
    /// The name appears in stored keys, headers and events.
    pub fn new(name: &str, rate: Rate, outage: Outage) -> Self {
        Self { name: name.into(), rate, outage, store: None, log_only: false }
    }

    /// Names the store. A policy that names none gets the first of these that its limiter has:
    ///
    /// | The policy's own rate | Stores |
    /// |---|---|
    /// | has a window of a day or longer, or is made by [`Rate::until`] | the database, Redis, memory |
    /// | any other | Redis, the database, memory |
    #[must_use]
    pub fn with_store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// The store that was named or chosen. It is never `None` for the policy of a quota or a guard.
    pub fn store(&self) -> Option<Store> {
        self.store
    }

    /// For trying a limit out: it counts as usual, but refuses nobody and shows in no header. Whom
    /// it would have refused is told as [`Event::WouldRefuse`](crate::Event::WouldRefuse) and
    /// [`Outcome::WouldRefuse`](crate::Outcome::WouldRefuse). [`Outage::Refuse`] becomes `Allow`.
    #[must_use]
    pub fn log_only(self) -> Self {
        let outage = if self.outage == Outage::Refuse { Outage::Allow } else { self.outage };
        Self { log_only: true, outage, ..self }
    }

    /// See [`log_only`](Self::log_only).
    pub fn is_log_only(&self) -> bool {
        self.log_only
    }

    pub(crate) fn at(&self, rate: Rate) -> Self {
        Self { rate, ..self.clone() }
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many are allowed, in how long.
    pub fn rate(&self) -> Rate {
        self.rate
    }

    /// What it does while its store is down.
    pub fn outage(&self) -> Outage {
        self.outage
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
