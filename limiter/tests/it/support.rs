use std::{
    ops::Deref,
    sync::Arc,
    time::{Duration, SystemTime},
};

use chaos::{Link, Proxy};
use limiter::{
    Attempt, Builder, Denial, Event, Guard, Health, Key, Limiter, Observer, Outage, Outcome,
    Policy, Quota, Source, Store,
};
use parking_lot::Mutex;

use crate::stores::{TestStore, builder_for};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

/// What every instance is told of the fleet's size.
pub const INSTANCES: u32 = 2;

pub const MODES: [Outage; 4] = [Outage::Allow, Outage::LimitLocally, Outage::Share, Outage::Refuse];

/// For tests that wait for timeouts: short, yet long enough for a busy machine.
pub const SHORT_TIMEOUT: Duration = Duration::from_millis(500);

/// One process's limiter, with a policy of each kind.
pub struct Instance {
    pub limiter: Limiter,
    /// 100 an hour; allows in an outage.
    pub calls: Quota,
    /// 10 an hour; limits locally in an outage.
    pub links: Quota,
    /// 10 in 15 minutes, then 30m, 1h, 2h, 4h; limits locally in an outage.
    pub logins: Guard,
    events: Events,
    /// The store that all its policies name, if any.
    store: Option<Store>,
}

#[derive(Clone, Default)]
struct Events {
    all: Arc<Mutex<Vec<Event>>>,
    outcomes: Arc<Mutex<Vec<Outcome>>>,
    store_calls: Arc<Mutex<u32>>,
}

impl Observer for Events {
    fn event(&self, event: &Event) {
        self.all.lock().push(event.clone());
    }

    fn decision(&self, _: &Policy, outcome: Outcome, _: Source) {
        self.outcomes.lock().push(outcome);
    }

    fn store_call(&self, _: Duration) {
        *self.store_calls.lock() += 1;
    }
}

impl Instance {
    pub fn in_memory() -> Self {
        Self::new(Limiter::builder())
    }

    /// Never times out, so counts are exact.
    pub fn on(url: &str) -> Self {
        Self::new(builder_for(url))
    }

    pub fn impatient(url: &str) -> Self {
        Self::new(builder_for(url).timeout(SHORT_TIMEOUT).database_timeout(SHORT_TIMEOUT))
    }

    pub fn new(builder: Builder) -> Self {
        Self::counting_in(None, builder)
    }

    pub fn counting_in(store: Option<Store>, builder: Builder) -> Self {
        let events = Events::default();
        let builder = builder.instances(INSTANCES.try_into().unwrap());
        let limiter = builder.observer(events.clone()).start().unwrap();
        let policy = |name, rate, outage| policy(name, rate, outage, store);
        let logins = policy("logins", "10/15m", Outage::LimitLocally);
        Self {
            calls: limiter.quota(policy("calls", "100/1h", Outage::Allow)).unwrap(),
            links: limiter.quota(policy("links", "10/1h", Outage::LimitLocally)).unwrap(),
            logins: limiter.guard(logins, "30m,1h,2h,4h".parse().unwrap()).unwrap(),
            limiter,
            events,
            store,
        }
    }

    pub async fn attempt(&self, key: &Key) -> Attempt {
        self.logins.attempt(key).await.unwrap()
    }

    pub async fn fail(&self, key: &Key, times: u32) {
        for _ in 0..times {
            self.attempt(key).await.fail().await;
        }
    }

    pub async fn guesses(&self, key: &Key) -> u32 {
        guesses(&self.logins, key).await
    }

    /// Seconds until the key's lock ends.
    pub async fn locked_for(&self, key: &Key) -> Option<u64> {
        let lock = self.logins.peek(key).await.lock();
        lock.map(|lock| lock.retry_after().as_secs())
    }

    pub fn events(&self, name: &str) -> Vec<Event> {
        let events = self.events.all.lock();
        events.iter().filter(|e| e.name() == name).cloned().collect()
    }

    pub fn outcomes(&self) -> Vec<Outcome> {
        self.events.outcomes.lock().clone()
    }

    pub fn store_calls(&self) -> u32 {
        *self.events.store_calls.lock()
    }

    pub fn policy(&self, name: &str, rate: &str, outage: Outage) -> Policy {
        policy(name, rate, outage, self.store)
    }

    pub fn quota(&self, name: &str, rate: &str, outage: Outage) -> Quota {
        self.limiter.quota(self.policy(name, rate, outage)).unwrap()
    }

