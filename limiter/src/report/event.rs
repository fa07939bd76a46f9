use std::{
    net::IpAddr,
    time::{Duration, SystemTime},
};

use humantime::format_rfc3339_millis as rfc3339;
use tracing::Level;

use crate::{Outage, Policy, Store, StoreError, rules::millis};

/// Something that an operator should know.
///
/// Each is logged through `tracing` with the target `limiter::event`, its [name](Self::name) in
/// the field `event`, and the process in `instance`.
#[derive(Clone, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The breaker of a shard opened. A Redis Cluster has several shards, and any other store is one
    /// shard. For each shard, this alternates strictly with [`StoreUp`](Self::StoreUp).
    #[non_exhaustive]
    StoreDown {
        /// What the probe ran into.
        cause: StoreError,
        /// Every policy of that store; each is now in its outage mode for the keys of that shard.
        policies: Vec<Policy>,
        /// The host and port of the shard's primary, or of the URL if no primary has been known. For
        /// the database it is `database`.
        shard: String,
        /// Redis or the database.
        store: Store,
    },
    /// The breaker of a shard closed, and it has been given what it missed or lost of its keys.
    #[non_exhaustive]
    StoreUp {
        /// The time since `StoreDown`.
        down_for: Duration,
        /// How many keys had something to write back.
        written_back: usize,
        /// What was decided on the shard's keys without it in that time.
        fallbacks: Vec<Fallbacks>,
        /// The same as in its `StoreDown`, even if a replica has taken over since.
        shard: String,
        /// Redis or the database.
        store: Store,
    },
    /// Decisions were made without the store, whether or not the breaker opened. At most one
    /// every 30 seconds for each store.
    #[non_exhaustive]
    StoreDegraded {
        /// The latest failure.
        cause: StoreError,
        /// What was decided that way since the last such event.
        fallbacks: Vec<Fallbacks>,
        /// The store of those policies.
        store: Store,
    },
    /// Redis may drop counters and locks when it is short of memory. Checked once.
    #[non_exhaustive]
    StoreEvicts {
        /// Its `maxmemory-policy`.
        policy: String,
    },
    /// One subject's refusals, gathered for up to five seconds.
    #[non_exhaustive]
    Violation {
        /// The policy that refused.
        policy: String,
        /// The key, or `(others)` for all beyond the first 200 in those seconds.
        subject: String,
        /// How many refusals.
        count: u64,
        /// When the first was.
        first: SystemTime,
        /// When the last was.
        last: SystemTime,
    },
    /// Support cleared a key.
    #[non_exhaustive]
    Unlocked {
        /// The policy that it was cleared in.
        policy: String,
        /// The key.
        subject: String,
    },
    /// A forwarded address came from a private address that is not a trusted proxy, so all its
    /// visitors share one counter. At most one a minute.
    #[non_exhaustive]
    ProxyUntrusted {
        /// The likely proxy.
        peer: IpAddr,
        /// What the application calls its list of trusted proxies.
        setting: &'static str,
    },
    /// A lock started, or support blocked a key. Only the process that caused it tells.
    #[non_exhaustive]
    Locked {
        /// The policy that it is locked in.
        policy: String,
        /// The key.
        subject: String,
        /// Its step on the ladder, from 1; or 0 for a block.
        step: u32,
        /// When it ends.
        ends: SystemTime,
    },
    /// As [`Violation`](Self::Violation), for a [log-only](Policy::log_only) policy. Nobody was
    /// refused.
    #[non_exhaustive]
    WouldRefuse {
        /// The policy that would have refused.
        policy: String,
        /// The key, or `(others)`.
        subject: String,
        /// How many times.
        count: u64,
        /// When the first was.
        first: SystemTime,
        /// When the last was.
        last: SystemTime,
    },
    /// A trusted proxy did not say whose request it was passing on, so all its visitors share one
    /// counter. At most one a minute.
    #[non_exhaustive]
    ProxyHeaderMissing {
        /// The proxy.
        peer: IpAddr,
        /// The header that was expected.
        header: String,
        /// What the application calls its setting for that header.
        setting: &'static str,
    },
    /// Redis refuses `SCAN`. So any counts that it holds in an earlier release's format, or for a policy
    /// that now counts in the database, were not moved, and do not apply. Told once.
    #[non_exhaustive]
    MigrationFailed {
        /// What Redis answered.
        cause: StoreError,
    },
    /// The database's table of locks cannot be read or written. Until it can, a new lock holds only in its
    /// process and its policy's store. Told once, and again only after the table has worked in between.
    #[non_exhaustive]
    LockLogFailed {
        /// What went wrong.
        cause: StoreError,
    },
    /// [`Quota::reset`](crate::Quota::reset) gave a key its points back.
    #[non_exhaustive]
    Reset {
        /// The policy that it was reset in.
        policy: String,
        /// The key.
        subject: String,
    },
}

