use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::Counter;
use crate::{
    ConfigError, Ladder, LockRecord, Policy, StoreError, rules::LockChange, shared::Shared,
};

/// The policies of one limiter whose quotas and guards have not been dropped, by name.
#[derive(Clone, Default)]
pub(crate) struct Counters(Arc<Mutex<HashMap<String, Weak<Counter>>>>);

impl Counters {
    pub fn add(
        &self,
        policy: Policy,
        ladder: Option<&Ladder>,
        shared: &Arc<Shared>,
    ) -> Result<Arc<Counter>, ConfigError> {
        // This stays locked until the counter is in it, so that no import for the new policy is missed.
        let mut counters = self.0.lock();
        counters.retain(|_, counter| counter.strong_count() > 0);
        if counters.contains_key(policy.name()) {
            return Err(ConfigError::DuplicatePolicy(policy.name().into()));
        }
        let counter = Arc::new(Counter::new(policy, ladder, Arc::clone(shared))?);
        counters.insert(counter.policy.name().into(), Arc::downgrade(&counter));
        Ok(counter)
    }

    pub fn get(&self, policy: &str) -> Option<Arc<Counter>> {
        self.0.lock().get(policy)?.upgrade()
    }

    pub fn all(&self) -> Vec<Arc<Counter>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// See [`Limiter::import`](crate::Limiter::import).
    pub fn import(&self, record: &LockRecord) -> Result<(), StoreError> {
        let Some(counter) = self.get(record.policy()) else { return Ok(()) };
        counter.change_in_memory(&record.key(), &LockChange::Import(record.locks.clone()))
    }
}
