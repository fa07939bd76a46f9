//! Adds, lists and deletes rows of the `outbox` table. `admit.rs`, `merge.rs` and `deliver.rs`
//! change them.

use std::time::Duration;

use sqlx::{Any, AssertSqlSafe, Executor};

use super::{Kind, State, failure::Blame};
use crate::{
    accounts::EmailAddress,
    db::{Connection, Db, Id, Rows, Time, page},
};

/// The limiter briefly remembers a refusal, so an instance may keep refusing a key for up to this
/// long after its count was changed elsewhere. `wake` delays mail by this much to allow for that.
pub(super) const REFUSALS_LINGER: Duration = Duration::from_secs(2);

/// How long a row is reserved for the worker that took it. If that worker crashes, another can take
/// the row after this time.
pub(super) const LEASE: Duration = Duration::from_secs(15);

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, sqlx::FromRow)]
pub struct Mail {
    pub id: Id,
    #[sqlx(try_from = "String")]
    pub kind: Kind,
    #[sqlx(try_from = "String")]
    pub state: State,
    pub created_at: Time,
    pub due_at: Time,
    pub(super) recipient: EmailAddress,
    pub(super) subject: String,
    pub(super) body: String,
    /// How many requests or events were merged into this mail.
    pub(super) events: i64,
    pub(super) attempts: i64,
    /// Why the last delivery failed. It can hold details of the operator's account at the relay.
    pub(super) reason: String,
    /// The name of that failure's `Blame`.
    blame: String,
    pub(super) queued_at: Time,
}

impl Mail {
    /// Why the last delivery failed, if it did, in words that the recipient may read.
    pub fn reason_for_the_user(&self) -> Option<&str> {
        match self.state {
            _ if self.reason.is_empty() => None,
            _ if self.blame == <&str>::from(Blame::ThisMail) => Some(&self.reason),
            State::Failed => Some("This site could not send the mail."),
            _ => Some("This site could not send the mail yet, and will try again."),
        }
    }

    /// Masks the recipient's address in an SMTP reply, so that the reply can be logged. Servers
    /// often quote the address that they refuse.
    pub(super) fn masked(&self, reply: &str) -> String {
        reply.replace(self.recipient.as_str(), &self.recipient.masked())
    }
}

pub(super) struct Draft<'a> {
    pub kind: Kind,
    pub recipient: &'a EmailAddress,
    pub subject: &'a str,
    pub body: &'a str,
    pub state: State,
}

pub(super) async fn insert(db: &mut Connection, draft: Draft<'_>) -> sqlx::Result<Mail> {
    sqlx::query_as(
        "INSERT INTO outbox (id, kind, recipient, mailbox, subject, body, state, created_at, queued_at, due_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8, $8) RETURNING *",
    )
    .bind(Id::generate())
    .bind(draft.kind.name())
    .bind(draft.recipient)
    .bind(draft.recipient.mailbox())
    .bind(draft.subject)
    .bind(draft.body)
    .bind(<&str>::from(draft.state))
    .bind(Time::now())
    .fetch_one(db)
    .await
}

/// Returns one page of the mail to `recipient`, newest first, and the `before` value that fetches
/// the next page.
pub async fn history(
    db: &Db,
    recipient: &EmailAddress,
    before: Option<Id>,
    limit: u8,
) -> sqlx::Result<(Vec<Mail>, Option<Id>)> {
    let mails: Vec<Mail> = sqlx::query_as(
        "SELECT * FROM outbox WHERE recipient = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
    )
    .bind(recipient)
    .bind(before.unwrap_or_else(Id::last))
    .bind(i64::from(limit) + 1)
    .fetch_all(db)
    .await?;
    Ok(page(mails, limit, |mail| &mail.id))
}

/// The id of the newest note to `recipient`.
pub async fn last_note(db: &Db, recipient: &EmailAddress) -> sqlx::Result<Option<Id>> {
    let select = sqlx::query_scalar(
        "SELECT id FROM outbox WHERE recipient = $1 AND kind = 'note' ORDER BY id DESC LIMIT 1",
    );
    select.bind(recipient).fetch_optional(db).await
}

/// Makes the mail that waits for the mailbox of `recipient` due soon, so that the worker checks the limit for
/// it again. This is needed when the limit may have room earlier than expected, as after an unlock.
pub async fn wake(db: &Db, recipient: &EmailAddress) -> sqlx::Result<()> {
    let wake = sqlx::query(
        "UPDATE outbox SET due_at = $2 WHERE mailbox = $1 AND state = 'waiting' AND due_at > $2",
    );
    wake.bind(recipient.mailbox()).bind(Time::now() + REFUSALS_LINGER).execute(db).await.map(drop)
}

/// Does what [`wake`] does, for all mailboxes.
pub async fn wake_all(db: &Db) -> sqlx::Result<()> {
    let (condition, times) =
        ("state = 'waiting' AND due_at > $1", &[Time::now() + REFUSALS_LINGER]);
    Rows { table: "outbox", key: "id", condition, times }.update(db, "due_at = $1").await
}

/// Fails if the outbox cannot be changed. It changes no row.
pub async fn ensure_is_writable(db: impl Executor<'_, Database = Any>) -> sqlx::Result<()> {
    db.execute("UPDATE outbox SET due_at = due_at WHERE id = ''").await.map(drop)
}

/// How many mails are in `state`.
pub async fn depth(db: &Db, state: State) -> sqlx::Result<i64> {
    let count =
        format!("SELECT COUNT(*) FROM outbox WHERE {} AND state = $1", Kind::sql_for_any_kind());
    sqlx::query_scalar(AssertSqlSafe(count)).bind(<&str>::from(state)).fetch_one(db).await
}

/// Deletes sent and failed mail after 90 days, except notes, which the user wrote. Waiting sign-ups
/// are deleted after one day, because anyone can pile them up without having an account.
pub async fn clean_up(db: &Db) -> sqlx::Result<()> {
    let condition = "(state IN ('sent', 'failed') AND kind <> 'note' AND created_at < $1)
        OR (state = 'waiting' AND kind = 'signup' AND created_at < $2)";
    let times = &[Time::now() - 90 * DAY, Time::now() - DAY];
    Rows { table: "outbox", key: "id", condition, times }.delete(db).await
}
