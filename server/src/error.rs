//! The two errors that any use case can meet.

/// Input that cannot be used, and the sentence that tells its sender why.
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

/// Trouble on our side, which costs the user nothing. Redis is never one: see `policies.rs`.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the database failed: {0}")]
    Database(#[from] sqlx::Error),
    #[error("too much work is waiting")]
    Busy,
    #[error("hashing failed: {0}")]
    Hash(#[from] argon2::password_hash::Error),
    #[error("a task failed: {0}")]
    Task(#[from] tokio::task::JoinError),
}

/// Trims text that must fit on one line, such as a subject or a name.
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
