//! The connection pool, and the column types that SQLite and PostgreSQL share.
//!
//! Every transaction here begins with a write, so SQLite never has to upgrade a read lock.

mod id;
mod pooler;
mod time;

use std::{path::Path, time::Duration};

use anyhow::{Context, bail, ensure};
use sqlx::{Any, AnyConnection, AnyPool, Executor, any::AnyPoolOptions, migrate::Migrate};

pub use self::{
    id::{Id, page},
    time::Time,
};
use crate::url_password;

pub type Db = AnyPool;
pub type Connection = AnyConnection;
pub type Transaction = sqlx::Transaction<'static, Any>;

/// How long a request waits for a connection before it is answered 503.
const PATIENCE: Duration = Duration::from_secs(5);

/// For work that others wait behind, which a database that hangs must not hold up for ever.
pub async fn patiently<T>(query: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    tokio::time::timeout(PATIENCE, query).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))
}

/// Creates the database if it is a missing SQLite file, and brings its schema up to date.
pub async fn prepare(url: &str) -> anyhow::Result<Db> {
    let db = if url.starts_with("sqlite:") && !url.contains("mode=") {
        open(&format!("{url}{}mode=rwc", if url.contains('?') { '&' } else { '?' })).await?
    } else {
        open(url).await?
    };
    migrate(&db).await.context("cannot migrate DATABASE_URL")?;
    Ok(db)
}

async fn migrate(db: &Db) -> anyhow::Result<()> {
    let mut migrator = sqlx::migrate!("../migrations");
    if !is_postgres(db) {
        return Ok(migrator.run(db).await?);
    }
    // sqlx would lock the session, which PgBouncer hands on to others with the lock still held.
    let mut tx = db.begin().await?;
    tx.execute("SELECT pg_advisory_xact_lock(hashtext('catraca migrations'))::text").await?;
    migrator.set_locking(false).run(&mut *tx).await?;
    Ok(tx.commit().await?)
}

/// How many `prepare` would apply. Fails if it would refuse the database. It changes nothing.
pub async fn pending_migrations(db: &Db) -> anyhow::Result<usize> {
    let known = sqlx::migrate!("../migrations");
    let applied = db.acquire().await?.list_applied_migrations("_sqlx_migrations").await;
    // A new database has no such table.
    let applied = applied.unwrap_or_default();
    for applied in &applied {
        let is_known = known
            .iter()
            .any(|ours| ours.version == applied.version && ours.checksum == applied.checksum);
        ensure!(
            is_known,
            "it has a migration {} that this version does not know: upgrade this binary",
            applied.version
        );
    }
    Ok(known.iter().count() - applied.len())
}

/// Whether `url` names a missing SQLite file in a folder that exists.
pub fn is_yet_to_be_created(url: &str) -> bool {
    let Some(rest) = url.strip_prefix("sqlite:").filter(|rest| !rest.contains(":memory:")) else {
        return false;
    };
    let file =
        Path::new(".").join(rest.trim_start_matches("//").split('?').next().unwrap_or_default());
    !file.exists() && file.parent().is_some_and(Path::is_dir)
}

fn is_postgres(db: &Db) -> bool {
    db.connect_options().database_url.scheme().starts_with("postgres")
}

pub async fn open(url: &str) -> anyhow::Result<Db> {
    sqlx::any::install_default_drivers();
    let options = AnyPoolOptions::new().acquire_timeout(PATIENCE);
    let options = match url.split_once(':') {
        Some(("postgres" | "postgresql", _)) => options,
        Some(("sqlite", path)) if !path.contains(":memory:") => {
            options.test_before_acquire(false).after_connect(|connection, _| {
                Box::pin(async { connection.execute("PRAGMA journal_mode = WAL").await.map(drop) })
            })
        }
        _ => bail!("DATABASE_URL must be sqlite://FILE or postgres://…"),
    };
    let db = options.connect(url).await;
    // A database's name can have an `@` too, so a URL that works is not questioned.
    if db.is_err() && url.starts_with("postgres") {
        url_password::ensure_it_is_encoded("DATABASE_URL", url)?;
    }
    let db = db.map_err(pooler::with_its_fix).context("cannot open DATABASE_URL")?;
    if is_postgres(&db) {
        pooler::ensure_prepared_statements_work(url).await?;
    }
    Ok(db)
}
