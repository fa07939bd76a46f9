//! Detects a misconfigured connection pooler, such as PgBouncer, when the database is opened, so
//! that requests do not fail later.

use std::time::Duration;

use anyhow::ensure;
use sqlx::{AnyConnection, Connection, Executor};
use tokio::time::timeout;

/// The test is skipped if it takes longer than this. It needs two server connections at once, so it
/// would hang on a pooler that has only one.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) const MODES: &str = "In transaction mode, use PgBouncer 1.21 or later with \
                     max_prepared_statements = 200; or use pool_mode = session";

const NO_SUCH_STATEMENT: &str = "26000";
const STATEMENT_EXISTS: &str = "42P05";

/// Fails if a pooler loses prepared statements. One client prepares a statement, and runs it again
/// while a second client holds a transaction open. A pooler in transaction mode then has to move
/// the first client to another server connection, where the statement was not prepared.
pub(super) async fn ensure_prepared_statements_work(url: &str) -> anyhow::Result<()> {
    let test = async {
        let (mut first, mut second) =
            (AnyConnection::connect(url).await?, AnyConnection::connect(url).await?);
        let statement = || sqlx::query("SELECT $1").bind(1_i64);
        first.execute(statement()).await?;
        let mut held = second.begin().await?;
        held.execute(statement()).await?;
        first.execute(statement()).await?;
        held.rollback().await?;
        tokio::try_join!(first.close(), second.close())
    };
    let error = timeout(PATIENCE, test).await.ok().and_then(Result::err);
    let code = error.as_ref().and_then(|error| error.as_database_error()?.code());
    ensure!(
        !matches!(code.as_deref(), Some(NO_SUCH_STATEMENT | STATEMENT_EXISTS)),
        "DATABASE_URL leads to a pooler that loses prepared statements. {MODES}"
    );
    Ok(())
}
