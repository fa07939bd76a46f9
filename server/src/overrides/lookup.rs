//! Finds the override that applies to a request, in memory.
//!
//! The most specific one wins: the account's, then the narrowest range's, then everyone's. Of one
//! subject's overrides, the newest wins. With none, the setting applies.

use std::{collections::BTreeSet, mem, sync::Arc};

use ahash::HashMap;
use limiter::{Policy, http::ClientIp};
use parking_lot::RwLock;

use super::{Kind, Override, Range, Subject};

/// Clones share their contents.
#[derive(Clone, Default)]
pub struct Overrides(Arc<RwLock<Index>>);

/// Whose overrides apply to a key, besides everyone's.
pub struct Scope {
    /// As in [`Subject::Account`].
    pub account: Option<String>,
    /// The overrides of any range that contains this address apply.
    pub ip: Option<ClientIp>,
}

impl Scope {
    pub const EVERYONE: Self = Self { account: None, ip: None };

    /// Whether an override of this kind can apply to the key under `policy`.
    fn takes(&self, kind: Kind, policy: &Policy) -> bool {
        match kind {
            Kind::Api => policy.name() == "api",
            Kind::Email => policy.name() == "email",
            // A range can change the rate of a user who calls from there, but does not exempt or block them.
            Kind::Exempt | Kind::Block => self.account.is_none() && self.ip.is_some(),
        }
    }
}

#[derive(Default)]
struct Index {
    /// Each subject's overrides, oldest first. Some may have ended.
    by_subject: HashMap<Subject, Vec<Override>>,
    /// The pairs of a prefix length and a kind that are in use. A client is looked up only at these lengths.
    prefix_lengths: BTreeSet<(u8, Kind)>,
}

impl Overrides {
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
        let new = mem::take(&mut *others.0.write());
        // Freeing a large index takes a while, so that waits until the lock is released.
        let old = mem::replace(&mut *self.0.write(), new);
        drop(old);
    }

    /// The running override that wins for a key under `policy`.
    pub fn find(&self, policy: &Policy, scope: &Scope) -> Option<Override> {
        let address = scope.ip.map(ClientIp::canonical);
        let index = self.0.read();
        let narrowest_first =
            index.prefix_lengths.iter().rev().filter(|(_, kind)| scope.takes(*kind, policy));
        let ranges = narrowest_first.filter_map(|(length, _)| Range::around(address?, *length));
        let subjects = (scope.account.clone().map(Subject::Account).into_iter())
            .chain(ranges.map(Subject::Range))
            .chain([Subject::Everyone]);
        let of_each = subjects.filter_map(|subject| index.by_subject.get(&subject));
        let mut best_first = of_each.flat_map(|overrides| overrides.iter().rev());
        best_first.find(|one| scope.takes(one.kind(), policy) && one.is_running()).cloned()
    }
}
