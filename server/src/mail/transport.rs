//! Builds a message and sends it to the relay over SMTP.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use email_encoding::headers::{rfc2047, writer::EmailWriter};
use futures_util::TryFutureExt;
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
    failure::{Blame, Failure, Step},
    layout::{Block, Letter},
    relay::Relay,
};
use crate::{
    accounts::EmailAddress,
    config::{ServeSettings, given},
    db::Id,
};

/// The timeout for the conversation up to the message's text. lettre's own covers only connecting.
const TIMEOUT: Duration = Duration::from_secs(60);

/// RFC 5321 gives a relay this long to accept the text. If we gave up sooner, the relay might still
/// deliver the mail, and then another copy for each retry.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// `QUIT` comes after the relay has taken the mail, so a slow answer to it is no failure.
const QUIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Sends mail through the relay. It opens a new connection for each mail. With a pool, a connection
/// whose send had timed out could be reused in an unknown state.
pub struct Transport {
    relay: Relay,
    from: Mailbox,
}

impl Transport {
    /// `None` if `SMTP_URL` is not set.
    pub fn new(settings: &ServeSettings, public_url: &Url) -> anyhow::Result<Option<Self>> {
        let Some(url) = given(&settings.smtp_url) else { return Ok(None) };
        let relay = Relay::parse(url, settings.smtp_ca_file.as_deref(), public_url)?;
        let from = match settings.mail_from.clone() {
            Some(from) => from,
            None => {
                let address = Address::new("no-reply", public_url.domain().unwrap_or("localhost"));
                Mailbox::new(Some("Catraca".into()), address.context("MAIL_FROM is needed")?)
            }
        };
        Ok(Some(Self { relay, from }))
    }

    /// Fails if a remote relay would send real mail whose links lead to the `LISTEN` address.
    pub fn ensure_links_work(&self, settings: &ServeSettings) -> anyhow::Result<()> {
        ensure!(
            settings.public_url.is_some() || self.relay.is_on_loopback(),
            "SMTP_URL names a remote relay, so set PUBLIC_URL: links in mail would lead to http://{}",
            settings.site.listen
        );
        Ok(())
    }

    pub fn warning(&self) -> Option<&'static str> {
        self.relay.warning()
    }

    /// Connects, logs in and names the sender, but sends no mail. Describes the result for the operator.
    pub async fn check(&self) -> anyhow::Result<String> {
        let smtp =
            within(TIMEOUT, self.begin(&[], b"")).await.map_err(|Failure { reason, .. }| {
                anyhow!("{reason}. Check its address, its login and MAIL_FROM.")
            })?;
        let how = if smtp.is_encrypted() { "over TLS" } else { "in clear text" };
        quit(smtp).await;
        Ok(format!("the relay accepts the connection and the sender, {how}"))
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
                    Blame::Outage | Blame::Deferred => "Try again later.",
                    Blame::Us | Blame::Unclear => {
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
        let (recipients, text) = (message.envelope().to(), message.formatted());
        // The commands are sent one by one, because the step that fails shows what the cause is.
        let refused_at = |step| Failure::at(step, &self.from.email);
        let mut smtp = within(TIMEOUT, async {
            let mut smtp = self.begin(recipients, &text).await?;
            for recipient in recipients {
                let command = Rcpt::new(recipient.clone(), Vec::new());
                smtp.command(command).await.map_err(refused_at(Step::Recipient))?;
            }
            smtp.command(Data).await.map_err(refused_at(Step::Message))?;
            Ok(smtp)
        })
        .await?;
        let answer =
            within(MESSAGE_TIMEOUT, smtp.message(&text).map_err(refused_at(Step::Message))).await?;
        quit(smtp).await;
        Ok(format!("{} {}", answer.code(), answer.first_line().unwrap_or_default()))
    }

    /// Connects, and names the sender of a mail that has these `recipients` and this `text`.
    async fn begin(
        &self,
        recipients: &[Address],
        text: &[u8],
    ) -> Result<AsyncSmtpConnection, Failure> {
        let mut smtp = self.relay.connect().await?;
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
        smtp.command(sender).await.map_err(Failure::before_the_recipient)?;
        Ok(smtp)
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

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let too_slow = |_| Err(Failure::new(Blame::Outage, "the mail server is too slow"));
    timeout(limit, work).await.unwrap_or_else(too_slow)
}

async fn quit(mut smtp: AsyncSmtpConnection) {
    let _ = timeout(QUIT_TIMEOUT, smtp.quit()).await;
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
        time,
    };

    use super::*;

    /// Sends a mail to a relay that answers the final dot only after `delay`.
    async fn send_with_delay(delay: Duration) -> Result<String, Failure> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("smtp://{}", listener.local_addr().unwrap());
        let relay = Relay::parse(&url, None, &"http://localhost".parse().unwrap()).unwrap();
        let transport = Transport { relay, from: "no-reply@example.com".parse().unwrap() };
        let slow_relay = async {
            let (stream, _) = listener.accept().await?;
            let (reader, mut writer) = stream.into_split();
            // These answer the connection, EHLO, MAIL, RCPT and DATA.
            writer.write_all(b"220 hi\r\n250 hi\r\n250 ok\r\n250 ok\r\n354 go on\r\n").await?;
            let mut lines = BufReader::new(reader).lines();
            while lines.next_line().await?.is_some_and(|line| line != ".") {}
            time::pause();
            time::sleep(delay).await;
            time::resume();
            writer.write_all(b"250 kept\r\n221 bye\r\n").await.map(|()| writer)
        };
        let (id, to) = (Id::generate(), "ana@example.com".parse().unwrap());
        let letter = Letter { subject: "Slow".into(), blocks: Vec::new() };
        tokio::join!(transport.send(&id, &to, &letter), slow_relay).0
    }

    #[tokio::test]
    async fn the_relay_has_ten_minutes_to_answer_the_final_dot() {
        for (seconds, is_sent) in [(65, true), (570, true), (601, false)] {
            let result = send_with_delay(Duration::from_secs(seconds)).await;
            assert_eq!(result.is_ok(), is_sent, "after {seconds} s");
        }
    }
}
