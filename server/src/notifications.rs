//! The mail that a signed-in user can ask for: a note to themselves, or a report.

use crate::{
    accounts::{Actor, activity},
    error::{Invalid, NotDone, one_line},
    mail::{self, Accepted, Requested},
    services::Services,
};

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
    note: Note,
) -> Result<Accepted, NotDone> {
    mail::send(services, actor, Requested::Note { subject: note.subject, body: note.body }).await
}

pub async fn send_report(services: &Services, actor: &Actor) -> Result<Accepted, NotDone> {
    let entries = activity::recent(&services.db, &actor.user).await?;
    let lines =
        entries.iter().map(|e| format!("{}: {} from {}.\n", e.created_at, e.what, e.address));
    let body = match entries.len() {
        0 => "Nothing has been done with your account in the last 90 days.".into(),
        _ => lines.collect(),
    };
    mail::send(services, actor, Requested::Report { body }).await
}
