//! The mail that a signed-in user can ask for: a note to themselves, or a report.

use crate::{
    accounts::{Actor, IdempotencyKey, activity},
    db::Id,
    error::{ActionError, Invalid, one_line},
    mail::{self, Accepted, Mail, Requested, State},
    services::Services,
};

const LEFT_OUT: &str = "A report lists sign-ins, sign-outs, unlocks, and changes to the password and \
    to API tokens: the newest 50, from the last 90 days. It leaves out everything else, such as \
    failed sign-ins, locks, requests for links, mail and API calls.";

pub struct Note {
    subject: String,
    body: String,
}

impl Note {
    pub fn parse(subject: &str, body: &str) -> Result<Self, Invalid> {
        let subject = one_line("subject", subject, 200)?;
        // Browsers send each line break as two characters.
        let body = body.replace("\r\n", "\n").replace('\r', "\n");
        if body.contains('\0') {
            return Err(Invalid::new("body", "The note's body cannot hold a NUL."));
        }
        if body.chars().count() > 10_000 {
            return Err(Invalid::new("body", "The note's body is over 10,000 characters."));
        }
        Ok(Self { subject, body })
    }
}

pub async fn send_note(
    services: &Services,
    actor: &Actor,
    key: &IdempotencyKey,
    note: Note,
) -> Result<Option<Accepted>, ActionError> {
    mail::send(services, actor, key, Requested::Note { subject: note.subject, body: note.body })
        .await
}

pub async fn send_report(
    services: &Services,
    actor: &Actor,
    key: &IdempotencyKey,
) -> Result<Option<Accepted>, ActionError> {
    let entries = activity::recent(&services.db, &actor.user).await?;
    let lines =
        entries.iter().map(|e| format!("{}: {} from {}.\n", e.created_at, e.what, e.address));
    let listed: String = match entries.len() {
        0 => "There is nothing to list.\n".into(),
        _ => lines.collect(),
    };
    let body = format!("{listed}\n{LEFT_OUT}");
    mail::send(services, actor, key, Requested::Report { body }).await
}

/// Returns one page of the mail to the user, newest first, and the `before` value that fetches the
/// next page.
pub async fn history(
    services: &Services,
    actor: &Actor,
    before: Option<Id>,
    limit: u8,
) -> sqlx::Result<(Vec<Mail>, Option<Id>)> {
    let email = &actor.user.email;
    let (mut mails, next) = mail::history(&services.db, email, before, limit).await?;
    // The `email` limit can have room before a waiting mail is due, for example after it was reset.
    // In that case the mail is rescheduled, and is no longer shown as waiting.
    let is_waiting = |mail: &Mail| mail.state == State::Waiting;
    let (limit, mailbox) = services.limits.email.of(email);
    if mails.iter().any(is_waiting) && limit.peek(&mailbox).await.is_allowed() {
        mail::wake(&services.db, email).await?;
        mails.iter_mut().filter(|mail| is_waiting(mail)).for_each(|mail| mail.state = State::New);
    }
    Ok((mails, next))
}
