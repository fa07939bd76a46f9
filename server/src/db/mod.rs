//! The connection pool, the schema, and the column types that SQLite and PostgreSQL share.
//!
//! The first statement of a transaction must be a write. SQLite may refuse to turn a transaction
//! that has only read into one that writes.

mod backend;
mod deadline;
mod executor;
mod id;
mod pool;
mod pooler;
mod probe;
mod schema;
mod time;

use std::path::Path;

use anyhow::{Context, ensure};

pub use self::{
    backend::is_missing_table,
    deadline::{LONGEST_WAIT, within},
    id::{Id, page},
    pool::{Connection, Db, Transaction},
    probe::Probe,
    schema::pending_migrations,
    time::Time,
};
use crate::urls;

/// Creates the database if it is a missing SQLite file, and brings its schema up to date.
pub async fn prepare(url: &str) -> anyhow::Result<Db> {
    let db = if url.starts_with("sqlite:") && !url.contains("mode=") {
        open(&format!("{url}{}mode=rwc", if url.contains('?') { '&' } else { '?' })).await?
    } else {
        open(url).await?
    };
    schema::migrate(&db).await.context("cannot migrate DATABASE_URL")?;
    Ok(db)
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

pub async fn open(url: &str) -> anyhow::Result<Db> {
    let is_postgres = url.starts_with("postgres:") || url.starts_with("postgresql:");
    let is_file = url.starts_with("sqlite:") && !url.contains(":memory:");
    ensure!(is_postgres || is_file, "DATABASE_URL must be sqlite://FILE or postgres://…");

    sqlx::any::install_default_drivers();
    let db = Db::connect(url).await;
    // An extra `@` suggests a password that is not percent-encoded. But a database's name can
    // contain one too, so the URL is checked only after connecting has failed.
    if db.is_err() && is_postgres {
        urls::ensure_it_is_encoded("DATABASE_URL", url)?;
    }
    // sqlx retries a refused connection and then reports only a pool timeout, which would not tell
    // the operator what to check.
    ensure!(
        !matches!(db, Err(sqlx::Error::PoolTimedOut)),
        "cannot open DATABASE_URL: it took no connection in time. Check its address, and that it is running"
    );
    let db = db.map_err(pooler::with_its_fix).context("cannot open DATABASE_URL")?;
    if is_postgres {
        pooler::ensure_prepared_statements_work(url).await?;
    }
    Ok(db)
}