/// How many decisions one policy made in its outage mode.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fallbacks {
    /// Its outage mode says whether they went unmetered, were limited locally or were refused.
    pub policy: Policy,
    /// How many.
    pub requests: u64,
}

impl Event {
    /// The name in the log, such as `store_down`.
    pub fn name(&self) -> &'static str {
        self.into()
    }

    pub(super) fn log(&self, instance: &str) {
        macro_rules! log {
            ($level:ident, $($fields:tt)*) => {
                tracing::event!(
                    target: "limiter::event", Level::$level,
                    event = self.name(), instance, $($fields)*
                )
            };
        }
        match self {
            Self::StoreDown { cause, policies, shard, store } => log!(
                ERROR,
                store = store.to_string(),
                shard,
                cause = cause.to_string(),
                policies = list(policies.iter().map(|p| (p, p.outage()))),
                "a store is down; the keys of this shard are in their outage mode"
            ),
            Self::StoreUp { down_for, written_back, fallbacks, shard, store } => log!(
                INFO,
                store = store.to_string(),
                shard,
                duration_ms = millis(*down_for),
                written_back,
                unmetered = counts(fallbacks, &[Outage::Allow]),
                local = counts(fallbacks, &[Outage::LimitLocally, Outage::Share]),
                refused = counts(fallbacks, &[Outage::Refuse]),
                "a store is back; the limits of this shard are exact again"
            ),
            Self::StoreDegraded { cause, fallbacks, store } => log!(
                WARN,
                store = store.to_string(),
                cause = cause.to_string(),
                unmetered = counts(fallbacks, &[Outage::Allow]),
                local = counts(fallbacks, &[Outage::LimitLocally, Outage::Share]),
                refused = counts(fallbacks, &[Outage::Refuse]),
                "requests were decided without the store"
            ),
            Self::StoreEvicts { policy } => log!(
                WARN,
                maxmemory_policy = policy,
                "Redis may evict counters and locks; set maxmemory-policy to noeviction"
            ),
            Self::MigrationFailed { cause } => log!(
                WARN,
                cause = cause.to_string(),
                "old counts in Redis cannot be found; allow SCAN, and restart"
            ),
            Self::LockLogFailed { cause } => log!(
                WARN,
                cause = cause.to_string(),
                "locks cannot be recorded in the database, or read from it"
            ),
            Self::Violation { policy, subject, count, first, last } => log!(
                WARN, policy, subject, count, first = %rfc3339(*first), last = %rfc3339(*last),
                "requests were refused"
            ),
            Self::WouldRefuse { policy, subject, count, first, last } => log!(
                INFO, policy, subject, count, first = %rfc3339(*first), last = %rfc3339(*last),
                "requests were let through that this log-only policy would refuse"
            ),
            Self::Locked { policy, subject, step, ends } => {
                log!(WARN, policy, subject, step, end = %rfc3339(*ends), "a key was locked");
            }
            Self::Unlocked { policy, subject } => log!(INFO, policy, subject, "a key was unlocked"),
            Self::Reset { policy, subject } => log!(INFO, policy, subject, "a count was reset"),
            Self::ProxyHeaderMissing { peer, header, setting } => log!(
                WARN, %peer, header, setting,
                "a trusted proxy sent no address in {header}; set {setting} to the header that it does send"
            ),
            Self::ProxyUntrusted { peer, setting } => log!(
                WARN, %peer, setting,
                "a forwarded address was ignored; if this peer is your proxy, add it to {setting}"
            ),
        }
    }
}

fn counts(fallbacks: &[Fallbacks], modes: &[Outage]) -> String {
    let in_mode = fallbacks.iter().filter(|f| modes.contains(&f.policy.outage()));
    list(in_mode.map(|f| (&f.policy, f.requests)))
}

/// As in `api=12 email=3`.
fn list<'a>(values: impl Iterator<Item = (&'a Policy, impl std::fmt::Display)>) -> String {
    let pairs = values.map(|(policy, value)| format!("{}={value}", policy.name()));
    pairs.collect::<Vec<_>>().join(" ")
}
