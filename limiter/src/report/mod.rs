//! Tells the log and the [`Observer`] what happens, without letting a flood become a log flood.

mod event;
mod observer;
mod violations;

use std::{
    fmt, mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use self::violations::Violations;
pub use self::{
    event::{Event, Fallbacks},
    observer::{Observer, Outcome},
};
use crate::{ConfigError, Key, Policy, Source, StoreError, clock::Millis};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const VIOLATIONS_EVERY: Duration = Duration::from_secs(5);
const DEGRADED_AT_MOST_EVERY: Duration = Duration::from_secs(30);

/// Each policy's count of fallbacks at some moment, in the order of registration.
pub(crate) type Totals = Vec<u64>;

pub(crate) struct Reporter {
    instance: String,
    observer: Option<Box<dyn Observer>>,
    policies: Mutex<Vec<Arc<PolicyReport>>>,
    last_error: Mutex<StoreError>,
    reported_fallbacks: Mutex<Totals>,
}

/// What one policy has to report.
#[derive(Debug)]
pub(crate) struct PolicyReport {
    policy: Policy,
    fallbacks: AtomicU64,
    violations: Mutex<Violations>,
}

impl PolicyReport {
    pub fn fell_back(&self) {
        self.fallbacks.fetch_add(1, Relaxed);
    }

    pub fn violated(&self, key: &Key, now: Millis) {
        self.violations.lock().add(key, now);
    }
}

impl Reporter {
    pub fn new(instance: String, observer: Option<Box<dyn Observer>>) -> Self {
        Self {
            instance,
            observer,
            policies: Mutex::default(),
            last_error: Mutex::new(StoreError::Unreachable("no answer yet".into())),
            reported_fallbacks: Mutex::default(),
        }
    }

    pub fn register(&self, policy: &Policy) -> Result<Arc<PolicyReport>, ConfigError> {
        let mut policies = self.policies.lock();
        if policies.iter().any(|p| p.policy.name() == policy.name()) {
            return Err(ConfigError::DuplicatePolicy(policy.name().into()));
        }
        let report = Arc::new(PolicyReport {
            policy: policy.clone(),
            fallbacks: AtomicU64::new(0),
            violations: Mutex::default(),
        });
        policies.push(Arc::clone(&report));
        Ok(report)
    }

    pub fn emit(&self, event: &Event) {
        event.log(&self.instance);
        if let Some(observer) = &self.observer {
            observer.event(event);
        }
    }

    pub fn decision(&self, policy: &Policy, outcome: Outcome, source: Source) {
        if let Some(observer) = &self.observer {
            observer.decision(policy, outcome, source);
        }
    }

    pub fn store_call(&self, took: Duration) {
        if let Some(observer) = &self.observer {
            observer.store_call(took);
        }
    }

    pub fn store_failed(&self, error: StoreError) {
        *self.last_error.lock() = error;
    }

    pub fn policies(&self) -> Vec<Policy> {
        self.policies.lock().iter().map(|p| p.policy.clone()).collect()
    }

    pub fn totals(&self) -> Totals {
        let policies = self.policies.lock();
        policies.iter().map(|p| p.fallbacks.load(Relaxed)).collect()
    }

    pub fn fallbacks_since(&self, earlier: &Totals) -> Vec<Fallbacks> {
        self.fallbacks_between(earlier, &self.totals())
    }

    pub async fn run(self: Arc<Self>) {
        let mut violations_due = Instant::now() + VIOLATIONS_EVERY;
        let mut degraded_due = Instant::now();
        loop {
            sleep(LOOK_EVERY).await;
            let now = Instant::now();
            if now >= violations_due {
                self.report_violations();
                violations_due = now + VIOLATIONS_EVERY;
            }
            if now >= degraded_due && self.report_fallbacks() {
                degraded_due = now + DEGRADED_AT_MOST_EVERY;
            }
        }
    }

    pub fn flush(&self) {
        self.report_violations();
        self.report_fallbacks();
    }

    fn report_violations(&self) {
        let policies = self.policies.lock().clone();
        for report in policies {
            let violations = mem::take(&mut *report.violations.lock());
            for event in violations.into_events(report.policy.name()) {
                self.emit(&event);
            }
        }
    }

    /// Returns whether there were any.
    fn report_fallbacks(&self) -> bool {
        let fallbacks = {
            let mut reported = self.reported_fallbacks.lock();
            let earlier = mem::replace(&mut *reported, self.totals());
            self.fallbacks_between(&earlier, &reported)
        };
        let any = !fallbacks.is_empty();
        if any {
            let cause = self.last_error.lock().clone();
            self.emit(&Event::StoreDegraded { cause, fallbacks });
        }
        any
    }

    fn fallbacks_between(&self, earlier: &Totals, later: &Totals) -> Vec<Fallbacks> {
        let policies = self.policies().into_iter().zip(later).enumerate();
        let all = policies.map(|(n, (policy, total))| Fallbacks {
            policy,
            requests: total - earlier.get(n).unwrap_or(&0),
        });
        all.filter(|fallbacks| fallbacks.requests > 0).collect()
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reporter").finish_non_exhaustive()
    }
}
