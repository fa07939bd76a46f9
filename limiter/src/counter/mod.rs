//! The counts of one policy, in a store or in memory. Quotas and guards are handles to this.

mod decide;
mod marks;
mod registry;
mod support;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::runtime::Handle;

pub(crate) use self::registry::Counters;
use crate::{
    ConfigError, Key, Ladder, Outage, Policy, Store, StoreError,
    background::{Background, run_on},
    clock::Clock,
    duration::LONGEST,
    memory::{Copies, RefusalCache, Setup, WaitQueues},
    policy::check_name,
    report::Registration,
    rules::{Answer, Call, Op, Rules, millis},
    shared::{Backend, Shared},
    write_back::SharedRecords,
};

/// How long the hold of an attempt at a guard lasts, if it is never settled.
const HOLD_ATTEMPTS_FOR: Duration = Duration::from_secs(30);

pub(crate) struct Counter {
    pub policy: Policy,
    /// The callers that wait for their turn, by key.
    pub wait_queues: WaitQueues,
    pub shared: Arc<Shared>,
    pub report: Registration,
    store: Store,
    /// The clock of that store.
    clock: Arc<Clock>,
    /// `None` if the policy counts in memory.
    remote: Option<Remote>,
    copies: Arc<Copies>,
    refusals: RefusalCache,
    /// What the lock log knows this policy by.
    number_in_the_log: u64,
}

/// A policy's way to its store.
struct Remote {
    records: Arc<SharedRecords>,
    /// The limiter's own thread.
    thread: Handle,
}

impl Remote {
    /// Writes the key back now, if it needs that. Otherwise the store would go by too low a count.
    async fn catch_up(&self, key: &Key) -> Result<(), StoreError> {
        if self.records.copies.needs_a_write_back(key.id()) {
            let (records, id) = (Arc::clone(&self.records), key.id.clone());
            run_on(&self.thread, async move { records.write_back(&id).await }).await?;
        }
        Ok(())
    }
}

impl Counter {
    /// A guard has a ladder, and a quota has none.
    pub fn new(
        policy: Policy,
        ladder: Option<&Ladder>,
        shared: Arc<Shared>,
    ) -> Result<Self, ConfigError> {
        check_name(policy.name())?;
        let store = choose_a_store(&policy, &shared)?;
        let (policy, backend) = (policy.with_store(store), shared.backend(store));
        let clock = Arc::clone(backend.map_or(&shared.own_clock, |backend| &backend.clock));
        let setup = memory_setup(&policy, ladder, &shared)?;
        let report = Registration::new(&shared.reporter, &policy, store);
        let copies = Arc::new(Copies::new(setup, report.clone()));
        let remote = backend.map(|backend| {
            let for_replies = Arc::clone(&copies);
            let on_reply =
                move |id: &str, call: &_, reply| for_replies.apply_reply(id, call, reply);
            let records = Arc::new(SharedRecords {
                in_store: shared.open(backend, &policy, &copies.setup.rules, Box::new(on_reply)),
                copies: Arc::clone(&copies),
                clock: Arc::clone(&clock),
                is_dropped: AtomicBool::new(false),
            });
            backend.write_backs.add(Arc::clone(&records));
            Remote { records, thread: backend.thread.clone() }
        });
        let (wait_queues, refusals) = (WaitQueues::default(), RefusalCache::new());
        let number_in_the_log = shared.lock_log.as_ref().map_or(0, |log| log.add_a_policy());
        Ok(Self {
            policy,
            wait_queues,
            shared,
            report,
            store,
            clock,
            remote,
            copies,
            refusals,
            number_in_the_log,
        })
    }

    /// `None` if the policy counts in memory.
    pub fn backend(&self) -> Option<&Backend> {
        self.shared.backend(self.store)
    }

    /// See [`Limiter::ready`](crate::Limiter::ready).
    pub async fn ready(&self) {
        if let Some(Remote { records, .. }) = &self.remote {
            records.in_store.ready().await;
        }
    }

    /// If the program has not waited for `Limiter::ready`, a policy's first calls wait for its recorded
    /// locks with this. If those cannot be read in time, the calls go on without them.
    ///
    /// It is `None` for all later calls, which then pay nothing for it.
    fn wait_for_the_recorded_locks(&self) -> Option<BoxFuture<'_, ()>> {
        let log = self.shared.lock_log.as_ref()?;
        (!log.has_tried_to_load(self.number_in_the_log)).then(|| log.sync().map(drop).boxed())
    }

    /// Counts a caller's final answer in the metrics and the events.
    pub fn report_decision(&self, key: &Key, answer: &Answer) {
        let used_the_outage_mode = self.report.decision(key, answer);
        if used_the_outage_mode && let Some(Remote { records, .. }) = &self.remote {
            records.in_store.shard(key.id()).outage_report.count_a_fallback(&self.policy);
        }
    }

    /// `op` at the policy's own rate.
    pub fn call(&self, op: Op) -> Call {
        Call::new(op, self.policy.rate())
    }

    pub fn background(&self) -> Background {
        self.shared.background.clone()
    }

    fn rules(&self) -> &Rules {
        &self.copies.setup.rules
    }
}

fn choose_a_store(policy: &Policy, shared: &Shared) -> Result<Store, ConfigError> {
    let mut defaults = Store::defaults_for(policy.rate()).into_iter();
    match policy.store() {
        Some(named) if shared.has(named) => Ok(named),
        Some(named) => Err(ConfigError::MissingStore(policy.name().into(), named)),
        None => Ok(defaults.find(|store| shared.has(*store)).unwrap_or(Store::Memory)),
    }
}

fn memory_setup(
    policy: &Policy,
    ladder: Option<&Ladder>,
    shared: &Shared,
) -> Result<Setup, ConfigError> {
    let (outage, has_a_store) = (policy.outage(), policy.store() != Some(Store::Memory));
    if ladder.is_some() && policy.rate().burst().is_some() {
        return Err(ConfigError::GuardWithBurst(policy.name().into()));
    }
    let repeats = !policy.rate().window().is_zero();
    if ladder.is_some() && !repeats {
        return Err(ConfigError::GuardWithoutWindow(policy.name().into()));
    }
    let shared_by = match (outage, shared.instances) {
        (Outage::Share, None) => return Err(ConfigError::Instances(policy.name().into())),
        (Outage::Share, Some(instances)) if has_a_store => Some(instances.get()),
        _ => None,
    };
    let hold_for = match ladder {
        Some(_) => HOLD_ATTEMPTS_FOR,
        None if has_a_store => shared.hold_jobs_for,
        // Without a store, a job's hold dies with its process. So it need not lapse, and is not renewed.
        None => LONGEST,
    };
    Ok(Setup {
        rules: Rules::new(policy, ladder, millis(hold_for)),
        capacity: shared.max_local_keys,
        has_a_store,
        outage,
        shared_by,
    })
}

impl Drop for Counter {
    fn drop(&mut self) {
        if let Some(Remote { records, .. }) = &self.remote {
            records.is_dropped.store(true, Relaxed);
        }
    }
}

/// Only the policy is shown. Refusals and charges hold a counter, so a derived `Debug` would put
/// every user's key into the log of whoever prints one.
impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counter").field("policy", &self.policy).finish_non_exhaustive()
    }
}
