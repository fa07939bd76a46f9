//! The connection pool, and the column types that SQLite and PostgreSQL share.
//!
//! Every transaction here begins with a write, so SQLite never has to upgrade a read lock.

mod id;
mod time;

use std::time::Duration;

use anyhow::{Context, bail};
use sqlx::{Any, AnyConnection, AnyPool, Executor, any::AnyPoolOptions};

pub use self::{
    id::{Id, page},
    time::Time,
};

pub type Db = AnyPool;
pub type Connection = AnyConnection;
pub type Transaction = sqlx::Transaction<'static, Any>;

/// How long a request waits for a connection before it is answered 503.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);

/// Creates the database if it is a missing SQLite file, and brings its schema up to date.
pub async fn prepare(url: &str) -> anyhow::Result<Db> {
    let db = if url.starts_with("sqlite:") && !url.contains("mode=") {
        open(&format!("{url}{}mode=rwc", if url.contains('?') { '&' } else { '?' })).await?
    } else {
        open(url).await?
    };
    sqlx::migrate!("../migrations").run(&db).await.context("cannot migrate DATABASE_URL")?;
    Ok(db)
}

pub async fn open(url: &str) -> anyhow::Result<Db> {
    sqlx::any::install_default_drivers();
    let options = AnyPoolOptions::new().acquire_timeout(ACQUIRE_TIMEOUT);
    let options = match url.split_once(':') {
        Some(("postgres" | "postgresql", _)) => options,
        Some(("sqlite", path)) if !path.contains(":memory:") => {
            options.test_before_acquire(false).after_connect(|connection, _| {
                Box::pin(async { connection.execute("PRAGMA journal_mode = WAL").await.map(drop) })
            })
        }
        _ => bail!("DATABASE_URL must be sqlite://FILE or postgres://…"),
    };
    options.connect(url).await.context("cannot open DATABASE_URL")
}
