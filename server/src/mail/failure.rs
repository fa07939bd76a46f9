//! Whose fault a refusal is, which decides whether the mail is kept.

use lettre::transport::smtp::Error;

pub(super) struct Failure {
    pub blame: Blame,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blame {
    /// It may pass by itself. The mail is tried again.
    Nobody,
    /// Our login, name or quota. Every mail would meet it, so the mail is kept and somebody is told.
    Us,
    /// This recipient or this message. The mail has failed for good.
    ThisMail,
}

/// How far the conversation had come.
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

    pub fn at(step: Step) -> impl Fn(Error) -> Self {
        move |error| {
            let blame = match error.status() {
                Some(code) if error.is_permanent() => blame(step, code.into(), &error.to_string()),
                // The relay lacks what our settings ask for, such as STARTTLS or a way to log in.
                None if error.is_client() => Blame::Us,
                _ => Blame::Nobody,
            };
            Self::new(blame, error)
        }
    }
}

/// Relays often wait until the recipient or the message to refuse the sender, so the step alone does
/// not tell. The enhanced status code mostly does, and where that is vague, the words.
fn blame(step: Step, code: u16, text: &str) -> Blame {
    const LOGIN: [&str; 5] = ["5.7.8", "5.7.9", "5.7.11", "5.7.14", "5.7.57"];
    const SENDER: [&str; 2] = ["5.1.7", "5.1.8"];
    const QUOTA: [&str; 4] = ["5.4.5", "5.1.90", "5.7.232", "5.7.233"];
    const WORDS: [&str; 8] = [
        "relay",
        "authentication required",
        "sender address",
        "client host",
        "helo command",
        "sending quota",
        "sending limit",
        "submissionquota",
    ];
    // An address may hold any word.
    let words: Vec<_> = text.split(' ').filter(|word| !word.contains('@')).collect();
    let enhanced = words.iter().copied().find(|word| word.starts_with("5.")).unwrap_or_default();
    let words = words.join(" ").to_lowercase();
    let is_about_us = step == Step::BeforeTheRecipient
        || (530..540).contains(&code)
        || [&LOGIN[..], &SENDER, &QUOTA].concat().contains(&enhanced)
        // No permission to send to this recipient, which is what relaying is.
        || (step == Step::Recipient && enhanced.starts_with("5.7."))
        || (!enhanced.starts_with("5.1.") && WORDS.iter().any(|word| words.contains(word)));
    if is_about_us { Blame::Us } else { Blame::ThisMail }
}

#[cfg(test)]
mod tests {
    use super::{Blame::*, Step::*, *};

    #[test]
    fn only_a_refusal_of_this_recipient_or_message_fails_the_mail() {
        for (step, code, text, expected) in [
            (BeforeTheRecipient, 550, "no", Us),
            (Recipient, 554, "5.7.1 <a@example.com>: Relay access denied", Us),
            (Recipient, 550, "relaying not permitted", Us),
            (
                Recipient,
                504,
                "5.5.2 <box>: Helo command rejected: need fully-qualified hostname",
                Us,
            ),
            (Recipient, 530, "5.7.0 Must issue a STARTTLS command first", Us),
            (Message, 550, "5.4.5 Daily user sending quota exceeded", Us),
            (
                Recipient,
                550,
                "5.1.1 <a@example.com>: User unknown in relay recipient table",
                ThisMail,
            ),
            (Recipient, 550, "<relay@example.com> is unknown", ThisMail),
            (Recipient, 552, "5.2.2 The mailbox is over its quota", ThisMail),
            (Message, 554, "5.7.1 Message rejected as spam", ThisMail),
        ] {
            assert_eq!(blame(step, code, text), expected, "{text}");
        }
    }
}
