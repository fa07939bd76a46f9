//! The one gate for mail. The outbox and the transport are private to this module, so no mail
//! leaves without having spent from the `email` limit, except the test mail of `catraca check`.
//!
//! [`send`] asks the limit at once, for a user who is waiting for the answer. [`send_link`] and
//! [`notify`] only write a row, and the worker asks: over the limit, those wait rather than vanish.

mod admit;
mod alerts;
mod deliver;
mod failure;
mod kind;
mod layout;
mod letters;
mod order;
mod outbox;
mod relay;
mod transport;
mod worker;

use sqlx::{Any, Executor};

use self::outbox::Draft;
pub use self::{
    kind::{Kind, Notice, State},
    outbox::{Mail, clean_up, depth, history, wake},
    transport::Transport,
    worker::run as run_worker,
};
use crate::{
    accounts::{
        Actor, EmailAddress, IdempotencyKey, Visitor, idempotency::MAIL_KEY_LIFETIME,
        links::Purpose,
    },
    db::{Connection, Db, Time},
    error::{Fault, NotDone, refund_if_failed},
    services::Services,
};

/// Mail that a signed-in user asked for.
pub enum Requested {
    Note { subject: String, body: String },
    Report { body: String },
}

pub struct Accepted {
    pub mail: Mail,
    /// How many more the recipient can get in this window. `None` while nothing is counted.
    pub remaining: Option<u32>,
}

/// Commits the mail to the outbox, or refuses it and stores nothing.
pub async fn send(
    services: &Services,
    to: &Actor,
    key: &IdempotencyKey,
    mail: Requested,
) -> Result<Accepted, NotDone> {
    let charge = services.limits.email.claim(&to.user.email.mailbox_key()).spend().await?;
    let remaining = charge.decisions().find_map(|(_, decision)| decision.remaining());
    let mail = refund_if_failed([charge], store(&services.db, to, key, &mail).await).await?;
    Ok(Accepted { mail, remaining })
}

async fn store(db: &Db, to: &Actor, key: &IdempotencyKey, mail: &Requested) -> Result<Mail, Fault> {
    let (kind, subject, body) = match mail {
        Requested::Note { subject, body } => (Kind::Note, subject.as_str(), body),
        Requested::Report { body } => (Kind::Report, "", body),
    };
    let draft = Draft { kind, recipient: &to.user.email, subject, body, state: State::Queued };
    let mut tx = to.begin(db).await?;
    key.record(&mut *tx, MAIL_KEY_LIFETIME).await?;
    let mail = outbox::insert(&mut *tx, draft).await?;
    tx.commit().await?;
    Ok(mail)
}

pub async fn send_link(
    db: &mut Connection,
    purpose: Purpose,
    to: &EmailAddress,
) -> sqlx::Result<()> {
    let draft =
        Draft { kind: purpose.into(), recipient: to, subject: "", body: "", state: State::New };
    outbox::insert(db, draft).await.map(drop)
}

/// Tells the owner of `to`, if there is one, `what` the visitor did.
pub async fn notify(
    db: impl Executor<'_, Database = Any>,
    notice: Notice,
    to: &EmailAddress,
    visitor: &Visitor,
    what: &str,
) -> sqlx::Result<()> {
    let body = &format!("{}: {what} from {}, with {}.\n", Time::now(), visitor.ip.0, visitor.agent);
    let draft = Draft { kind: notice.into(), recipient: to, subject: "", body, state: State::New };
    outbox::insert(db, draft).await.map(drop)
}
