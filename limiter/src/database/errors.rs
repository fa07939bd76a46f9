//! Gives sqlx's errors their kinds.

use std::io;

use sqlx::Error;

use crate::{StoreError, StoreErrorKind as Kind, store::Failure};

/// For a statement that writes, the result also says whether it may have been committed.
pub(super) fn classify(error: Error) -> Failure {
    let (kind, details) = match &error {
        Error::Database(reply) => {
            (kind_of_a_reply(&reply.code().unwrap_or_default()), reply.message().to_owned())
        }
        Error::Io(error) => (kind_of_a_socket_error(error), error.to_string()),
        Error::Tls(error) => (Kind::Tls, error.to_string()),
        error => (Kind::Other, error.to_string()),
    };
    // The database can end a connection after a commit, so only its other errors show that nothing was written.
    let was_refused = matches!(error, Error::Database(_)) && kind != Kind::ConnectionLost;
    Failure { error: kind.error(&details), may_have_run: !was_refused }
}

pub(super) fn to_store_error(error: Error) -> StoreError {
    classify(error).error
}

/// Whether a statement was rolled back because another writer came first. With the error `40001`,
/// PostgreSQL does that if its default isolation is stricter than READ COMMITTED.
pub(super) fn is_a_conflict(error: &Error) -> bool {
    let reply = error.as_database_error();
    reply.is_some_and(|reply| {
        reply.is_unique_violation() || reply.code().as_deref() == Some("40001")
    })
}

/// PostgreSQL's codes have five characters, and SQLite's are shorter. The comments give their names in
/// those manuals.
fn kind_of_a_reply(code: &str) -> Kind {
    match code {
        // invalid_authorization_specification, invalid_password
        "28000" | "28P01" => Kind::Login,
        // insufficient_privilege
        "42501" => Kind::Permission,
        // read_only_sql_transaction, SQLITE_READONLY
        "25006" | "8" => Kind::ReadOnly,
        // too_many_connections, lock_not_available, cannot_connect_now, SQLITE_BUSY
        "53300" | "55P03" | "57P03" | "5" => Kind::NotReady,
        // SQLITE_CANTOPEN
        "14" => Kind::CannotConnect,
        // connection_failure, protocol_violation, admin_shutdown, crash_shutdown
        "08006" | "08P01" | "57P01" | "57P02" => Kind::ConnectionLost,
        // idle_in_transaction_session_timeout, idle_session_timeout
        "25P03" | "57P05" => Kind::ConnectionLost,
        _ => Kind::Other,
    }
}

fn kind_of_a_socket_error(error: &io::Error) -> Kind {
    use io::ErrorKind::*;
    match error.kind() {
        ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof => Kind::ConnectionLost,
        // rustls reports a failed handshake in this way.
        InvalidData => Kind::Tls,
        _ => Kind::CannotConnect,
    }
}
