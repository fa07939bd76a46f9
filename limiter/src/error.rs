use std::{fmt, time::Duration};

use crate::Store;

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
    /// A limit or a burst that does not fit 32 bits.
    #[error("a count can be at most 4294967295; for more, count in thousands")]
    CountTooLarge,
    /// Not the unit of a calendar rate.
    #[error("expected calendar hour, day, week or month, as in 10000/calendar month")]
    Calendar,
    /// Not a name in the IANA's list of time zones.
    #[error("expected the name of a time zone, as in 500/calendar day America/Sao_Paulo")]
    Zone,
    /// Not a time in UTC, or one out of range.
    #[error("expected a time in UTC from 1970 to 9999, as in 500/until 2027-01-17T00:00:00Z")]
    Time,
    /// A burst on a rate that has no plain duration, such as a calendar rate.
    #[error("only a count in a duration can have a burst, as in 50/1s burst 10")]
    BurstWithoutWindow,
    /// A guard was given a rate that does not repeat.
    #[error("the guard {0:?} needs a rate that repeats, such as 10/15m or 10/calendar day")]
    GuardWithoutWindow(String),
    /// Something that needs a feature of this crate which is off.
    #[error("this needs the limiter's feature `{0}`")]
    Feature(&'static str),
    /// Not the name of a store.
    #[error("expected redis, database or memory")]
    Store,
    /// A policy names a store that the limiter was not given.
    #[error("the policy {0:?} counts in the store `{1}`, but the limiter has no URL for that")]
    MissingStore(String, Store),
    /// A database URL that cannot be used. The message never repeats it, as it may hold a password.
    #[error("unusable database URL: {0}")]
    DatabaseUrl(String),
}

/// Why the store gave no good answer.
///
/// Only support operations return this. Decisions use their policy's [`Outage`](crate::Outage)
/// mode instead, so a fault can never be mistaken for a refusal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// No answer came in time. The command may still have run.
    #[error("the store did not answer within {0:?}")]
    Timeout(Duration),
    /// There is no usable connection.
    #[error("the store is unreachable: {0}")]
    Unreachable(Cause),
    /// The store answered with an error, for instance because it is full or read-only.
    #[error("the store refused the call: {0}")]
    Refused(Cause),
    /// The store works, but not for this key, which may hold something else.
    #[error("the store could not update one key: {0}")]
    BadKey(String),
    /// This process has no room for another key.
    #[error("the limiter's memory is full")]
    MemoryFull,
    /// The key is new, and the database already has as many keys of its policy as it may.
    #[error("the database has a million keys of a policy, and takes no new ones")]
    DatabaseFull,
}

/// Why the store is unreachable, or has refused a call. It displays as a phrase for people, and
/// [`StoreError::kind`] gives its kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub(crate) kind: StoreErrorKind,
    /// The words of the store or of the operating system. It can be empty.
    pub(crate) details: String,
}

/// What went wrong with the store, in enough detail to say how to fix it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// No answer came in time.
    #[strum(to_string = "it did not answer in time")]
    Timeout,
    /// The host name has no address.
    #[strum(to_string = "its host name is unknown")]
    UnknownHost,
    /// Nothing listens at the address, or there is no route to it.
    #[strum(to_string = "no connection can be made")]
    CannotConnect,
    /// The other side closed the connection. A server that wants TLS does so to a client without it.
    #[strum(to_string = "the connection was lost")]
    ConnectionLost,
    /// What answered is not Redis.
    #[strum(to_string = "its answer is not in Redis's protocol")]
    Protocol,
    /// The two sides did not agree on TLS.
    #[strum(to_string = "the TLS handshake failed")]
    Tls,
    /// No trusted authority has signed the certificate.
    #[strum(to_string = "its certificate is not trusted")]
    CertificateUntrusted,
    /// The certificate is past its last day.
    #[strum(to_string = "its certificate has expired")]
    CertificateExpired,
    /// The certificate does not have the host's name.
    #[strum(to_string = "its certificate is for another host")]
    CertificateName,
    /// The user or the password is wrong or missing.
    #[strum(to_string = "the login failed")]
    Login,
    /// The user lacks a permission, such as a command or a key in Redis's ACL.
    #[strum(to_string = "its user lacks a permission")]
    Permission,
    /// The server is older than Redis 6.2.
    #[strum(to_string = "its version is not supported")]
    TooOld,
    /// Redis has reached its `maxmemory`.
    #[strum(to_string = "it is out of memory")]
    OutOfMemory,
    /// The server is a replica.
    #[strum(to_string = "it is read-only")]
    ReadOnly,
    /// The server is loading its data, or is held up by somebody's script.
    #[strum(to_string = "it is not ready")]
    NotReady,
    /// The Cluster serves no slot, or not this one.
    #[strum(to_string = "the Cluster is down")]
    ClusterDown,
    /// Sentinel does not know the service that the URL names.
    #[strum(to_string = "Sentinel knows no such service")]
    UnknownService,
    /// Anything else. The message has the details.
    #[strum(to_string = "another error")]
    Other,
}

impl StoreError {
    /// The cause, for a program that acts on it.
    pub fn kind(&self) -> StoreErrorKind {
        match self {
            Self::Timeout(_) => StoreErrorKind::Timeout,
            Self::Unreachable(cause) | Self::Refused(cause) => cause.kind,
            Self::BadKey(_) | Self::MemoryFull | Self::DatabaseFull => StoreErrorKind::Other,
        }
    }

    pub(crate) fn foreign_value() -> Self {
        Self::BadKey("it holds something that this limiter did not write".into())
    }

    pub(crate) fn ended() -> Self {
        Self::unreachable("the limiter has ended")
    }

    pub(crate) fn unreachable(details: &str) -> Self {
        Self::Unreachable(Cause { kind: StoreErrorKind::Other, details: details.into() })
    }
}

impl StoreErrorKind {
    /// An error of this kind, with any `details`.
    pub(crate) fn error(self, details: &str) -> StoreError {
        let cause = Cause { kind: self, details: details.into() };
        match self {
            Self::Permission | Self::TooOld | Self::OutOfMemory | Self::NotReady | Self::Other => {
                StoreError::Refused(cause)
            }
            // With any other kind the connection is of no use, and a new one may find a new primary.
            _ => StoreError::Unreachable(cause),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { kind: StoreErrorKind::Other, details } => f.write_str(details),
            Self { kind, details } if details.is_empty() => write!(f, "{kind}"),
            Self { kind, details } => write!(f, "{kind}: {details}"),
        }
    }
}
