//! The one gate for mail. The outbox and the transport are private to this module, so no mail
//! leaves without having spent from the `email` limit.
//!
//! [`send`] asks the limit at once, for a user who is waiting for the answer. [`send_link`] and
//! [`notify`] only write a row, and the worker asks: over the limit, those wait rather than vanish.

mod admit;
mod deliver;
mod kind;
mod layout;
mod letters;
mod outbox;
mod transport;
mod worker;

use std::time::Duration;

use app::pages::Purpose;
use sqlx::{Any, Executor};

use self::outbox::Draft;
pub use self::{
    kind::{Kind, Notice, State},
    outbox::{Mail, clean_up, depth, history},
    transport::Transport,
    worker::run as run_worker,
};
use crate::{
    accounts::{EmailAddress, User, Visitor},
    db::{Db, Time},
    services::App,
};

/// Mail that a signed-in user asked for.
pub enum Requested {
    Note { subject: String, body: String },
    Report { body: String },
}

pub struct Accepted {
    pub mail: Mail,
    /// How many more the recipient can get in this window. `None` while Redis is down.
    pub remaining: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("the recipient's limit is spent for {0:?}")]
    OverLimit(Duration),
    #[error(transparent)]
    Database(#[from] sqlx::Error),
}

/// Commits the mail to the outbox, or refuses it and stores nothing.
pub async fn send(app: &App, to: &User, mail: Requested) -> Result<Accepted, SendError> {
    let decision = app.limits.email.consume(&to.email.mailbox_key()).await;
    if let Some(wait) = decision.retry_after() {
        return Err(SendError::OverLimit(wait));
    }
    let (kind, subject, body) = match &mail {
        Requested::Note { subject, body } => (Kind::Note, subject.as_str(), body),
        Requested::Report { body } => (Kind::Report, "", body),
    };
    let draft = Draft { kind, recipient: &to.email, subject, body, state: State::Queued };
    Ok(Accepted { mail: outbox::insert(&app.db, draft).await?, remaining: decision.remaining() })
}

pub async fn send_link(db: &Db, purpose: Purpose, to: &EmailAddress) -> sqlx::Result<()> {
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
