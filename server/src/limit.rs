//! The types with which `policies.rs` declares a limit.
//!
//! A use case holds a [`Limit`], and passes it the thing to count, such as an IP address. The limit makes the
//! key, and applies the overrides. Code that is about all limits, such as `catraca limits`, reads the [`Table`].

use std::time::Duration;

use limiter::{Claim, Guard, Key, Policy, Quota, Standing, http::ClientIp};

use crate::{
    accounts::{EmailAddress, User},
    db::{Id, Time},
    overrides::{Effect, Override, Overrides, Scope},
};

/// Says that a limit has a separate count for each `T`.
pub struct KeyedBy<T> {
    /// The `key` that `/api/v1/policies` lists.
    pub name: &'static str,
    pub key: fn(&T) -> Key,
    /// Whose overrides apply to that key.
    pub scope: fn(&T) -> Scope,
    /// Each `T` that belongs to a person. Support can show, unlock and block their counts.
    pub of_person: fn(&Person) -> Vec<T>,
}

/// Whatever is known of somebody: an address, an account, or both.
#[derive(Default)]
pub struct Person {
    pub ip: Option<ClientIp>,
    /// It need not have an account.
    pub email: Option<EmailAddress>,
    pub user: Option<User>,
    pub known_browsers: Vec<Id>,
}

/// A [`Quota`] or a [`Guard`], with a separate count for each `T`.
pub struct Limit<E, T> {
    enforcer: E,
    keyed_by: KeyedBy<T>,
    overrides: Overrides,
}

impl<T> Limit<Quota, T> {
    /// The quota at the rate that applies to `whom`, and the key that they count under.
    pub fn of(&self, whom: &T) -> (Quota, Key) {
        let found = self.overrides.find(self.policy(), &(self.keyed_by.scope)(whom));
        (
            with_overridden_rate(&self.enforcer, &found),
            exempt_or_block((self.keyed_by.key)(whom), &found),
        )
    }

    pub fn claim<L>(&self, whom: &T) -> Claim<L> {
        let (quota, key) = self.of(whom);
        quota.claim(&key)
    }

    /// The quota at the rate that applies to those who have no override of their own.
    pub fn of_everyone(&self) -> Quota {
        with_overridden_rate(&self.enforcer, &self.overrides.find(self.policy(), &Scope::EVERYONE))
    }

    /// When the override that applies to `whom` ends, if there is one and it has an end.
    pub fn end_of_the_override(&self, whom: &T) -> Option<Time> {
        self.overrides.find(self.policy(), &(self.keyed_by.scope)(whom))?.ends_at
    }

    /// The policy as the settings have it.
    pub fn policy(&self) -> &Policy {
        self.enforcer.policy()
    }
}

impl<T> Limit<Guard, T> {
    /// The guard, and the key that `whom` counts under.
    pub fn of(&self, whom: &T) -> (&Guard, Key) {
        let found = self.overrides.find(self.policy(), &(self.keyed_by.scope)(whom));
        (&self.enforcer, exempt_or_block((self.keyed_by.key)(whom), &found))
    }

    pub async fn peek(&self, whom: &T) -> Standing {
        let (guard, key) = self.of(whom);
        guard.peek(&key).await
    }

    pub fn policy(&self) -> &Policy {
        self.enforcer.policy()
    }
}

/// All limits, in the order of their declaration, and the overrides that apply to them.
#[derive(Default)]
pub struct Table {
    rows: Vec<Row>,
    pub overrides: Overrides,
}

/// One limit of the table.
pub struct Row {
    pub enforcer: Enforcer,
    pub key_name: &'static str,
    keys_of: Box<KeysOf>,
    overrides: Overrides,
}

type KeysOf = dyn Fn(&Person) -> Vec<(Key, Scope)> + Send + Sync;

#[derive(Clone)]
pub enum Enforcer {
    Quota(Quota),
    Guard(Guard),
}

/// One key under one policy, with its override applied.
pub struct KeyCounter {
    pub enforcer: Enforcer,
    pub key: Key,
}

impl Table {
    /// Adds a row, and returns the limit for the use cases.
    pub fn add<E, T>(&mut self, enforcer: E, keyed_by: KeyedBy<T>) -> Limit<E, T>
    where
        E: Clone + Into<Enforcer>,
        T: 'static,
    {
        let KeyedBy { name, key, scope, of_person } = keyed_by;
        let keys_of = move |person: &Person| {
            of_person(person).iter().map(|whom| (key(whom), scope(whom))).collect()
        };
        self.rows.push(Row {
            enforcer: enforcer.clone().into(),
            key_name: name,
            keys_of: Box::new(keys_of),
            overrides: self.overrides.clone(),
        });
        Limit { enforcer, keyed_by, overrides: self.overrides.clone() }
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }
}

impl Row {
    /// The person's counters under this limit.
    pub fn counters(&self, person: &Person) -> Vec<KeyCounter> {
        let counter = |(key, scope)| {
            let found = self.overrides.find(self.enforcer.policy(), &scope);
            KeyCounter {
                enforcer: self.enforcer.with_override(&found),
                key: exempt_or_block(key, &found),
            }
        };
        (self.keys_of)(person).into_iter().map(counter).collect()
    }

    /// This limit at the rate that applies to those who have no override of their own.
    pub fn of_everyone(&self) -> Enforcer {
        self.enforcer.with_override(&self.overrides.find(self.enforcer.policy(), &Scope::EVERYONE))
    }
}

impl Enforcer {
    pub fn policy(&self) -> &Policy {
        match self {
            Self::Quota(quota) => quota.policy(),
            Self::Guard(guard) => guard.policy(),
        }
    }

    /// No override changes the rate of a guard.
    fn with_override(&self, found: &Option<Override>) -> Self {
        match self {
            Self::Quota(quota) => Self::Quota(with_overridden_rate(quota, found)),
            Self::Guard(_) => self.clone(),
        }
    }
}

impl From<Quota> for Enforcer {
    fn from(quota: Quota) -> Self {
        Self::Quota(quota)
    }
}

impl From<Guard> for Enforcer {
    fn from(guard: Guard) -> Self {
        Self::Guard(guard)
    }
}

fn with_overridden_rate(quota: &Quota, found: &Option<Override>) -> Quota {
    match found.as_ref().and_then(Override::rate) {
        Some(rate) => quota.with_rate(rate),
        None => quota.clone(),
    }
}

/// The key carries an exemption or a block to the limiter.
fn exempt_or_block(key: Key, found: &Option<Override>) -> Key {
    match found {
        Some(Override { effect: Effect::Exempt, .. }) => key.exempt(),
        Some(Override { effect: Effect::Block, ends_at, .. }) => {
            key.blocked_for(ends_at.map_or(Duration::MAX, |end| end.since(Time::now())))
        }
        _ => key,
    }
}
