//! Works out what caused an SMTP failure. That decides whether the mail is retried, whether the operator
//! is alerted, and whether the user may read the relay's words.

use std::{error::Error as _, io, iter::successors};

use lettre::{Address, transport::smtp::Error};
use strum::IntoStaticStr;

pub(super) struct Failure {
    pub blame: Blame,
    pub reason: String,
}

/// The outbox stores these names in its column `blame`. A mail is retried after all but `ThisMail`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Blame {
    /// The relay is out of reach, too slow, or too busy to begin. That may end by itself.
    Outage,
    /// The relay's TLS is unusable, or it refuses our login or sender before it knows the recipient. No
    /// mail can get through, so the operator is alerted at once.
    Us,
    /// The relay says "try later" to the recipient or the message.
    Deferred,
    /// The relay refuses the recipient or the message for good, but may be refusing every mail of ours.
    Unclear,
    /// The relay clearly refuses this recipient or this message.
    ThisMail,
}

/// The step of the SMTP conversation at which a mail was refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Recipient,
    Message,
}

impl Failure {
    pub fn new(blame: Blame, reason: impl ToString) -> Self {
        let reason = reason.to_string().replace(char::is_control, " ").chars().take(300).collect();
        Self { blame, reason }
    }

    /// A failure to get verified TLS. Its reason says how to fix that.
    pub fn of_tls(cause: impl ToString) -> Self {
        let mut failure = Self::new(Blame::Us, cause);
        failure.reason += ". Set SMTP_CA_FILE to a file with the relay's certificate, or with the \
            authority that signed it. Or, to allow clear text, write smtp://…?tls=none in SMTP_URL";
        failure
    }

    /// A failure to connect, to log in, or to name the sender.
    pub fn before_the_recipient(error: Error) -> Self {
        if is_from_rustls(&error) {
            return Self::of_tls(error);
        }
        // A client error means that the relay lacks something, such as a way to log in.
        let will_last = error.is_permanent() || error.is_client();
        Self::new(if will_last { Blame::Us } else { Blame::Outage }, error)
    }

    /// Returns a function for `map_err`, which turns an error at `step` into a failure.
    pub fn at(step: Step, sender: &Address) -> impl Fn(Error) -> Self {
        move |error| {
            let blame = if error.is_transient() {
                Blame::Deferred
            } else if !error.is_permanent() {
                Blame::Outage
            } else if blames_this_mail(step, &error.to_string(), sender.as_ref()) {
                Blame::ThisMail
            } else {
                Blame::Unclear
            };
            Self::new(blame, error)
        }
    }
}

fn is_from_rustls(error: &Error) -> bool {
    successors(error.source(), |&cause| cause.source())
        .filter_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref())
        .any(|cause| cause.is::<rustls::Error>())
}

// A refusal is matched against these enhanced status codes (RFC 3463 and RFC 7505) and phrases. The
// lists need not be complete, since a mail is kept if its refusal has none of them.
const BAD_ADDRESS_CODES: &[&str] = &["5.1.1", "5.1.2", "5.1.3", "5.1.6", "5.1.10"];
const BAD_ADDRESS_PHRASES: &[&str] = &[
    "no such user",
    "unknown user",
    "user unknown",
    "unknown recipient",
    "invalid recipient",
    "unrouteable address",
];
const MAILBOX_DISABLED_OR_FULL: &[&str] = &["5.2.1", "5.2.2"];
const BAD_CONTENT_CODES: &[&str] = &["5.2.3", "5.3.4", "5.6.0", "5.6.1", "5.6.3", "5.6.5"];
const BAD_CONTENT_PHRASES: &[&str] = &["as spam", "virus", "content rejected", "message too large"];

/// Whether a permanent refusal clearly blames the recipient or the content.
fn blames_this_mail(step: Step, reply: &str, sender: &str) -> bool {
    let reply = plain_words(reply, sender);
    let says =
        |phrases: &[&str]| phrases.iter().any(|phrase| reply.contains(&format!(" {phrase} ")));
    // A relay often refuses the sender only at the recipient or message step, with the same codes
    // and phrases. So a reply that mentions the sender is not blamed on this mail.
    if says(&["sender", "from"]) {
        return false;
    }
    let bad_address = says(BAD_ADDRESS_CODES) || says(BAD_ADDRESS_PHRASES);
    let bad_content = says(BAD_CONTENT_CODES) || says(BAD_CONTENT_PHRASES);
    match step {
        Step::Recipient => bad_address || says(MAILBOX_DISABLED_OR_FULL),
        // At this step, a mailbox that is full can be the sender's own.
        Step::Message => bad_address || bad_content,
    }
}

/// Returns the reply's words in lower case, with a space on both sides of each, so that whole words
/// can be searched for. Our own address becomes the word "sender". Other addresses are left out,
/// since they may contain any word.
fn plain_words(reply: &str, sender: &str) -> String {
    let reply = reply.to_lowercase().replace(&sender.to_lowercase(), " sender ");
    let words: Vec<_> = reply
        .split_whitespace()
        .filter(|word| !word.contains('@'))
        .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()))
        .collect();
    format!(" {} ", words.join(" "))
}

#[cfg(test)]
mod tests {
    use super::{Step::*, *};

    const SENDER: &str = "no-reply@example.com";

    #[test]
    fn a_refusal_that_clearly_blames_the_recipient_or_the_content_fails_the_mail() {
        for (step, reply) in [
            (Recipient, "5.1.1 <a@example.com>: User unknown in relay recipient table"),
            (Recipient, "<sender@example.com>: No such user."),
            (Recipient, "#5.1.10 The domain takes no mail"),
            (Recipient, "5.2.2 The mailbox is over its quota"),
            (Message, "5.1.1 a@example.com is no more"),
            (Message, "5.3.4 Message size exceeds fixed limit"),
            (Message, "5.7.1 Message rejected as spam"),
            (Message, "5.7.1 message content rejected"),
        ] {
            assert!(blames_this_mail(step, reply, SENDER), "{reply}");
        }
    }

    #[test]
    fn any_other_refusal_keeps_the_mail() {
        for (step, reply) in [
            (Recipient, "Invalid RCPT TO address provided"),
            (Recipient, "no"),
            (Recipient, "relaying not permitted"),
            (Recipient, "5.7.0 Must issue a STARTTLS command first"),
            (Recipient, "5.7.1 <a@example.com>: Relay access denied"),
            (Recipient, "5.5.2 <box>: Helo command rejected: need fully-qualified hostname"),
            (Recipient, "5.1.0 <no-reply@example.com>: Sender address rejected: User unknown"),
            (Recipient, "5.1.1 <No-Reply@example.com>: User unknown"),
            (Recipient, "5.7.1 Client host [5.1.1.9] is blocked"),
            (Message, "Message rejected: Email address is not verified: a@example.com"),
            (Message, "The from address does not match a verified Sender Identity"),
            (Message, "5.4.5 Daily user sending quota exceeded"),
            (Message, "5.2.2 mailbox full; STOREDRV.Submission.Exception:QuotaExceededException"),
            (Message, "5.7.1 Mail from your network is rejected as spam"),
        ] {
            assert!(!blames_this_mail(step, reply, SENDER), "{reply}");
        }
    }
}
