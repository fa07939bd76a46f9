//! Finds the override that applies to a request, in memory.
//!
//! The most specific one wins: the account's, then the narrowest range's, then everyone's. Of one
//! subject's overrides, the newest wins. With none, the setting applies.

use std::{collections::BTreeSet, mem, time::Duration};

use ahash::HashMap;
use limiter::{Key, Quota, http::ClientIp};
use parking_lot::RwLock;

use super::{Effect, Kind, Override, Range, Subject};
use crate::{
    accounts::{EmailAddress, User},
    db::Time,
};

#[derive(Default)]
pub struct Overrides(RwLock<Index>);

#[derive(Default)]
struct Index {
    /// Each subject's overrides, oldest first. Some may have ended.
    by_subject: HashMap<Subject, Vec<Override>>,
    /// The pairs of a prefix length and a kind that are in use. A client is looked up only at these lengths.
    prefix_lengths: BTreeSet<(u8, Kind)>,
}

impl Overrides {
    /// The client's key under `auth` and `recovery`. If an override exempts or blocks the client, the key
    /// carries that to the limiter, through [`Key::exempt`] or [`Key::blocked_for`].
    pub fn address_key(&self, client: ClientIp) -> Key {
        exempt_or_block(client.key(), &self.find(&[Kind::Exempt, Kind::Block], None, Some(client)))
    }

    /// The `api` limit for an anonymous call, and the key that it counts under.
    pub fn api_for_client(&self, api: &Quota, client: ClientIp) -> (Quota, Key) {
        let found = self.find(&[Kind::Api, Kind::Exempt, Kind::Block], None, Some(client));
        (at_its_rate(api, &found), exempt_or_block(client.key(), &found))
    }

    /// The `api` limit for a user's call from `client`. That call is keyed by the user, so a range can
    /// change its rate, but does not exempt or block it.
    pub fn api_for_user(&self, api: &Quota, user: &User, client: Option<ClientIp>) -> Quota {
        at_its_rate(api, &self.find(&[Kind::Api], Some(user.email.to_string()), client))
    }

    /// The `email` limit for mail to this address. With `None`, it is the limit for an address that has no
    /// override of its own.
    pub fn email_for(&self, email: &Quota, to: Option<&EmailAddress>) -> Quota {
        at_its_rate(email, &self.find(&[Kind::Email], to.map(EmailAddress::mailbox), None))
    }

    /// When the override that sets the `email` limit of this address ends, if it has an end.
    pub fn end_of_the_email_override(&self, to: &EmailAddress) -> Option<Time> {
        self.find(&[Kind::Email], Some(to.mailbox()), None)?.ends_at
    }

    pub fn count_running(&self, kind: Kind) -> usize {
        let index = self.0.read();
        index
            .by_subject
            .values()
            .flatten()
            .filter(|one| one.kind() == kind && one.is_running())
            .count()
    }

    /// Takes in a change. It replaces the earlier version of the same row.
    pub fn insert(&self, new: Override) {
        let mut index = self.0.write();
        if let Subject::Range(range) = new.subject {
            index.prefix_lengths.insert((range.prefix_length(), new.kind()));
        }
        let of_the_subject = index.by_subject.entry(new.subject.clone()).or_default();
        of_the_subject
            .retain(|old| (old.kind(), old.is_temporary) != (new.kind(), new.is_temporary));
        // Most subjects have one override, and a plain `push` would make room for four.
        of_the_subject.reserve_exact(1);
        of_the_subject.push(new);
    }

    pub(super) fn replace_with(&self, others: Self) {
        // Freeing a large index takes a while, so that waits until the lock is released.
        let old = mem::replace(&mut *self.0.write(), others.0.into_inner());
        drop(old);
    }

    /// The running override that wins, among those of these `kinds`.
    fn find(
        &self,
        kinds: &[Kind],
        account: Option<String>,
        client: Option<ClientIp>,
    ) -> Option<Override> {
        let address = client.map(ClientIp::canonical);
        let index = self.0.read();
        let narrowest_first =
            index.prefix_lengths.iter().rev().filter(|(_, kind)| kinds.contains(kind));
        let ranges = narrowest_first.filter_map(|(length, _)| Range::around(address?, *length));
        let subjects = (account.map(Subject::Account).into_iter())
            .chain(ranges.map(Subject::Range))
            .chain([Subject::Everyone]);
        let of_each = subjects.filter_map(|subject| index.by_subject.get(&subject));
        let mut best_first = of_each.flat_map(|overrides| overrides.iter().rev());
        best_first.find(|one| kinds.contains(&one.kind()) && one.is_running()).cloned()
    }
}

fn at_its_rate(quota: &Quota, found: &Option<Override>) -> Quota {
    match found.as_ref().and_then(Override::rate) {
        Some(rate) => quota.with_rate(rate),
        None => quota.clone(),
    }
}

fn exempt_or_block(key: Key, found: &Option<Override>) -> Key {
    match found {
        Some(Override { effect: Effect::Exempt, .. }) => key.exempt(),
        Some(Override { effect: Effect::Block, ends_at, .. }) => {
            key.blocked_for(ends_at.map_or(Duration::MAX, |end| end.since(Time::now())))
        }
        _ => key,
    }
}
