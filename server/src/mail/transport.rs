//! Builds a message and sends it to the relay over SMTP.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use email_encoding::headers::{rfc2047, writer::EmailWriter};
use lettre::{
    Address, Message,
    message::{
        Mailbox, MultiPart,
        header::{HeaderName, HeaderValue},
    },
    transport::smtp::{
        Error,
        client::AsyncSmtpConnection,
        commands::{Data, Mail as MailFrom, Rcpt},
        extension::{Extension, MailBodyParameter, MailParameter},
        response::Response,
    },
};
use tokio::time::timeout;
use url::Url;

use super::{
    failure::{Blame, Failure, Step},
    layout::{Block, Letter},
    relay::Relay,
};
use crate::{accounts::EmailAddress, db::Id};

/// The timeout for a whole SMTP conversation. lettre's own timeout covers only connecting.
const TIMEOUT: Duration = Duration::from_secs(60);

/// `QUIT` comes after the relay has taken the mail, so a slow answer to it is no failure.
const QUIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Sends mail through the relay. It opens a new connection for each mail. With a pool, a connection
/// whose send had timed out could be reused in an unknown state.
pub struct Transport {
    relay: Relay,
    from: Mailbox,
}

impl Transport {
    pub fn new(smtp_url: &str, from: Option<Mailbox>, public_url: &Url) -> anyhow::Result<Self> {
        let relay = Relay::parse(smtp_url, public_url)?;
        let from = match from {
            Some(from) => from,
            None => {
                let address = Address::new("no-reply", public_url.domain().unwrap_or("localhost"));
                Mailbox::new(Some("Catraca".into()), address.context("MAIL_FROM is needed")?)
            }
        };
        Ok(Self { relay, from })
    }

    pub fn warnings(&self) -> &[String] {
        &self.relay.warnings
    }

    /// Connects and logs in without sending a mail, and describes the result for the operator.
    pub async fn check(&self) -> anyhow::Result<String> {
        let connect =
            async { self.relay.connect().await.map_err(self.failure_at(Step::BeforeTheRecipient)) };
        let smtp = with_timeout(connect).await.map_err(|Failure { reason, .. }| {
            anyhow!("{reason}. Check its address, its login and its `tls` option.")
        })?;
        let how = if smtp.is_encrypted() { "over TLS" } else { "in clear text" };
        quit(smtp).await;
        Ok(format!("the relay lets us in, {how}"))
    }

    /// Sends the operator's test mail and says what the relay answered. The mail is not stored in
    /// the outbox, and does not count against the `email` limit.
    pub async fn send_test(&self, to: &EmailAddress) -> anyhow::Result<String> {
        let text = "`catraca check` sent this mail. It arrived, so the mail settings work.";
        let letter = Letter {
            subject: "A test from Catraca".into(),
            blocks: vec![Block::Text(text.into())],
        };
        let from = &self.from.email;
        match self.send(&Id::generate(), to, &letter).await {
            Ok(answer) => Ok(format!("the relay took a mail from {from} to {to}: {answer}")),
            Err(Failure { blame, reason }) => {
                let advice = match blame {
                    Blame::Nobody => "Try again later.",
                    Blame::Us => {
                        "Check MAIL_FROM, and that the relay lets this login send from it."
                    }
                    Blame::ThisMail => "Try another address.",
                };
                bail!("a mail from {from} to {to} was not sent: {reason}. {advice}")
            }
        }
    }

    /// Sends one mail, and returns the relay's reply to it.
    pub(super) async fn send(
        &self,
        id: &Id,
        to: &EmailAddress,
        letter: &Letter,
    ) -> Result<String, Failure> {
        let message =
            self.message(id, to, letter).map_err(|error| Failure::new(Blame::ThisMail, error))?;
        let (smtp, answer) = with_timeout(self.converse(&message)).await?;
        quit(smtp).await;
        Ok(format!("{} {}", answer.code(), answer.first_line().unwrap_or_default()))
    }

