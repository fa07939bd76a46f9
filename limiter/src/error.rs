use std::time::Duration;

/// A limiter, policy, rate or ladder that cannot be built as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// Not a count above zero, a slash and a duration.
    #[error("expected a count above zero and a window, such as 100/1m")]
    Rate,
    /// Not a duration, or one out of range.
    #[error("expected a duration from 1ms to 10 years, such as 30m")]
    Duration,
    /// A ladder with no step, or with a step shorter than the one before.
    #[error("expected durations that never get shorter, such as 30m,1h,2h")]
    Ladder,
    /// A name that could not stand in a Redis key and an HTTP header.
    #[error("the name {0:?} must be 1 to 32 ASCII letters, digits, `-` or `_`")]
    Name(String),
    /// Two policies with one name would share their counters.
    #[error("there is already a policy named {0:?}")]
    DuplicatePolicy(String),
    /// A Redis URL that cannot be used. The message never repeats it, as it may hold a password.
    #[error("unusable Redis URL: {0}")]
    Url(String),
    /// An entry in a list of trusted proxies that is not an address or a network.
    #[error("{0:?} is not an IP address or a network such as 10.0.0.0/8")]
    Network(String),
    /// There is no Tokio runtime, or the system refused a thread.
    #[error("cannot start the limiter's background work: {0}")]
    Runtime(String),
    /// A burst that is zero, no number, or too large for its rate.
    #[error("expected a burst above zero that comes back within 10 years, as in 50/1s burst 10")]
    Burst,
    /// A guard was given a smooth rate.
    #[error("the guard {0:?} counts failures up to a lock, so its rate cannot have a burst")]
    GuardWithBurst(String),
    /// Not the name of an outage mode.
    #[error("expected allow, limit_locally, share or refuse")]
    Outage,
    /// A policy has [`Outage::Share`](crate::Outage::Share), but the limiter was not told its
    /// [instances](crate::Builder::instances).
    #[error("the policy {0:?} shares its limit in an outage, which needs the number of instances")]
    Instances(String),
    /// A file of certificate authorities that cannot be used.
    #[error("unusable CA file: {0}")]
    CaFile(String),
    /// Not the name of an HTTP header.
    #[error("{0:?} is not the name of a header, such as X-Forwarded-For")]
    Header(String),
}

/// Why the store gave no good answer.
///
/// Only support operations return this. Decisions use their policy's [`Outage`](crate::Outage)
/// mode instead, so a fault can never be mistaken for a refusal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// No answer came in time. The command may still have run.
    #[error("Redis did not answer within {0:?}")]
    Timeout(Duration),
    /// There is no usable connection.
    #[error("Redis is unreachable: {0}")]
    Unreachable(String),
    /// Redis answered with an error, for instance because it is full or read-only.
    #[error("Redis refused the call: {0}")]
    Refused(String),
    /// Redis works, but not for this key, which may hold something else.
    #[error("Redis could not update one key: {0}")]
    BadKey(String),
    /// This process has no room for another key.
    #[error("the limiter's memory is full")]
    MemoryFull,
}
