//! Reads and changes the limits of the running servers (the fleet) for `catraca limits`. It does
//! not contact the servers. It uses the Redis and the database that they share, or only one of the
//! two if the other is unavailable.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::TryFutureExt;
use limiter::{Key, Limiter, LockPeriod};

use super::{
    Settings,
    report::{Found, RunningLock},
};
use crate::{
    accounts::EmailAddress,
    config::DatabaseSettings,
    db::{self, Db},
    locks::rows::{self, Entry, PAGE},
    policies::Limits,
    support::{Change, Counter},
};

/// Used in place of `REDIS_TIMEOUT`. It is long because no HTTP request waits for this command, and
/// because the first call also has to connect.
const REDIS_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Fleet {
    /// A limiter that uses Redis, or the reason why Redis cannot be used.
    redis: Result<(Limiter, Limits), String>,
    /// A limiter without Redis, into which locks are imported from the database. It has no counts.
    /// Commands fall back to it when Redis cannot be used.
    memory: (Limiter, Limits),
    db: Option<Db>,
    /// Why the database's `locks` table cannot be used, if it cannot.
    no_table: Option<String>,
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
        let (db, no_table) = match open(&settings.database).await {
            Ok(db) => {
                let error = rows::of_key(&db, &Key::new("")).await.err();
                (Some(db), error.map(why_the_table_failed))
            }
            Err(error) => (None, Some(format!("{error:#}"))),
        };
        Ok(Self { redis, memory: settings.limits.start(builder())?, db, no_table })
    }

    pub fn db(&self) -> anyhow::Result<&Db> {
        self.db.as_ref().ok_or_else(|| self.why_no_table())
    }

    /// Applies `change`, if there is one, and returns the counter's state. The change is made in
    /// Redis and recorded in the database, as far as each is available. Returns `None` if the
    /// counter's policy is turned off.
    pub async fn apply(
        &mut self,
        counter: &Counter,
        change: Option<Change>,
    ) -> anyhow::Result<Option<Found>> {
        // An unlock cancels the locks that began before it. Import the recorded locks first, so
        // that it also cancels one that was dated by a clock that runs ahead.
        self.import(&counter.key).await?;
        let standing = loop {
            let (_, limits) = self.best();
            // Read the counter first, to find out whether Redis works. A block emits its event even
            // if it fails to reach Redis, and the retry in memory would then emit a second event.
            let look = counter.apply(limits, None);
            match look.and_then(|_| counter.apply(limits, change)).await {
                Ok(standing) => break standing,
                Err(error) if self.redis.is_ok() => self.redis = Err(error.to_string()),
                Err(error) => return Err(error.into()),
            }
        };
        if let (Err(why), Some(no_table)) = (&self.redis, &self.no_table) {
            bail!("the command did not get through: {why}; and {no_table}");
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

    /// The running locks on IP addresses that were started by a wrong password for this account.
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
            // That lock may have been lifted since, and the address locked again by guesses at
            // another account. So list only the same lock, or a block (step 0) on that address.
            if let Some(lock) =
                self.running(policy, &key).filter(|lock| *lock == started || lock.step == 0)
            {
                locks.insert(key.to_string(), RunningLock::new(policy, &key, lock));
            }
        }
        Ok(locks.into_values().collect())
    }

    /// A sentence for each of Redis and the database that could not be used, which says what the
    /// command's output lacks as a result.
    pub fn unseen(&self) -> Vec<String> {
        let redis = self
            .redis
            .as_ref()
            .err()
            .map(|why| format!("{why}, so only recorded locks were seen, and no counts"));
        let table = self.no_table.as_ref().map(|why| {
            format!(
                "{why}, so only Redis was used: nothing recorded was seen, and nothing was recorded"
            )
        });
        redis.into_iter().chain(table).collect()
    }

    /// Fails if a change could not be recorded in the database. Instances that are cut off from Redis
    /// never learn of such a change, and a restart can undo it.
    pub fn ensure_recorded(&self) -> anyhow::Result<()> {
        ensure!(
            self.no_table.is_none(),
            "the change is only in Redis: run this again when DATABASE_URL leads to the servers' database"
        );
        Ok(())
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

    /// The limiter that uses Redis if Redis is available, and otherwise the one in memory.
    fn best(&self) -> &(Limiter, Limits) {
        self.redis.as_ref().unwrap_or(&self.memory)
    }

    /// The database, if its `locks` table can be used.
    fn table(&self) -> anyhow::Result<&Db> {
        self.db.as_ref().filter(|_| self.no_table.is_none()).ok_or_else(|| self.why_no_table())
    }

    fn why_no_table(&self) -> anyhow::Error {
        anyhow!("{}", self.no_table.as_deref().unwrap_or_default())
    }
}

async fn open(settings: &DatabaseSettings) -> anyhow::Result<Db> {
    let database = settings.location()?;
    let db = database.open().await?;
    database.describe_file().inspect(|file| eprintln!("note: {file}"));
    Ok(db)
}

fn why_the_table_failed(error: sqlx::Error) -> String {
    let what =
        if db::is_missing_table(&error) { "has no table of locks yet" } else { "cannot be read" };
    format!("DATABASE_URL {what}: {error}")
}
