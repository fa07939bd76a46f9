//! Gives the client's errors their kinds. The client and Redis's Lua pass errors on as text, so this
//! is the one place that reads such text.

use fred::error::{Error, ErrorKind};

use super::address::Address;
use crate::{StoreError, StoreErrorKind as Kind};

/// Redis has changed nothing for the call, and says how to send it again.
#[derive(Clone, Debug)]
pub(super) enum Redirect {
    /// The key's slot belongs to this node.
    Moved(Address),
    /// The key's slot is moving to this node, and the key is either there already or new.
    Ask(Address),
    /// The keys of the call are not all in one place.
    TryAlone,
}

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

/// The redirect in an error that the server at `asked` gave to a call on so many `keys`, if it is one.
pub(super) fn redirect(error: &StoreError, asked: &Address, keys: usize) -> Option<Redirect> {
    let text = match error {
        StoreError::Refused(cause) => cause.details.trim_start_matches("ERR "),
        // While a slot moves away, a script may use only keys that exist. If one call of a batch deletes
        // its key, the next call on that key gets this error, before it has changed anything.
        StoreError::BadKey(why) if why.contains("a non local key") => {
            return Some(Redirect::TryAlone);
        }
        _ => return None,
    };
    let node = || {
        let (host, port) = text.rsplit(' ').next()?.rsplit_once(':')?;
        Some(asked.announced(host, port.parse().ok()?))
    };
    match text.split(' ').next()? {
        "MOVED" => node().map(Redirect::Moved),
        // Redis 6.2 says `ASK` if any one key is gone. Following it would split the others' counts.
        "ASK" if keys == 1 => node().map(Redirect::Ask),
        "ASK" | "TRYAGAIN" | "CROSSSLOT" => Some(Redirect::TryAlone),
        _ => None,
    }
}

/// Whether a call that was sent may have run, although it ended in this error. Only Redis's own refusals
/// are certain. An unknown error can come from a proxy that has lost its reply.
pub(super) fn may_have_run(error: &StoreError) -> bool {
    !matches!(error, StoreError::BadKey(_)) && REPLIES.iter().all(|(_, kind)| *kind != error.kind())
}

/// Whether Redis does not have the script that a call named by its hash.
pub(super) fn lacks_the_script(error: &StoreError) -> bool {
    matches!(error, StoreError::Refused(cause) if cause.details.starts_with("NOSCRIPT"))
}

fn find(table: &[(&str, Kind)], text: &str) -> Option<Kind> {
    table.iter().find(|(part, _)| text.contains(part)).map(|(_, kind)| *kind)
}
