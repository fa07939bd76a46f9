//! What is particular to PostgreSQL.

use std::{net::IpAddr, time::Duration};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Executor, PgConnection,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

use super::connection::{Dialect, Row};
use crate::{ConfigError, rules::Moment};

pub(super) const DIALECT: Dialect = Dialect {
    bytes: "BYTEA",
    // With room left in each page, an update can stay in its page, and need not touch the index.
    table_options: "WITH (fillfactor = 70)",
    begin_a_migration: "BEGIN ISOLATION LEVEL READ COMMITTED;
        SELECT pg_advisory_xact_lock(hashtext('limiter migrations'))",
    // With `IN`, old statistics can make PostgreSQL run the `SELECT` for each row. For an array it runs once.
    is_among_the_unlocked: |select| format!("= ANY (ARRAY ({select} FOR UPDATE SKIP LOCKED))"),
    now: "(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000)::BIGINT",
    server_start_time: "pg_postmaster_start_time()::TEXT",
};

/// sqlx ignores any other option, and logs it with its value, which may be a secret.
const OPTIONS: [&str; 13] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
    "statement-cache-capacity",
];

/// Any part of the URL may hold some of a password, so no error repeats any of it.
pub(super) fn options(text: &str) -> Result<PgConnectOptions, ConfigError> {
    let problem = |why: &str| {
        ConfigError::DatabaseUrl(format!("{why}, or its password is not percent-encoded"))
    };
    let url = Url::parse(text).ok().filter(|url| url.fragment().is_none());
    let url = url.ok_or_else(|| problem("it is malformed"))?;
    if url.query_pairs().any(|(name, _)| !OPTIONS.contains(&&*name)) {
        return Err(problem(&format!("it has an option other than {}", OPTIONS.join(", "))));
    }
    let options =
        PgConnectOptions::from_url(&url).map_err(|_| problem("an option has a bad value"))?;

    // By itself, sqlx sends the password in clear text to a server that declines TLS, ignores `sslrootcert`
    // under `require`, and under `verify-ca` accepts any host's certificate from the system's authorities.
    let has = |option| url.query_pairs().any(|(name, _)| name == option);
    let must_verify = has("sslrootcert")
        || matches!(options.get_ssl_mode(), PgSslMode::VerifyCa)
        || !(has("sslmode") || is_local(&options));
    Ok(if must_verify { options.ssl_mode(PgSslMode::VerifyFull) } else { options })
}

fn is_local(options: &PgConnectOptions) -> bool {
    let host = options.get_host().trim_matches(['[', ']']);
    let is_a_unix_socket = options.get_socket().is_some() || host.starts_with('/');
    is_a_unix_socket
        || host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

pub(super) async fn connect(
    options: &PgConnectOptions,
    timeout: Duration,
) -> sqlx::Result<PgConnection> {
    let mut connection = options.clone().disable_statement_logging().connect().await?;
    // A plan that was kept from when the table was small would read the whole table after a flood.
    let settings =
        format!("SET lock_timeout = {}; SET plan_cache_mode = force_custom_plan", setting(timeout));
    connection.execute(AssertSqlSafe(settings)).await?;
    Ok(connection)
}

/// PostgreSQL ends the transaction if it is idle for half the timeout. So if this process is cut off, others
/// that wait for its rows get them before their own timeout.
pub(super) fn begin(timeout: Duration) -> String {
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {}",
        setting(timeout / 2)
    )
}

/// A timeout as PostgreSQL takes it. Zero would mean none.
fn setting(timeout: Duration) -> u128 {
    timeout.as_millis().clamp(1, i32::MAX as u128)
}

pub(super) async fn read_rows(
    connection: &mut PgConnection,
    table: &str,
    keys: &[&[u8]],
    for_update: bool,
) -> sqlx::Result<(Vec<Row>, Moment)> {
    type Column<T> = Option<Vec<T>>;
    let (now, lock) = (DIALECT.now, if for_update { "ORDER BY key FOR UPDATE" } else { "" });
    // Each column comes as one array. So there is one result, with the time, even if no row is found.
    let sql = format!(
        "SELECT {now}, array_agg(key), array_agg(version), array_agg(record), array_agg(expires_at)
         FROM (SELECT * FROM {table} WHERE key = ANY($1) {lock}) AS found"
    );
    let (now, keys, versions, records, expiries): (
        i64,
        Column<_>,
        Column<_>,
        Column<_>,
        Column<_>,
    ) = sqlx::query_as(AssertSqlSafe(sql)).bind(keys).fetch_one(connection).await?;
    let rows = (keys.into_iter().flatten())
        .zip(versions.into_iter().flatten())
        .zip(records.into_iter().flatten())
        .zip(expiries.into_iter().flatten())
        .map(|(((key, version), record), expires_at)| Row { key, version, record, expires_at });
    Ok((rows.collect(), Moment { micros: now as u64 }))
}

/// Inserts the rows in their order. The statement ends with `ending`, which returns keys.
pub(super) async fn insert(
    connection: &mut PgConnection,
    table: &str,
    rows: &[Row],
    ending: &str,
) -> sqlx::Result<Vec<Vec<u8>>> {
    let sql = format!(
        "INSERT INTO {table} (key, version, record, expires_at)
         SELECT * FROM unnest($1, $2, $3, $4) {ending}"
    );
    sqlx::query_scalar(AssertSqlSafe(sql))
        .bind(rows.iter().map(|row| &row.key[..]).collect::<Vec<_>>())
        .bind(rows.iter().map(|row| row.version).collect::<Vec<_>>())
        .bind(rows.iter().map(|row| &row.record[..]).collect::<Vec<_>>())
        .bind(rows.iter().map(|row| row.expires_at).collect::<Vec<_>>())
        .fetch_all(connection)
        .await
}
