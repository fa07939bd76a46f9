use std::time::Duration;

use anyhow::Context;
use lettre::{
    Address, Message,
    message::{
        Mailbox, MultiPart,
        header::{HeaderName, HeaderValue},
    },
    transport::smtp::{
        client::AsyncSmtpConnection,
        commands::{Data, Mail as MailFrom, Rcpt},
        extension::{Extension, MailBodyParameter, MailParameter},
    },
};
use tokio::time::timeout;
use url::Url;

use super::{
    Mail,
    failure::{Blame, Failure, Step},
    layout::Letter,
    relay::Relay,
};

/// For the whole conversation. lettre's own timeout covers only the connecting.
const TIMEOUT: Duration = Duration::from_secs(60);

/// The mail is delivered by then, and must not be sent again for a slow goodbye.
const QUIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Anyone can make one, but only the worker can send with it. It has no pool: a connection whose
/// send timed out would go back in, in an unknown state.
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

    /// Goes as far as the login, and says how that went.
    pub async fn check(&self) -> Result<String, String> {
        let connect =
            async { self.relay.connect().await.map_err(Failure::at(Step::BeforeTheRecipient)) };
        let smtp = in_time(connect).await.map_err(|failure| failure.reason)?;
        let how = if smtp.is_encrypted() { "over TLS" } else { "in clear text" };
        quit(smtp).await;
        Ok(format!("the relay lets us in, {how}"))
    }

    pub(super) async fn send(&self, mail: &Mail, letter: &Letter) -> Result<(), Failure> {
        let message =
            self.message(mail, letter).map_err(|error| Failure::new(Blame::ThisMail, error))?;
        quit(in_time(self.converse(&message)).await?).await;
        Ok(())
    }

    /// One step at a time, since whose fault a refusal is depends on the step.
    async fn converse(&self, message: &Message) -> Result<AsyncSmtpConnection, Failure> {
        let mut smtp = self.relay.connect().await.map_err(Failure::at(Step::BeforeTheRecipient))?;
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
        smtp.command(sender).await.map_err(Failure::at(Step::BeforeTheRecipient))?;
        for recipient in recipients {
            smtp.command(Rcpt::new(recipient.clone(), Vec::new()))
                .await
                .map_err(Failure::at(Step::Recipient))?;
        }
        smtp.command(Data).await.map_err(Failure::at(Step::Message))?;
        smtp.message(&text).await.map_err(Failure::at(Step::Message))?;
        Ok(smtp)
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

async fn in_time<T>(conversation: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let too_slow = |_| Err(Failure::new(Blame::Nobody, "the mail server is too slow"));
    timeout(TIMEOUT, conversation).await.unwrap_or_else(too_slow)
}

async fn quit(mut smtp: AsyncSmtpConnection) {
    let _ = timeout(QUIT_TIMEOUT, smtp.quit()).await;
}
