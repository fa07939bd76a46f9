use std::time::Duration;

use anyhow::Context;
use lettre::{
    Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{
        Mailbox, MultiPart,
        header::{HeaderName, HeaderValue},
    },
    transport::smtp::{self, response::Category},
};
use tokio::time::timeout;
use url::Url;

use super::{Mail, layout::Letter};

/// For the whole conversation. lettre's own timeout covers only the connecting.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Anyone can make one, but only the worker can send with it. It has no pool: a connection whose
/// send timed out would go back in, in an unknown state.
pub struct Transport {
    smtp: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

pub(super) struct DeliveryError {
    pub permanence: Permanence,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Permanence {
    Temporary,
    Permanent,
}

impl Transport {
    pub fn new(smtp_url: &str, from: Option<Mailbox>, public_url: &Url) -> anyhow::Result<Self> {
        // lettre's error could repeat the URL, and with it the password.
        let smtp = AsyncSmtpTransport::<Tokio1Executor>::from_url(smtp_url).ok();
        let smtp = smtp.context("SMTP_URL must be like smtps://user:password@host:465")?.build();
        let from = match from {
            Some(from) => from,
            None => {
                let address = Address::new("no-reply", public_url.domain().unwrap_or("localhost"));
                Mailbox::new(Some("Catraca".into()), address.context("MAIL_FROM is needed")?)
            }
        };
        Ok(Self { smtp, from })
    }

    pub(super) async fn send(&self, mail: &Mail, letter: &Letter) -> Result<(), DeliveryError> {
        let message = self.message(mail, letter);
        let message = message.map_err(|error| DeliveryError::new(Permanence::Permanent, error))?;
        match timeout(TIMEOUT, self.smtp.send(message)).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => Err(DeliveryError::new(permanence(&error), error)),
            Err(_) => Err(DeliveryError::new(Permanence::Temporary, "the mail server is too slow")),
        }
    }

    fn message(&self, mail: &Mail, letter: &Letter) -> anyhow::Result<Message> {
        let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
        Ok(Message::builder()
            .from(self.from.clone())
            .to(Mailbox::new(None, mail.recipient.as_str().parse()?))
            .subject(&letter.subject)
            // The same on every retry, so that a mailbox can drop a second copy.
            .message_id(Some(format!("<{}@{}>", mail.id, self.from.email.domain())))
            .raw_header(HeaderValue::new(automatic, "auto-generated".into()))
            .multipart(MultiPart::alternative_plain_html(letter.text(), letter.html()))?)
    }
}

impl DeliveryError {
    fn new(permanence: Permanence, reason: impl ToString) -> Self {
        let reason = reason.to_string().replace(char::is_control, " ").chars().take(300).collect();
        Self { permanence, reason }
    }
}

fn permanence(error: &smtp::Error) -> Permanence {
    // The 53x replies refuse our login and not this mail, which can go once that is mended.
    let is_about_us = error.status().is_some_and(|code| code.category == Category::Unspecified3);
    if error.is_permanent() && !is_about_us { Permanence::Permanent } else { Permanence::Temporary }
}
