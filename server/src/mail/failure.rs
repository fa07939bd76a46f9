//! Works out what caused an SMTP failure, which decides whether the mail is retried.

use lettre::{Address, transport::smtp::Error};

pub(super) struct Failure {
    pub blame: Blame,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blame {
    /// The fault may end by itself, as with a timeout or a "try later". The mail is kept.
    Nobody,
    /// The relay refuses our sender, login or quota. A permanent refusal with an unclear reason is
    /// also put here. The mail is kept, and the operator is alerted.
    Us,
    /// The relay clearly refuses this recipient or this message. The mail is not retried.
    ThisMail,
}

/// The step of the SMTP conversation at which a failure happened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    BeforeTheRecipient,
    Recipient,
    Message,
}

impl Failure {
    pub fn new(blame: Blame, reason: impl ToString) -> Self {
        let reason = reason.to_string().replace(char::is_control, " ").chars().take(300).collect();
        Self { blame, reason }
    }

    pub fn at(step: Step, sender: &Address) -> impl Fn(Error) -> Self {
        move |error| {
            let blame = if error.is_permanent()
                && blames_this_mail(step, &error.to_string(), sender.as_ref())
            {
                Blame::ThisMail
            } else if error.is_permanent() || error.is_client() {
                // A client error means that the relay lacks something, such as STARTTLS.
                Blame::Us
            } else {
                Blame::Nobody
            };
            Self::new(blame, error)
        }
    }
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
        Step::BeforeTheRecipient => false,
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
            (BeforeTheRecipient, "5.1.1 no such user"),
            (BeforeTheRecipient, "no"),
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
