//! The counts of one policy, wherever they are at the moment.

mod decide;
mod support;

use std::sync::Arc;

use crate::{
    ConfigError, Key, Ladder, Outage, Policy, algorithms,
    answer::Answer,
    memory::{Lines, Refusals, Setup},
    policy::check_name,
    report::Registration,
    rules::{Call, Op, Rules, Terms},
    shared::Shared,
    store::Store,
};

#[derive(Debug)]
pub(crate) struct Counter {
    pub policy: Policy,
    /// One for each algorithm that its calls can ask for, and never none.
    pub stores: Vec<Arc<Store>>,
    pub lines: Lines,
    pub shared: Arc<Shared>,
    terms: Terms,
    refusals: Refusals,
    report: Registration,
}

impl Counter {
    /// A guard has a ladder, and a quota has none.
    pub fn new(
        policy: Policy,
        ladder: Option<&Ladder>,
        shared: Arc<Shared>,
    ) -> Result<Self, ConfigError> {
        let (name, outage, redis) = (policy.name(), policy.outage(), shared.redis.as_ref());
        check_name(name)?;
        if ladder.is_some() && policy.rate().burst().is_some() {
            return Err(ConfigError::GuardWithBurst(name.into()));
        }
        let shared_by = match (outage, shared.instances) {
            (Outage::Share, None) => return Err(ConfigError::Instances(name.into())),
            (Outage::Share, Some(instances)) if redis.is_some() => Some(instances.get()),
            _ => None,
        };
        let report = shared.reporter.register(&policy)?;
        let setup = Setup {
            rules: Rules::new(policy.rate(), ladder),
            cap: shared.max_local_keys,
            has_redis: redis.is_some(),
            keeps_counts: redis.is_none() || outage.counts(),
            shared_by,
            overflows: ladder.is_some() || outage.counts(),
        };
        let memories = match ladder {
            Some(_) => algorithms::of_a_guard(&setup),
            None => algorithms::of_a_quota(&setup),
        };
        let store = |memory| Arc::new(Store::new(name, setup.rules.clone(), memory, redis));
        let stores = memories.into_iter().map(store).collect();
        let (terms, lines, refusals) = (setup.rules.terms, Lines::default(), Refusals::new());
        Ok(Self { policy, stores, lines, shared, terms, refusals, report })
    }

    /// `op` at the policy's own rate.
    pub fn call(&self, op: Op) -> Call {
        Call { op, terms: self.terms }
    }

    /// Counts a caller's final answer in the metrics and the events.
    pub fn report(&self, key: &Key, answer: &Answer) {
        self.report.decision(key, answer, self.shared.redis.is_some());
    }

    /// Tells of a lock that a failure has just started, or has run into.
    pub fn report_failure(&self, key: &Key, answer: &Answer, refuses_the_caller: bool) {
        self.report.failure(key, answer, refuses_the_caller);
    }

    fn store(&self, terms: Terms) -> &Store {
        self.stores.iter().find(|store| store.memory.serves(terms)).unwrap_or(&self.stores[0])
    }
}
