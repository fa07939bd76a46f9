//! Adds to a database error what the operator can do about it.

use anyhow::anyhow;
use sqlx::{Error, migrate::MigrateError};

use super::{
    pooler::MODES,
    tls_tunnel::{CANNOT_CONNECT_NOW, TLS_FAILED},
};

const TOO_MANY_CONNECTIONS: &str = "53300";
const READ_ONLY: &str = "25006";
const NO_PRIVILEGE: &str = "42501";

const FOR_TLS: &str = "Set `sslrootcert` to a file with the server's certificate, or with the authority \
    that signed it. Or leave `sslrootcert` out, and set sslmode=require to skip the verification or \
    sslmode=disable to allow clear text";
const FOR_NO_CONNECTION: &str = "Check its address, and that it is running";

pub fn with_advice(error: Error) -> anyhow::Error {
    // sqlx's errors include their causes in their own text, so the causes are not kept as a chain.
    match advice(&error) {
        Some(advice) => anyhow!("{error}. {advice}"),
        None => anyhow!("{error}"),
    }
}

fn advice(error: &Error) -> Option<String> {
    let is_from_rustls =
        |error: &std::io::Error| error.get_ref().is_some_and(|e| e.is::<rustls::Error>());
    let advice = match error {
        Error::Tls(_) => FOR_TLS,
        Error::Io(error) if is_from_rustls(error) => FOR_TLS,
        Error::Io(_) => FOR_NO_CONNECTION,
        Error::Migrate(error) => match &**error {
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => {
                return advice(error);
            }
            MigrateError::VersionMissing(_) | MigrateError::VersionMismatch(_) => {
                "A newer Catraca has migrated it: upgrade this binary"
            }
            _ => return None,
        },
        Error::Database(error) if error.message().contains("parameter: extra_float_digits") => {
            return Some(format!(
                "PgBouncer needs ignore_startup_parameters = extra_float_digits. {MODES}"
            ));
        }
        Error::Database(error) => match error.code()?.as_ref() {
            TLS_FAILED => FOR_TLS,
            CANNOT_CONNECT_NOW => FOR_NO_CONNECTION,
            TOO_MANY_CONNECTIONS => {
                "Each instance opens up to DATABASE_CONNECTIONS: lower that, or raise PostgreSQL's limit"
            }
            READ_ONLY => "It is read-only: give the address of the primary",
            NO_PRIVILEGE => "Make the role the owner of the database, and of any tables in it",
            _ => return None,
        },
        _ => return None,
    };
    Some(advice.into())
}
