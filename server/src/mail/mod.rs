//! All outgoing mail. Other modules can send mail only through the functions here, so every mail is
//! checked against the `email` limit, except the test mail of `catraca check`.
//!
//! [`send`] checks the limit at once, because a user is waiting for the result. [`send_link`] and
//! [`notify`] only add to the outbox, and the mail worker checks the limit later. If such a
//! mail is over the limit, it waits until the limit has room.

mod admit;
mod alerts;
mod deliver;
mod failure;
mod kind;
mod layout;
mod letters;
mod merge;
mod order;
mod outbox;
mod relay;
mod transport;
mod worker;

use std::time::Duration;

use self::outbox::Draft;
pub use self::{
    kind::{Kind, Notice, State},
    outbox::{Mail, clean_up, depth, ensure_is_writable, history, last_note, wake, wake_all},
    transport::Transport,
    worker::run as run_worker,
};
use crate::{
    accounts::{Actor, EmailAddress, IdempotencyKey, Visitor, links::Purpose},
    db::{Connection, Time},
    error::ActionError,
    services::Services,
};

/// How long the idempotency key of a note or a report lasts.
const KEY_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// Mail that a signed-in user asked for.
pub enum Requested {
    Note { subject: String, body: String },
    Report { body: String },
}

pub struct Accepted {
    pub mail: Mail,
    /// How many more mails the recipient can get in this window. `None` if nothing is being
    /// counted, as in the outage mode `allow`.
    pub remaining: Option<u32>,
}

/// Spends a point of the `email` limit and stores the mail in the outbox. If the limit refuses,
/// nothing is stored. Returns `None` if an earlier request with this `key` has stored the mail.
pub async fn send(
    services: &Services,
    to: &Actor,
    key: &IdempotencyKey,
    mail: Requested,
) -> Result<Option<Accepted>, ActionError> {
    let (kind, subject, body) = match &mail {
        Requested::Note { subject, body } => (Kind::Note, subject.as_str(), body),
        Requested::Report { body } => (Kind::Report, "", body),
    };
    let draft = Draft { kind, recipient: &to.user.email, subject, body, state: State::Queued };
    let claim = services.limits.email.claim(&to.user.email);
    let key = key.lasting(KEY_LIFETIME);
    let mut accepted = None;
    let sent = key.spend_once(&services.db, claim, async |tx, _, charge| {
        to.ensure_signed_in(tx).await?;
        let remaining = charge.decisions().find_map(|(_, decision)| decision.remaining());
        accepted = Some(Accepted { mail: outbox::insert(tx, draft).await?, remaining });
        Ok(())
    });
    sent.await?;
    Ok(accepted)
}

/// Adds a mail to the outbox. Its link is created later, when the mail is delivered.
pub async fn send_link(
    services: &Services,
    tx: &mut Connection,
    purpose: Purpose,
    to: &EmailAddress,
) -> sqlx::Result<()> {
    add_unchecked(services, tx, purpose.into(), to, "").await
}

/// Adds a notice to the outbox that says `what` the visitor did. The mail worker discards it if
/// `to` has no account.
pub async fn notify(
    services: &Services,
    tx: &mut Connection,
    notice: Notice,
    to: &EmailAddress,
    visitor: &Visitor,
    what: &str,
) -> sqlx::Result<()> {
    let body = &format!("{}: {what} from {}, with {}.\n", Time::now(), visitor.ip.0, visitor.agent);
    add_unchecked(services, tx, notice.into(), to, body).await
}

async fn add_unchecked(
    services: &Services,
    tx: &mut Connection,
    kind: Kind,
    to: &EmailAddress,
    body: &str,
) -> sqlx::Result<()> {
    let draft = Draft { kind, recipient: to, subject: "", body, state: State::New };
    let mail = outbox::insert(tx, draft).await?;
    let (limit, _) = services.limits.email.of(to);
    merge::into_an_earlier_mail(tx, &mail, limit.policy().rate().capacity()).await
}
