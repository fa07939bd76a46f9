use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::{
    Event, Outcome,
    reporter::{Reporter, Unreported},
};
use crate::{
    Key, Policy, Source, Store, StoreError,
    rules::{Answer, Millis, Verdict, system_time},
};

/// One policy's way to the [`Reporter`].
#[derive(Clone, Debug)]
pub(crate) struct Registration {
    reporter: Arc<Reporter>,
    unreported: Arc<Unreported>,
    store: Store,
}

impl Registration {
    pub fn new(reporter: &Arc<Reporter>, policy: &Policy, store: Store) -> Self {
        Self { reporter: Arc::clone(reporter), unreported: reporter.add(policy), store }
    }

    /// Counts a caller's final answer in the metrics and the events. Returns whether it came from the
    /// outage mode.
    pub fn decision(&self, key: &Key, answer: &Answer) -> bool {
        let Unreported { policy, degraded, .. } = &*self.unreported;
        let outcome = match answer.verdict {
            Verdict::Allowed => Outcome::Allowed,
            _ if answer.log_only => Outcome::WouldRefuse,
            Verdict::Refused | Verdict::JustLocked | Verdict::NeverFits => Outcome::Refused,
            Verdict::Busy => Outcome::Busy,
        };
        self.reporter.tell_observer(|observer| observer.decision(policy, outcome, answer.source));
        let has_a_store = self.store != Store::Memory;
        let used_the_outage_mode = match answer.source {
            Source::Redis | Source::Database | Source::Cache => false,
            Source::NotIncluded | Source::Exempt | Source::Blocked => false,
            // In the other modes, only a known lock is answered locally.
            Source::Local => has_a_store && policy.outage().counts(),
            Source::Unmetered | Source::Unavailable => true,
        };
        if used_the_outage_mode {
            degraded.fetch_add(1, Relaxed);
        }
        if has_a_store {
            self.reporter.of(self.store).fallback_rate.count(used_the_outage_mode);
        }
        self.violation(key, answer);
        used_the_outage_mode
    }

    /// Tells of a lock that a failure has just started, or has run into.
    pub fn failure(&self, key: &Key, answer: &Answer, refuses_the_caller: bool) {
        let is_new_lock = answer.verdict == Verdict::JustLocked;
        if is_new_lock {
            self.locked(key, answer.lock_step.unwrap_or(0), answer.retry_at.millis());
        }
        // If the key was locked already, a log-only guard has reported this attempt when it began.
        if refuses_the_caller && (is_new_lock || !answer.log_only) {
            self.violation(key, answer);
        }
    }

    pub fn locked(&self, key: &Key, step: u32, ends: Millis) {
        if !self.unreported.policy.is_log_only() {
            let policy = self.unreported.policy.name().into();
            let ends = system_time(ends);
            self.reporter.emit(&Event::Locked { policy, subject: key.to_string(), step, ends });
        }
    }

    pub fn unlocked(&self, key: &Key) {
        let policy = self.unreported.policy.name().into();
        self.reporter.emit(&Event::Unlocked { policy, subject: key.to_string() });
    }

    pub fn reset(&self, key: &Key) {
        let policy = self.unreported.policy.name().into();
        self.reporter.emit(&Event::Reset { policy, subject: key.to_string() });
    }

    /// Each count that a full memory drops stands for at least one request that is no longer metered.
    pub fn counts_dropped(&self, counts: usize) {
        if counts > 0 {
            self.reporter.store_failed(self.store, StoreError::MemoryFull);
            self.unreported.degraded.fetch_add(counts as u64, Relaxed);
        }
    }

    fn violation(&self, key: &Key, answer: &Answer) {
        if answer.is_violation() {
            self.unreported.violations.lock().add(key, system_time(answer.now.millis()));
        }
    }
}
