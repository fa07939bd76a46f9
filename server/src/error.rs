//! The errors that the use cases share.

use limiter::{Reason, Refusal};

/// Invalid input, with a message that tells the sender what is wrong.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Invalid {
    pub field: &'static str,
    pub message: String,
}

impl Invalid {
    pub fn new(field: &'static str, message: impl Into<String>) -> Self {
        Self { field, message: message.into() }
    }
}

/// A failure that was not caused by the request's input. Rate limit points that were taken for the
/// failed work are normally given back.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the database failed: {0}")]
    Database(#[source] sqlx::Error),
    #[error("too much work is waiting")]
    Busy,
    /// Occurs only in the outage mode `refuse`. The other modes decide without the store.
    #[error("the store of a limit is down")]
    StoreDown,
    #[error("the session or token ended while the request was under way")]
    SignedOut,
    #[error("hashing failed: {0}")]
    Hash(#[from] argon2::password_hash::Error),
    #[error("a task failed: {0}")]
    Task(#[from] tokio::task::JoinError),
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        match error {
            // `Db` returns this only when the request's own address has too many requests waiting.
            sqlx::Error::PoolTimedOut => Self::Busy,
            error => Self::Database(error),
        }
    }
}

/// Why an action that a quota limits did not happen.
#[derive(Debug)]
pub enum ActionError {
    OverLimit(Refusal),
    Fault(Fault),
}

impl From<Refusal> for ActionError {
    fn from(refusal: Refusal) -> Self {
        match refusal.reason() {
            Reason::StoreDown(_) => Self::Fault(Fault::StoreDown),
            _ => Self::OverLimit(refusal),
        }
    }
}

impl<E: Into<Fault>> From<E> for ActionError {
    fn from(fault: E) -> Self {
        Self::Fault(fault.into())
    }
}

/// Validates and trims text that must fit on one line, such as a subject or a name. `most` is the
/// maximum number of characters.
pub fn one_line(field: &'static str, text: &str, most: usize) -> Result<String, Invalid> {
    let refuse = |why: &str| Err(Invalid::new(field, format!("The {field} {why}.")));
    if text.contains(|c: char| c.is_control() && c != '\t' || matches!(c, '\u{2028}' | '\u{2029}'))
    {
        return refuse("cannot hold a line break, a NUL or another control character");
    }
    match text.trim() {
        "" => refuse("cannot be empty"),
        text if text.chars().count() > most => refuse(&format!("is over {most} characters")),
        text => Ok(text.into()),
    }
}
