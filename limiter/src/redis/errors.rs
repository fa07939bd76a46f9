//! Gives the client's errors their kinds. The client and Redis's Lua pass errors on as text, so this
//! is the one place that reads such text.

use fred::error::{Error, ErrorKind};

use crate::{StoreError, StoreErrorKind as Kind};

/// What Redis's error replies contain. Inside a script, each version words a denial differently.
const REPLIES: &[(&str, Kind)] = &[
    ("NOPERM ", Kind::Permission),
    ("ACL failure in script", Kind::Permission),
    ("The user executing the script can't", Kind::Permission),
    ("WRONGPASS ", Kind::Login),
    ("NOAUTH ", Kind::Login),
    ("OOM ", Kind::OutOfMemory),
    ("READONLY ", Kind::ReadOnly),
    ("LOADING ", Kind::NotReady),
    ("BUSY ", Kind::NotReady),
    ("CLUSTERDOWN ", Kind::ClusterDown),
];

/// What the errors of a socket contain. The client gives them in Rust's debug form.
const SOCKET_ERRORS: &[(&str, Kind)] = &[
    ("failed to lookup address", Kind::UnknownHost),
    ("ConnectionRefused", Kind::CannotConnect),
    ("Unreachable", Kind::CannotConnect),
    ("AddrNotAvailable", Kind::CannotConnect),
    ("InvalidCertificate(NotValidForName", Kind::CertificateName),
    ("InvalidCertificate(Expired", Kind::CertificateExpired),
    ("InvalidCertificate", Kind::CertificateUntrusted),
    ("InvalidData", Kind::Tls),
];

/// An error of the client, which is either the socket's or a reply of Redis.
pub(super) fn from_client(error: &Error) -> StoreError {
    let text = error.details();
    match error.kind() {
        ErrorKind::IO | ErrorKind::Canceled | ErrorKind::Timeout => {
            let kind = find(SOCKET_ERRORS, text).unwrap_or(Kind::ConnectionLost);
            // The operating system's own words are the one part that is fit to show.
            let words = text.split_once("message: \"").and_then(|(_, rest)| rest.split('"').next());
            kind.error(words.unwrap_or_default())
        }
        ErrorKind::Protocol => Kind::Protocol.error(""),
        #[cfg(feature = "tls")]
        ErrorKind::Tls => Kind::Tls.error(""),
        _ => from_reply(text),
    }
}

/// An error that Redis replied with, or that a script ran into.
pub(super) fn from_reply(text: &str) -> StoreError {
    find(REPLIES, text).unwrap_or(Kind::Other).error(text)
}

fn find(table: &[(&str, Kind)], text: &str) -> Option<Kind> {
    table.iter().find(|(part, _)| text.contains(part)).map(|(_, kind)| *kind)
}
