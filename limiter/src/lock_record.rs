use std::time::SystemTime;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{
    Key,
    rules::{LockSpan, Locks, Millis, Moment, system_time},
};

/// The locks, blocks and last unlock of one key, as a value to store with serde.
///
/// [`Limiter::export`](crate::Limiter::export) hands one out, and
/// [`Limiter::import`](crate::Limiter::import) takes one in. Records of one key may be imported in
/// any order and any number of times: the result is the same, and no record undoes an unlock.
///
/// ```
/// use limiter::{Key, Limiter, LockRecord, Outage, Policy};
///
/// #[tokio::main]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let (here, there) = (Limiter::builder().start()?, Limiter::builder().start()?);
///     let policy = Policy::new("auth", "1/15m".parse()?, Outage::LimitLocally);
///     let logins = here.guard(policy.clone(), "30m".parse()?)?;
///     let their_logins = there.guard(policy, "30m".parse()?)?;
///     let (ip, mut table) = (Key::new("203.0.113.7"), Vec::new());
///
///     if logins.add_failure(&ip).await.lock().is_some_and(|lock| lock.is_new())
///         && let Some(record) = here.export("auth", &ip)
///     {
///         // Keep the row until `record.expires_at()`.
///         table.push(serde_json::to_string(&record)?);
///     }
///     for row in &table {
///         there.import(&serde_json::from_str::<LockRecord>(row)?)?;
///     }
///     assert!(their_logins.peek(&ip).await.lock().is_some());
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockRecord {
    /// So that a later format is refused, and not misread.
    format: Format,
    policy: CompactString,
    id: CompactString,
    subject: CompactString,
    expires: Millis,
    #[serde(flatten)]
    pub(crate) locks: Locks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    L1,
}

/// The lock or block that a [`LockRecord`] holds at some moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LockPeriod {
    /// When it began.
    pub since: SystemTime,
    /// When it ends.
    pub until: SystemTime,
    /// Its step on the ladder, from 1; or 0 for a block.
    pub step: u32,
}

impl LockRecord {
    pub(crate) fn new(policy: &str, key: &Key, locks: Locks, expires: Millis) -> Self {
        let id = key.id().into();
        let subject = key.subject().into();
        Self { format: Format::L1, policy: policy.into(), id, subject, expires, locks }
    }

    /// The name of its policy.
    pub fn policy(&self) -> &str {
        &self.policy
    }

    /// Whom it is about.
    pub fn key(&self) -> Key {
        Key { id: self.id.clone(), label: Some(self.subject.clone()), mark: None }
    }

    /// When it can be deleted. That is a day or more after a lock ends, since the ladder needs it.
    pub fn expires_at(&self) -> SystemTime {
        system_time(self.expires)
    }

    /// Of the locks and blocks that are still running at `now`, the one that ends last.
    pub fn running(&self, now: SystemTime) -> Option<LockPeriod> {
        let lock = self.running_span(now)?;
        let since = system_time(lock.began);
        Some(LockPeriod { since, until: system_time(lock.ends), step: lock.step })
    }

    /// Whether the `earlier` record of this key has a lock that is running `now`, and this one has it too.
    pub(crate) fn still_runs_the_lock_of(&self, earlier: &Self, now: SystemTime) -> bool {
        earlier.running_span(now).is_some_and(|lock| self.locks.spans.contains(&lock))
    }

    fn running_span(&self, now: SystemTime) -> Option<LockSpan> {
        self.locks.running(Moment::from_system_time(now).millis())
    }
}
