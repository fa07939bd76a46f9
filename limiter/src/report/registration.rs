use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::SystemTime,
};

use super::{
    Event, Outcome,
    reporter::{Reporter, Unreported},
};
use crate::{
    ConfigError, Key, Policy, Source, StoreError,
    clock::system_time,
    rules::{Answer, Verdict},
};

/// One policy's way to the [`Reporter`]. It holds the policy's name until it is dropped.
#[derive(Debug)]
pub(crate) struct Registration {
    reporter: Arc<Reporter>,
    unreported: Arc<Unreported>,
    has_redis: bool,
}

/// Lets a policy's memory report the counts that it drops to make room.
#[derive(Debug)]
pub(crate) struct DroppedCounts {
    reporter: Arc<Reporter>,
    unreported: Arc<Unreported>,
}

impl DroppedCounts {
    /// Each one stands for at least one request that is no longer metered.
    pub fn add(&self, counts: usize) {
        if counts > 0 {
            self.reporter.store_failed(StoreError::MemoryFull);
            self.unreported.degraded.fetch_add(counts as u64, Relaxed);
        }
    }
}

impl Reporter {
    pub fn register(
        self: &Arc<Self>,
        policy: &Policy,
        has_redis: bool,
    ) -> Result<Registration, ConfigError> {
        let mut policies = self.policies.lock();
        if policies.iter().any(|p| p.policy.name() == policy.name() && !p.dropped.load(Relaxed)) {
            return Err(ConfigError::DuplicatePolicy(policy.name().into()));
        }
        let unreported = Arc::new(Unreported {
            policy: policy.clone(),
            dropped: false.into(),
            violations: Default::default(),
            degraded: 0.into(),
            in_this_outage: 0.into(),
        });
        policies.push(Arc::clone(&unreported));
        Ok(Registration { reporter: Arc::clone(self), unreported, has_redis })
    }
}

impl Registration {
    /// Counts a caller's final answer in the metrics and the events.
    pub fn decision(&self, key: &Key, answer: &Answer) {
        let Unreported { policy, degraded, in_this_outage, .. } = &*self.unreported;
        let outcome = match answer.verdict {
            Verdict::Allowed => Outcome::Allowed,
            _ if answer.log_only => Outcome::WouldRefuse,
            Verdict::Refused | Verdict::JustLocked | Verdict::NeverFits => Outcome::Refused,
            Verdict::Busy => Outcome::Busy,
        };
        self.reporter.tell_observer(|observer| observer.decision(policy, outcome, answer.source));
        let used_the_outage_mode = match answer.source {
            Source::Redis | Source::Cache => false,
            // In the other modes, only a known lock is answered locally.
            Source::Local => self.has_redis && policy.outage().counts(),
            Source::Unmetered | Source::Unavailable => true,
        };
        if used_the_outage_mode {
            degraded.fetch_add(1, Relaxed);
            in_this_outage.fetch_add(1, Relaxed);
        }
        self.violation(key, answer);
    }

    /// Tells of a lock that a failure has just started, or has run into.
    pub fn failure(&self, key: &Key, answer: &Answer, refuses_the_caller: bool) {
        let is_new_lock = answer.verdict == Verdict::JustLocked;
        if is_new_lock {
            let ends = system_time(answer.retry_at.millis());
            self.locked(key, answer.lock_step.unwrap_or(0), ends);
        }
        // A log-only guard has already counted the attempts that it let into a lock.
        if refuses_the_caller && (is_new_lock || !answer.log_only) {
            self.violation(key, answer);
        }
    }

    pub fn locked(&self, key: &Key, step: u32, ends: SystemTime) {
        let policy = &self.unreported.policy;
        if !policy.is_log_only() {
            let (policy, subject) = (policy.name().into(), key.to_string());
            self.reporter.emit(&Event::Locked { policy, subject, step, ends });
        }
    }

    pub fn dropped_counts(&self) -> DroppedCounts {
        let reporter = Arc::clone(&self.reporter);
        DroppedCounts { reporter, unreported: Arc::clone(&self.unreported) }
    }

    fn violation(&self, key: &Key, answer: &Answer) {
        if answer.is_violation() {
            self.unreported.violations.lock().add(key, answer.now.millis());
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.unreported.dropped.store(true, Relaxed);
    }
}
