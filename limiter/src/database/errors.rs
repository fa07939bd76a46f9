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
    // The database can end a connection after a commit, so only its other errors are certain.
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

/// PostgreSQL's codes have five characters, and SQLite's are shorter.
fn kind_of_a_reply(code: &str) -> Kind {
    match code {
        "28000" | "28P01" => Kind::Login,
        "42501" => Kind::Permission,
        "25006" | "8" => Kind::ReadOnly,
        "53300" | "55P03" | "57P03" | "5" => Kind::NotReady,
        "14" => Kind::CannotConnect,
        "08006" | "08P01" | "25P03" | "57P01" | "57P02" | "57P05" => Kind::ConnectionLost,
        _ => Kind::Other,
    }
}

fn kind_of_a_socket_error(error: &io::Error) -> Kind {
    use io::ErrorKind::*;
    match error.kind() {
        ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof => Kind::ConnectionLost,
        InvalidData => Kind::Tls,
        _ => Kind::CannotConnect,
    }
}
