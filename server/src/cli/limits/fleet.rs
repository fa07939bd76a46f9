//! Reaches the running instances through whichever of Redis and the database is there.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow, bail};
use futures_util::TryFutureExt;
use limiter::{Key, Limiter, LockPeriod};

use super::{
    Settings,
    report::{Found, RunningLock},
};
use crate::{
    accounts::EmailAddress,
    db::{self, Db},
    locks::rows::{self, Entry, PAGE},
    policies::Limits,
    support::{Change, Counter},
};

/// No request is waiting, and the first call includes the connecting.
const REDIS_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Fleet {
    /// Or why it is out of reach.
    redis: Result<(Limiter, Limits), String>,
    /// Knows only what the database has recorded. It stands in when Redis is out of reach.
    memory: (Limiter, Limits),
    db: Option<Db>,
    /// Why the `locks` table cannot be used.
    no_table: Option<NoTable>,
}

struct NoTable {
    why: String,
    /// There is a database, but it does not answer. Otherwise these settings lead to none that
    /// records locks, as when support has only `REDIS_URL`.
    is_outage: bool,
}

impl From<sqlx::Error> for NoTable {
    fn from(error: sqlx::Error) -> Self {
        let is_outage = !db::is_missing_table(&error);
        let what = if is_outage { "cannot be read" } else { "has no table of locks yet" };
        Self { why: format!("DATABASE_URL {what}: {error}"), is_outage }
    }
}

impl Fleet {
    pub async fn reach(settings: &Settings) -> anyhow::Result<Self> {
        let builder = || Limiter::builder().instance("support");
        let redis = match settings.redis.url() {
            Some(_) => {
                Ok(settings.limits.start(settings.redis.apply(builder()).timeout(REDIS_TIMEOUT))?)
            }
            None => Err("REDIS_URL is not set".into()),
        };
        let url = &settings.database.database_url;
        let (db, no_table) = match db::open(url).await {
            Ok(db) => {
                let error = rows::of_key(&db, &Key::new("")).await.err();
                (Some(db), error.map(NoTable::from))
            }
            Err(error) => (
                None,
                Some(NoTable { why: format!("{error:#}"), is_outage: url.starts_with("postgres") }),
            ),
        };
        Ok(Self { redis, memory: settings.limits.start(builder())?, db, no_table })
    }

    pub fn db(&self) -> anyhow::Result<&Db> {
        self.db.as_ref().ok_or_else(|| self.why_no_table())
    }

    /// Makes the change in Redis if it can, and records it. `None` if the counter's policy is off.
    pub async fn apply(
        &mut self,
        counter: &Counter,
        change: Option<Change>,
    ) -> anyhow::Result<Option<Found>> {
        // An unlock must know every lock that it is to void, whichever clock dated that.
        self.import(&counter.key).await?;
        let standing = loop {
            let (_, limits) = self.best();
            // Look first: a block that misses Redis is announced all the same, and the next turn of
            // this loop would announce it again.
            let look = counter.apply(limits, None);
            match look.and_then(|_| counter.apply(limits, change)).await {
                Ok(standing) => break standing,
                Err(error) if self.redis.is_ok() => self.redis = Err(error.to_string()),
                Err(error) => return Err(error.into()),
            }
        };
        if let (Err(why), Some(no_table)) = (&self.redis, &self.no_table) {
            bail!("the command did not get through: {why}; and {}", no_table.why);
        }
        let Some(standing) = standing else { return Ok(None) };

        let record = self.best().0.export(standing.policy.name(), &counter.key);
        let lock = record.as_ref().and_then(|record| record.running(SystemTime::now()));
        if let (Some(record), Some(_), Ok(db)) = (record, change, self.table()) {
            rows::insert(db, &Entry::new(record, None))
                .await
                .context("the change was not recorded: run this again")?;
        }
        let subject = counter.key.to_string();
        Ok(Some(Found { subject, standing, lock, has_count: self.redis.is_ok() }))
    }

    pub async fn running_locks(&mut self) -> anyhow::Result<Vec<RunningLock>> {
        let (mut keys, mut next) = (BTreeMap::new(), 0);
        loop {
            let page = rows::from_number(self.table()?, next).await.context("DATABASE_URL")?;
            rows::import(&self.memory.0, &page);
            for record in page.iter().filter_map(rows::Row::record) {
                keys.insert(
                    (record.policy().to_owned(), record.key().id().to_owned()),
                    record.key(),
                );
            }
            match page.get(PAGE - 1) {
                Some(last) => next = last.number + 1,
                None => break,
            }
        }
        let running = keys.into_iter().filter_map(|((policy, _), key)| {
            Some(RunningLock::new(&policy, &key, self.running(&policy, &key)?))
        });
        let mut running: Vec<_> = running.collect();
        running.sort_by_key(|lock| lock.period.since);
        Ok(running)
    }

    /// The running locks on addresses that a try on this account started.
    pub async fn address_locks(
        &mut self,
        email: &EmailAddress,
    ) -> anyhow::Result<Vec<RunningLock>> {
        let (Ok(db), policy) = (self.table(), self.memory.1.auth.policy().name()) else {
            return Ok(Vec::new());
        };
        let started =
            rows::started_by(db, &email.account_key(), policy).await.context("DATABASE_URL")?;
        let mut locks = BTreeMap::new();
        for record in started.iter().filter_map(rows::Row::record) {
            let (key, Some(started)) = (record.key(), record.running(SystemTime::now())) else {
                continue;
            };
            self.import(&key).await?;
            // It may have been lifted since, and the address locked again by another's tries.
            if let Some(lock) =
                self.running(policy, &key).filter(|lock| *lock == started || lock.step == 0)
            {
                locks.insert(key.to_string(), RunningLock::new(policy, &key, lock));
            }
        }
        Ok(locks.into_values().collect())
    }

    /// What the command could not see, as sentences.
    pub fn unseen(&self) -> Vec<String> {
        let redis = self
            .redis
            .as_ref()
            .err()
            .map(|why| format!("{why}, so only recorded locks were seen, and no counts"));
        let table = self.no_table.as_ref().map(|NoTable { why, .. }| {
            format!(
                "{why}, so only Redis was used: nothing recorded was seen, and nothing was recorded"
            )
        });
        redis.into_iter().chain(table).collect()
    }

    pub fn ensure_recorded(&self) -> anyhow::Result<()> {
        match &self.no_table {
            Some(NoTable { is_outage: true, .. }) => {
                bail!("the change is only in Redis: run this again when the database is back")
            }
            _ => Ok(()),
        }
    }

    async fn import(&self, key: &Key) -> anyhow::Result<()> {
        let Ok(db) = self.table() else { return Ok(()) };
        let recorded = rows::of_key(db, key).await.context("DATABASE_URL")?;
        for (limiter, _) in self.redis.iter().chain([&self.memory]) {
            rows::import(limiter, &recorded);
        }
        Ok(())
    }

    fn running(&self, policy: &str, key: &Key) -> Option<LockPeriod> {
        self.memory.0.export(policy, key)?.running(SystemTime::now())
    }

    fn best(&self) -> &(Limiter, Limits) {
        self.redis.as_ref().unwrap_or(&self.memory)
    }

    fn table(&self) -> anyhow::Result<&Db> {
        self.db.as_ref().filter(|_| self.no_table.is_none()).ok_or_else(|| self.why_no_table())
    }

    fn why_no_table(&self) -> anyhow::Error {
        anyhow!("{}", self.no_table.as_ref().map_or("", |no_table| &no_table.why))
    }
}
