//! The counts of one policy, in Redis or in memory. Quotas and guards are handles to this.

mod decide;
mod support;

use std::{fmt, sync::Arc};

use crate::{
    ConfigError, Key, Ladder, Outage, Policy, Rate,
    algorithms::{Gcra, Lockout, Periods, Places, Window},
    background::Background,
    duration::LONGEST,
    memory::{RefusalCache, Setup, WaitQueues, WhenFull},
    policy::check_name,
    rate::Kind,
    redis::Shard,
    report::Registration,
    rules::{Answer, Call, Epoch, Op, Rules, millis},
    shared::Shared,
    store::Store,
};

pub(crate) struct Counter {
    pub policy: Policy,
    /// A guard has one store. A quota has one for each algorithm, since a claim can name any rate.
    pub stores: Vec<Arc<Store>>,
    /// The callers that wait for their turn, by key.
    pub wait_queues: WaitQueues,
    pub shared: Arc<Shared>,
    pub report: Registration,
    rules: Rules,
    refusals: RefusalCache,
}

impl Counter {
    /// A guard has a ladder, and a quota has none.
    pub fn new(
        policy: Policy,
        ladder: Option<&Ladder>,
        shared: Arc<Shared>,
    ) -> Result<Self, ConfigError> {
        let name = policy.name();
        check_name(name)?;
        let setup = memory_setup(&policy, ladder, &shared)?;
        let report = Registration::new(&shared.reporter, &policy, setup.has_redis);
        let redis = shared.redis.as_ref();
        let stores = match ladder {
            Some(_) => vec![Store::new::<Lockout>(name, &setup, &report, redis)],
            None => vec![
                Store::new::<Window>(name, &setup, &report, redis),
                Store::new::<Gcra>(name, &setup, &report, redis),
                Store::new::<Periods>(name, &setup, &report, redis),
                Store::new::<Places>(name, &setup_for_places(&setup, &shared), &report, redis),
            ],
        };
        let wait_queues = WaitQueues::default();
        let refusals = RefusalCache::new();
        Ok(Self { policy, stores, wait_queues, shared, report, rules: setup.rules, refusals })
    }

    /// The store of the algorithm that counts at this rate.
    fn store(&self, rate: Rate) -> &Store {
        let index = match rate.kind {
            _ if self.stores.len() == 1 => 0,
            Kind::Window | Kind::NotIncluded => 0,
            Kind::Smooth { .. } => 1,
            Kind::Period(_) => 2,
            #[cfg(feature = "calendar")]
            Kind::Calendar(_) => 2,
            Kind::InFlight => 3,
        };
        &self.stores[index]
    }

    /// The shard that counts the key at this rate, if there is a Redis.
    fn shard(&self, key: &Key, rate: Rate) -> Option<Arc<Shard>> {
        Some(self.store(rate).remote.as_ref()?.decisions.route(key.id()).shard)
    }

    /// The current epoch of the key's count at this rate, if there is a Redis.
    pub fn epoch(&self, key: &Key, rate: Rate) -> Option<Epoch> {
        Some(self.store(rate).remote.as_ref()?.decisions.epoch(key.id()))
    }

    /// Counts a caller's final answer in the metrics and the events.
    pub fn report_decision(&self, key: &Key, rate: Rate, answer: &Answer) {
        let used_the_outage_mode = self.report.decision(key, answer);
        if used_the_outage_mode && let Some(shard) = self.shard(key, rate) {
            shard.outage_report.count_a_fallback(&self.policy);
        }
    }

    /// `op` at the policy's own rate.
    pub fn call(&self, op: Op) -> Call {
        Call { op, rate: self.policy.rate() }
    }

    pub fn background(&self) -> Background {
        self.shared.background.clone()
    }
}

fn memory_setup(
    policy: &Policy,
    ladder: Option<&Ladder>,
    shared: &Shared,
) -> Result<Setup, ConfigError> {
    let outage = policy.outage();
    let has_redis = shared.redis.is_some();
    if ladder.is_some() && policy.rate().burst().is_some() {
        return Err(ConfigError::GuardWithBurst(policy.name().into()));
    }
    let repeats = !policy.rate().window().is_zero();
    if ladder.is_some() && !repeats {
        return Err(ConfigError::GuardWithoutWindow(policy.name().into()));
    }
    let shared_by = match (outage, shared.instances) {
        (Outage::Share, None) => return Err(ConfigError::Instances(policy.name().into())),
        (Outage::Share, Some(instances)) if has_redis => Some(instances.get()),
        _ => None,
    };
    let when_full = match outage {
        // Dropping a guard's count would give a guesser more tries.
        _ if ladder.is_some() => WhenFull::Overflow,
        Outage::LimitLocally | Outage::Share => WhenFull::Overflow,
        Outage::Allow => WhenFull::DropSmallest,
        Outage::Refuse => WhenFull::Fail,
    };
    let rules = Rules::new(policy, ladder, !has_redis || outage.counts());
    Ok(Setup { rules, cap: shared.max_local_keys, when_full, has_redis, shared_by })
}

fn setup_for_places(setup: &Setup, shared: &Shared) -> Setup {
    // If the limiter has no Redis, a place dies with its process. So it need not lapse, and is not renewed.
    let hold_for = millis(if setup.has_redis { shared.lease } else { LONGEST });
    let rules = Rules { hold_for, ..setup.rules.clone() };
    // A place must be freed where it was taken, so it is neither dropped nor put in an overflow counter.
    Setup { rules, when_full: WhenFull::Fail, ..setup.clone() }
}

/// Only the policy is shown. Refusals and charges hold a counter, so a derived `Debug` would put
/// every user's key into the log of whoever prints one.
impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counter").field("policy", &self.policy).finish_non_exhaustive()
    }
}
