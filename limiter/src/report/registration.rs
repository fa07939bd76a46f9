use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::SystemTime,
};

use super::{
    Event, Outcome,
    reporter::{Reporter, Unreported},
};
use crate::{ConfigError, Key, Policy, Source, answer::Answer, clock::system_time, rules::Verdict};

/// One policy's way to the [`Reporter`]. It holds the policy's name until it is dropped.
#[derive(Debug)]
pub(crate) struct Registration {
    reporter: Arc<Reporter>,
    unreported: Arc<Unreported>,
}

impl Reporter {
    pub fn register(self: &Arc<Self>, policy: &Policy) -> Result<Registration, ConfigError> {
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
        Ok(Registration { reporter: Arc::clone(self), unreported })
    }
}

impl Registration {
    pub fn decision(&self, key: &Key, answer: &Answer, has_redis: bool) {
        let Unreported { policy, degraded, in_this_outage, .. } = &*self.unreported;
        let outcome = match answer.reading.verdict {
            Verdict::Allowed => Outcome::Allowed,
            _ if answer.log_only => Outcome::WouldRefuse,
            Verdict::Refused | Verdict::JustLocked => Outcome::Refused,
            Verdict::Busy => Outcome::Busy,
        };
        if let Some(observer) = &self.reporter.observer {
            observer.decision(policy, outcome, answer.source);
        }
        let used_the_outage_mode = match answer.source {
            Source::Redis | Source::Cache => false,
            // In the other modes, only a known lock is answered locally.
            Source::Local => has_redis && policy.outage().counts(),
            Source::Unmetered | Source::Unavailable => true,
        };
        if used_the_outage_mode {
            degraded.fetch_add(1, Relaxed);
            in_this_outage.fetch_add(1, Relaxed);
        }
        self.violation(key, answer);
    }

    pub fn failure(&self, key: &Key, answer: &Answer, refuses_the_caller: bool) {
        let is_new_lock = answer.reading.verdict == Verdict::JustLocked;
        if is_new_lock {
            let ends = system_time(answer.reading.retry_at.millis());
            self.locked(key, answer.reading.lock_step.unwrap_or(0), ends);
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

    fn violation(&self, key: &Key, answer: &Answer) {
        if answer.reading.is_refusal() {
            self.unreported.violations.lock().add(key, answer.reading.now.millis());
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.unreported.dropped.store(true, Relaxed);
    }
}