    /// 10 in 15 minutes, then 30m, 1h.
    pub fn guard(&self, name: &str, outage: Outage) -> Guard {
        let policy = self.policy(name, "10/15m", outage);
        self.limiter.guard(policy, "30m,1h".parse().unwrap()).unwrap()
    }

    pub async fn wait_for(&self, name: &str) {
        let seen = async || !self.events(name).is_empty();
        chaos::until(name, seen).await.unwrap();
    }

    /// Waits until decisions come from the store, and returns how long that took.
    pub async fn connected(&self) -> Duration {
        let in_use = async || {
            self.limiter.health() == Health::Up
                && is_exact(self.calls.peek(&Key::new("-")).await.source())
        };
        chaos::until("the store is in use", in_use).await.unwrap()
    }
}

fn policy(name: &str, rate: &str, outage: Outage, store: Option<Store>) -> Policy {
    store.into_iter().fold(Policy::new(name, rate.parse().unwrap(), outage), Policy::with_store)
}

/// An instance whose own link to its store can be broken.
pub struct Linked {
    instance: Instance,
    pub link: Proxy,
}

impl Linked {
    pub async fn to(store: &TestStore) -> Self {
        Self::made_by(store, Instance::on).await
    }

    pub async fn made_by(store: &TestStore, make: fn(&str) -> Instance) -> Self {
        let link = Proxy::start(store.address()).await.unwrap();
        let instance = make(&store.url_at(link.address()));
        instance.connected().await;
        Self { instance, link }
    }

    /// Cuts the link, and waits until the breaker has opened.
    pub async fn cut(&self) {
        self.link.set(Link::Cut);
        chaos::until("it is down", async || self.limiter.health() == Health::Down).await.unwrap();
    }

    pub async fn heal(&self) {
        self.link.set(Link::Open);
        self.is_up_to_date().await;
    }

    /// Waits until it uses the store, and has nothing left to write back.
    pub async fn is_up_to_date(&self) {
        self.connected().await;
        let is_flushed = async || self.limiter.flush(chaos::PATIENCE).await.is_ok();
        chaos::until("all is written back", is_flushed).await.unwrap();
    }
}

impl Deref for Linked {
    type Target = Instance;

    fn deref(&self) -> &Instance {
        &self.instance
    }
}

pub fn ana() -> Key {
    Key::new("ana")
}

pub fn is_exact(source: Source) -> bool {
    matches!(source, Source::Redis | Source::Database | Source::Cache)
}

/// How many of `tries` calls are allowed. None may fall back.
pub async fn admitted(quota: &Quota, key: &Key, tries: u32) -> u32 {
    let mut admitted = 0;
    for _ in 0..tries {
        let decision = quota.consume(key).await;
        assert!(is_exact(decision.source()), "{decision:?}");
        admitted += u32::from(decision.is_allowed());
    }
    admitted
}

/// Guesses until locked, and returns how many guesses that was.
pub async fn guesses(guard: &Guard, key: &Key) -> u32 {
    for guesses in 0..100 {
        match guard.attempt(key).await {
            Ok(attempt) => drop(attempt.fail().await),
            Err(Denial::Locked(_)) => return guesses,
            Err(other) => panic!("{other:?} after {guesses} guesses"),
        }
    }
    panic!("never locked");
}

/// How many of `tries` calls are allowed, wherever they are decided.
pub async fn passed(quota: &Quota, key: &Key, tries: u32) -> u32 {
    let mut passed = 0;
    for _ in 0..tries {
        passed += u32::from(quota.consume(key).await.is_allowed());
    }
    passed
}

/// What the store itself has left for the key.
pub async fn left(quota: &Quota, key: &Key) -> u32 {
    quota.show(key).await.unwrap().remaining().unwrap()
}

pub async fn behind_proxy() -> (chaos::Redis, chaos::Proxy, String) {
    let redis = chaos::Redis::start().await.unwrap();
    let proxy = chaos::Proxy::start(redis.address()).await.unwrap();
    let url = format!("redis://{}", proxy.address());
    (redis, proxy, url)
}

pub fn time(utc: &str) -> SystemTime {
    humantime::parse_rfc3339(utc).unwrap()
}

/// A Redis whose clock runs on from `utc`, and can be set again.
pub async fn redis_at(utc: &str) -> chaos::Redis {
    let redis = chaos::Setup::default().fake_clock().start().await.unwrap();
    redis.set_clock(time(utc)).unwrap();
    redis
}
