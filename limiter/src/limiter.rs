use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use crate::{
    Builder, ConfigError, Guard, Ladder, Policy, Quota, clock::Clock, counter::Counter,
    policy::check_name, redis::Redis, report::Reporter, rules::Rules,
};

/// One store, shared by any number of policies. Cheap to clone.
///
/// Its background work ends when it and all its quotas and guards are dropped.
#[derive(Clone, Debug)]
pub struct Limiter(pub(crate) Arc<Shared>);

pub(crate) type Counters = Mutex<Vec<Weak<Counter>>>;

#[derive(Debug)]
pub(crate) struct Shared {
    pub redis: Option<Arc<Redis>>,
    pub clock: Arc<Clock>,
    pub reporter: Arc<Reporter>,
    pub max_local_keys: usize,
    pub counters: Arc<Counters>,
    pub _stop: DropGuard,
}

/// The state of a limiter's store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// There is no Redis, by choice.
    Memory,
    /// Decisions go to Redis.
    Up,
    /// The breaker is open: every policy is in its outage mode.
    Down,
}

impl Limiter {
    /// Starts with no Redis, and the defaults that [`Builder`] lists.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// A limit on how often something is done. Fails if the policy's name is bad or taken.
    pub fn quota(&self, policy: Policy) -> Result<Quota, ConfigError> {
        self.counter(policy, None).map(Quota)
    }

    /// A limit on how often something fails. Fails if the policy's name is bad or taken.
    pub fn guard(&self, policy: Policy, ladder: Ladder) -> Result<Guard, ConfigError> {
        let counter = self.counter(policy, Some(&ladder))?;
        Ok(Guard { counter, ladder })
    }

    /// Whether Redis is in use, as of the last probe.
    pub fn health(&self) -> Health {
        match &self.0.redis {
            None => Health::Memory,
            Some(redis) if redis.breaker.is_open() => Health::Down,
            Some(_) => Health::Up,
        }
    }

    /// Reports now what is being held back to be coalesced. Call it before the process ends.
    pub fn flush_events(&self) {
        self.0.reporter.flush();
    }

    fn counter(
        &self,
        policy: Policy,
        ladder: Option<&Ladder>,
    ) -> Result<Arc<Counter>, ConfigError> {
        check_name(policy.name())?;
        let report = self.0.reporter.register(&policy)?;
        let rules = Rules::new(policy.rate(), ladder);
        let counter = Arc::new(Counter::new(policy, rules, report, Arc::clone(&self.0)));
        self.0.counters.lock().push(Arc::downgrade(&counter));
        Ok(counter)
    }
}