    /// Sends the SMTP commands one by one, because `Failure::at` needs to know which step failed to
    /// work out the cause.
    async fn converse(
        &self,
        message: &Message,
    ) -> Result<(AsyncSmtpConnection, Response), Failure> {
        let mut smtp =
            self.relay.connect().await.map_err(self.failure_at(Step::BeforeTheRecipient))?;
        let (recipients, text) = (message.envelope().to(), message.formatted());
        let supports = |extension| smtp.server_info().supports_feature(extension);
        let is_plain = |address: &Address| AsRef::<str>::as_ref(address).is_ascii();

        let mut parameters = Vec::new();
        if !is_plain(&self.from.email) || !recipients.iter().all(is_plain) {
            if !supports(Extension::SmtpUtfEight) {
                let blame = if is_plain(&self.from.email) { Blame::ThisMail } else { Blame::Us };
                let why = "the address has letters beyond ASCII, which the mail server cannot take (no SMTPUTF8)";
                return Err(Failure::new(blame, why));
            }
            parameters.push(MailParameter::SmtpUtfEight);
        }
        if !text.is_ascii() && supports(Extension::EightBitMime) {
            parameters.push(MailParameter::Body(MailBodyParameter::EightBitMime));
        }
        let sender = MailFrom::new(Some(self.from.email.clone()), parameters);
        smtp.command(sender).await.map_err(self.failure_at(Step::BeforeTheRecipient))?;
        for recipient in recipients {
            smtp.command(Rcpt::new(recipient.clone(), Vec::new()))
                .await
                .map_err(self.failure_at(Step::Recipient))?;
        }
        smtp.command(Data).await.map_err(self.failure_at(Step::Message))?;
        let answer = smtp.message(&text).await.map_err(self.failure_at(Step::Message))?;
        Ok((smtp, answer))
    }

    fn failure_at(&self, step: Step) -> impl Fn(Error) -> Failure {
        Failure::at(step, &self.from.email)
    }

    fn message(&self, id: &Id, to: &EmailAddress, letter: &Letter) -> anyhow::Result<Message> {
        let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
        Ok(Message::builder()
            .from(self.from.clone())
            .to(Mailbox::new(None, to.as_str().parse()?))
            .raw_header(subject_header(&letter.subject)?)
            // The id is the same on every retry, so that the recipient's server can drop
            // duplicates.
            .message_id(Some(format!("<{id}@{}>", self.from.email.domain())))
            .raw_header(HeaderValue::new(automatic, "auto-generated".into()))
            .multipart(MultiPart::alternative_plain_html(letter.text(), letter.html()))?)
    }
}

/// Builds the `Subject` header, and encodes the whole subject at once if it needs encoding. lettre
/// would encode it word by word, which loses some spaces. lettre also leaves text such as
/// `=?utf-8?b?SGk=?=` unescaped, so the mail program would decode what the user typed.
fn subject_header(subject: &str) -> anyhow::Result<HeaderValue> {
    let name = HeaderName::new_from_ascii_str("Subject");
    if subject.is_ascii() && !subject.contains("=?") && !subject.contains("  ") {
        return Ok(HeaderValue::new(name, subject.into()));
    }
    let mut encoded = String::new();
    rfc2047::encode(subject, &mut EmailWriter::new(&mut encoded, "Subject: ".len(), 0, false))?;
    Ok(HeaderValue::dangerous_new_pre_encoded(name, subject.into(), encoded))
}

async fn with_timeout<T>(
    conversation: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let too_slow = |_| Err(Failure::new(Blame::Nobody, "the mail server is too slow"));
    timeout(TIMEOUT, conversation).await.unwrap_or_else(too_slow)
}

async fn quit(mut smtp: AsyncSmtpConnection) {
    let _ = timeout(QUIT_TIMEOUT, smtp.quit()).await;
}
