use std::{
    fmt, mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{Event, FallbackRate, Fallbacks, Observer, violations::Violations};
use crate::{Policy, Store, StoreError, background};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const VIOLATIONS_EVERY: Duration = Duration::from_secs(5);
const DEGRADED_AT_MOST_EVERY: Duration = Duration::from_secs(30);

pub(crate) struct Reporter {
    instance: String,
    observer: Option<Box<dyn Observer>>,
    /// A policy whose quota or guard was dropped stays here until all of it is reported.
    policies: Mutex<Vec<Arc<Unreported>>>,
    /// In the order of `Store::ALL`.
    stores: [StoreReport; 3],
}

/// How the decisions of one store have fared lately.
pub(crate) struct StoreReport {
    last_error: Mutex<StoreError>,
    pub fallback_rate: FallbackRate,
}

/// What one policy has yet to report.
#[derive(Debug)]
pub(super) struct Unreported {
    pub policy: Policy,
    pub violations: Mutex<Violations>,
    /// Decisions made without the store since the last `store_degraded`.
    pub degraded: AtomicU64,
}

impl Reporter {
    pub fn new(instance: String, observer: Option<Box<dyn Observer>>) -> Self {
        let stores = Store::ALL.map(|_| StoreReport {
            last_error: Mutex::new(StoreError::unreachable("no answer yet")),
            fallback_rate: FallbackRate::default(),
        });
        Self { instance, observer, policies: Mutex::default(), stores }
    }

    pub fn of(&self, store: Store) -> &StoreReport {
        &self.stores[store as usize]
    }

    pub(super) fn add(&self, policy: &Policy) -> Arc<Unreported> {
        let unreported = Arc::new(Unreported {
            policy: policy.clone(),
            violations: Mutex::default(),
            degraded: 0.into(),
        });
        self.policies.lock().push(Arc::clone(&unreported));
        unreported
    }

    pub fn emit(&self, event: &Event) {
        event.log(&self.instance);
        self.tell_observer(|observer| observer.event(event));
    }

    pub fn store_call(&self, took: Duration) {
        self.tell_observer(|observer| observer.store_call(took));
    }

    pub(super) fn tell_observer(&self, tell: impl FnOnce(&dyn Observer)) {
        if let Some(observer) = &self.observer
            && catch_unwind(AssertUnwindSafe(|| tell(&**observer))).is_err()
        {
            tracing::error!("the limiter's observer panicked");
        }
    }

    pub fn store_failed(&self, store: Store, error: StoreError) {
        *self.of(store).last_error.lock() = error;
    }

    /// Every policy of this store that is in use.
    pub(super) fn policies_in(&self, store: Store) -> Vec<Policy> {
        let policies = self.policies.lock();
        let in_use = policies.iter().filter(|known| is_in_use(known)).map(|known| &known.policy);
        in_use.filter(|policy| policy.store() == Some(store)).cloned().collect()
    }

    /// Reports what is coalesced, until `stop`. That runs on the application's runtime, so that it
    /// follows a test's paused clock. If that runtime is dropped first, it moves to a new thread.
    pub fn start(self: &Arc<Self>, runtime: &Handle, stop: CancellationToken) {
        let task = scopeguard::guard((Arc::clone(self), stop), |(reporter, stop)| {
            if !stop.is_cancelled() {
                match background::start_thread("limiter-events", stop) {
                    Ok(thread) => drop(thread.spawn(async move { reporter.run().await })),
                    Err(error) => tracing::error!(%error, "refusals will no longer be reported"),
                }
            }
        });
        runtime.spawn(async move {
            let (reporter, stop) = &*task;
            stop.run_until_cancelled(reporter.run()).await;
        });
    }

    async fn run(&self) {
        let mut violations_due = Instant::now() + VIOLATIONS_EVERY;
        let mut degraded_due = Store::ALL.map(|store| (store, Instant::now()));
        loop {
            sleep(LOOK_EVERY).await;
            let now = Instant::now();
            if now >= violations_due {
                self.report_violations();
                violations_due = now + VIOLATIONS_EVERY;
            }
            for (store, due) in &mut degraded_due {
                self.of(*store).fallback_rate.sample(now);
                if now >= *due && self.report_fallbacks(*store) {
                    *due = now + DEGRADED_AT_MOST_EVERY;
                }
            }
            self.policies.lock().retain(|policy| {
                let has_violations = !policy.violations.lock().is_empty();
                is_in_use(policy) || has_violations || policy.degraded.load(Relaxed) > 0
            });
        }
    }

    pub fn flush(&self) {
        self.report_violations();
        for store in Store::ALL {
            self.report_fallbacks(store);
        }
    }

    fn report_violations(&self) {
        let policies = self.policies.lock().clone();
        for unreported in policies {
            let violations = mem::take(&mut *unreported.violations.lock());
            for event in violations.into_events(&unreported.policy) {
                self.emit(&event);
            }
        }
    }

    /// Returns whether there were any.
    fn report_fallbacks(&self, store: Store) -> bool {
        let take = |unreported: &Arc<Unreported>| {
            if unreported.policy.store() != Some(store) {
                return None;
            }
            let requests = unreported.degraded.swap(0, Relaxed);
            (requests > 0).then(|| Fallbacks { policy: unreported.policy.clone(), requests })
        };
        let fallbacks: Vec<_> = self.policies.lock().iter().filter_map(take).collect();
        let any = !fallbacks.is_empty();
        if any {
            let cause = self.of(store).last_error.lock().clone();
            self.emit(&Event::StoreDegraded { cause, fallbacks, store });
        }
        any
    }
}

/// Whether the policy's quota or guard still exists, and so holds a second reference.
fn is_in_use(policy: &Arc<Unreported>) -> bool {
    Arc::strong_count(policy) > 1
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reporter").finish_non_exhaustive()
    }
}
