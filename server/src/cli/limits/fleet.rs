//! Reads and changes the limits of the running servers (the fleet) for `catraca limits`. It does
//! not contact the servers. It starts a limiter on the Redis and the database that they share, and keeps
//! note of what it could not reach.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow, bail, ensure};
use limiter::{Limiter, LockRecord, Store};

use super::{
    Settings,
    overrides::{self, INSTANCE, Whom},
    report::{Found, RunningLock},
};
use crate::{
    accounts::EmailAddress,
    db::{self, Db, Location, Route},
    limit::KeyCounter,
    overrides::{Override, Range},
    policies::{BY_ACCOUNT, Limits},
    support::Change,
};

/// Used in place of `REDIS_TIMEOUT` and `DATABASE_TIMEOUT`. It is long because no HTTP request waits for
/// this command, and because the first call also has to connect.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Fleet {
    limiter: Limiter,
    pub limits: Limits,
    db: Result<Db, String>,
    /// Why locks could not be read from the database or recorded there, if they could not.
    database_error: Option<String>,
    /// Why a policy's count could not be seen, by the name of its store.
    store_errors: BTreeMap<String, String>,
    _route: Route,
}

impl Fleet {
    pub async fn reach(settings: &Settings) -> anyhow::Result<Self> {
        let database = settings.database.location()?;
        let db = database.open().await.map_err(|error| format!("{error:#}"));
        if let Ok(db) = &db {
            // Otherwise the limiter would make its tables in a database that no server reads.
            ensure_is_migrated(&database, db).await?;
        }
        if settings.redis.url().is_none() {
            eprintln!("note: REDIS_URL is not set, so no count is read from Redis");
        }

        let route = database.route()?;
        let builder = settings.redis.apply(Limiter::builder().instance(INSTANCE)).timeout(TIMEOUT);
        let builder = settings.database.apply(&route, builder).database_timeout(TIMEOUT);
        let (limiter, limits) = settings.limits.start(builder)?;
        let not_loaded = limiter.ready().await.err();
        let not_loaded = not_loaded.map(|error| format!("DATABASE_URL cannot be read: {error}"));
        let database_error = db.as_ref().err().cloned().or(not_loaded);
        Ok(Self {
            limiter,
            limits,
            db,
            database_error,
            store_errors: BTreeMap::new(),
            _route: route,
        })
    }

    pub fn db(&self) -> anyhow::Result<&Db> {
        self.db.as_ref().map_err(|why| anyhow!("{why}"))
    }

    /// Applies `change`, if there is one, and returns the counter's state.
    pub async fn apply(
        &mut self,
        counter: &KeyCounter,
        change: Option<Change>,
    ) -> anyhow::Result<Found> {
        if let Some(change) = change
            && let Err(error) = counter.change(change).await
        {
            self.database_error
                .get_or_insert(format!("the change was not recorded in DATABASE_URL: {error}"));
        }
        let state = counter.state().await;

        let store = state.policy.store().unwrap_or(Store::Memory);
        let store_error = match (&state.remaining, store) {
            (_, Store::Memory) => Some("each server counts in its own memory".into()),
            (Err(error), Store::Redis) => Some(format!("REDIS_URL: {error}")),
            (Err(error), _) => Some(format!("DATABASE_URL: {error}")),
            (Ok(_), _) => None,
        };
        if let (Some(store_error), Some(database_error)) = (&store_error, &self.database_error) {
            bail!("the command did not get through: {store_error}; and {database_error}");
        }
        let remaining = state.remaining.clone().ok().flatten().filter(|_| store_error.is_none());
        self.store_errors.extend(store_error.map(|why| (store.to_string(), why)));

        let record = self.limiter.export(state.policy.name(), &counter.key);
        let lock = record.and_then(|record| record.running(SystemTime::now()));
        Ok(Found { subject: counter.key.to_string(), state, lock, remaining })
    }

    /// The overrides that apply to this address. If they cannot be read, the command goes on with Redis alone.
    pub async fn overrides_of(&mut self, address: Range) -> Vec<Override> {
        let Ok(db) = &self.db else { return Vec::new() };
        overrides::applying_to(db, &Whom::Range(address)).await.unwrap_or_else(|error| {
            self.database_error.get_or_insert(format!("{error:#}"));
            Vec::new()
        })
    }

    pub async fn running_locks(&self) -> anyhow::Result<Vec<RunningLock>> {
        self.db()?;
        Ok(oldest_first(self.limiter.locks().await.context("DATABASE_URL")?))
    }

    /// The running locks on IP addresses that were started by a wrong password for this account.
    pub async fn address_locks(&self, email: &EmailAddress) -> anyhow::Result<Vec<RunningLock>> {
        if self.database_error.is_some() {
            return Ok(Vec::new());
        }
        let locks = self.limiter.locks_against(&(BY_ACCOUNT.key)(email)).await;
        let mut locks = locks.context("DATABASE_URL")?;
        locks.retain(|record| record.policy() == self.limits.auth.policy().name());
        Ok(oldest_first(locks))
    }

    /// A sentence for each store that could not be used, which says what the command's output lacks as a
    /// result.
    pub fn unseen(&self) -> Vec<String> {
        let counts = (self.store_errors.values())
            .map(|why| format!("{why}, so only recorded locks were seen, and no counts"));
        let locks = self.database_error.iter().map(|why| {
            format!(
                "{why}, so only Redis was used: nothing recorded was seen, and nothing was recorded"
            )
        });
        counts.chain(locks).collect()
    }

    pub fn has_missed_the_database(&self) -> bool {
        self.database_error.is_some()
    }
}

/// Fails if no server of this release has migrated the database. For SQLite it first prints the file's path,
/// since the usual cause is a wrong file.
pub(super) async fn ensure_is_migrated(database: &Location, db: &Db) -> anyhow::Result<()> {
    database.describe_file().inspect(|file| eprintln!("note: {file}"));
    for (table, contents) in db::FOLLOWED_TABLES {
        let read = db::ensure_is_readable(db, table).await;
        ensure!(
            !read.is_err_and(|error| db::is_missing_table(&error)),
            "DATABASE_URL has no table of {contents} yet: give it the servers' database, once this release runs there"
        );
    }
    Ok(())
}

fn oldest_first(records: Vec<LockRecord>) -> Vec<RunningLock> {
    let running = records.iter().filter_map(|record| {
        Some(RunningLock::new(record.policy(), &record.key(), record.running(SystemTime::now())?))
    });
    let mut running: Vec<_> = running.collect();
    running.sort_by_key(|lock| lock.period.since);
    running
}
