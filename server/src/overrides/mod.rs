//! Overrides: an operator's changes to the limits of an account, a range of addresses, or everyone.
//!
//! `catraca limits` writes them to the database (`table.rs`). Each instance copies them into memory
//! (`follower.rs`), and looks up the one that applies to a request there (`lookup.rs`).

mod follower;
mod lookup;
mod range;
pub mod table;

use std::{fmt, str::FromStr};

use limiter::Rate;

pub use self::{
    follower::Follower,
    lookup::{Overrides, Scope},
    range::Range,
};
use crate::db::Time;

#[derive(Clone, Debug)]
pub struct Override {
    pub subject: Subject,
    pub effect: Effect,
    /// Whether it was set with `--for`. Such an override hides the subject's lasting one of that kind until it
    /// ends. `ends_at` cannot tell this, since unsetting gives a lasting override an end too.
    pub is_temporary: bool,
    pub set_at: Time,
    /// `None` if it lasts until it is unset.
    pub ends_at: Option<Time>,
}

/// Whom an override is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// The account's address. For a rate of mail it is the account's mailbox, since that is what the
    /// `email` limit counts by.
    Account(String),
    Range(Range),
    Everyone,
}

/// What an override does. Its [`Kind`] is the same without the rate.
#[derive(Clone, Copy, Debug, strum::EnumDiscriminants)]
#[strum_discriminants(name(Kind), derive(PartialOrd, Ord, clap::ValueEnum))]
#[strum_discriminants(derive(strum::Display, strum::EnumString, strum::VariantArray))]
#[strum_discriminants(strum(serialize_all = "lowercase"))]
pub enum Effect {
    /// Replaces `API_LIMIT`.
    Api(Rate),
    /// Replaces `EMAIL_LIMIT`.
    Email(Rate),
    /// Skips the limits that are keyed by address.
    Exempt,
    /// Makes the limits that are keyed by address refuse everything.
    Block,
}

impl Override {
    pub fn kind(&self) -> Kind {
        self.effect.into()
    }

    pub fn rate(&self) -> Option<Rate> {
        match self.effect {
            Effect::Api(rate) | Effect::Email(rate) => Some(rate),
            Effect::Exempt | Effect::Block => None,
        }
    }

    /// Whether this takes the place of an `older` override of the same subject.
    pub fn replaces(&self, older: &Self) -> bool {
        self.kind() == older.kind() && (older.is_temporary || !self.is_temporary)
    }

    pub fn is_running(&self) -> bool {
        self.ends_at.is_none_or(|end| Time::now() < end)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Account(address) => address.fmt(f),
            Self::Range(range) => range.fmt(f),
            Self::Everyone => f.pad("everyone"),
        }
    }
}

impl FromStr for Subject {
    type Err = <Range as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "everyone" => Ok(Self::Everyone),
            _ if text.contains('@') => Ok(Self::Account(text.into())),
            _ => text.parse().map(Self::Range),
        }
    }
}
