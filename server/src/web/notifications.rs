use app::{
    pages::{MailRow, Message, Notifications},
    words::spoken,
};
use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;

use super::{Done, home::quota_budget, screen::Member};
use crate::{
    db::{Id, Time},
    http::{Form, Problem, Query},
    mail::{self, Accepted, Mail, SendError},
    notifications::{self, Note},
    services::App,
};

const PAGE_SIZE: u8 = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Typed {
    subject: String,
    body: String,
}

#[derive(Deserialize)]
pub(super) struct Paging {
    before: Option<Id>,
}

pub(super) async fn show(
    State(app): State<App>,
    member: Member,
    Query(done): Query<Done>,
    Query(paging): Query<Paging>,
) -> Result<Response, Problem> {
    Ok(member
        .screen
        .show(page(&app, &member, paging.before, Typed::default(), done.message()).await?))
}

pub(super) async fn send_note(
    State(app): State<App>,
    member: Member,
    Form(typed): Form<Typed>,
) -> Result<Response, Problem> {
    match Note::parse(&typed.subject, &typed.body) {
        Ok(note) => {
            let sent = notifications::send_note(&app, &member.session.user, note).await;
            answer(&app, &member, sent, typed, "/notifications?done=note").await
        }
        Err(invalid) => {
            let page = page(&app, &member, None, typed, Some(invalid.into())).await?;
            Ok(member.screen.refuse(StatusCode::UNPROCESSABLE_ENTITY, page))
        }
    }
}

pub(super) async fn send_report(
    State(app): State<App>,
    member: Member,
) -> Result<Response, Problem> {
    let sent = notifications::send_report(&app, &member.session.user).await;
    answer(&app, &member, sent, Typed::default(), "/notifications?done=report").await
}

async fn answer(
    app: &App,
    member: &Member,
    sent: Result<Accepted, SendError>,
    typed: Typed,
    next: &str,
) -> Result<Response, Problem> {
    match sent {
        Ok(_) => Ok(Redirect::to(next).into_response()),
        Err(SendError::OverLimit(wait)) => {
            let text = format!(
                "Not sent: you have had all the mail allowed. Try again in {}.",
                spoken(wait)
            );
            Ok(member
                .screen
                .too_many(wait, page(app, member, None, typed, Some(Message::bad(text))).await?))
        }
        Err(SendError::Database(error)) => Err(error.into()),
    }
}

async fn page(
    app: &App,
    member: &Member,
    before: Option<Id>,
    Typed { subject, body }: Typed,
    message: Option<Message>,
) -> sqlx::Result<Notifications> {
    let email = &member.session.user.email;
    let (mails, next) = mail::history(&app.db, email, before, PAGE_SIZE).await?;
    Ok(Notifications {
        budget: quota_budget(&app.limits.email, &email.mailbox_key()).await,
        subject,
        body,
        message,
        mails: mails.iter().map(row).collect(),
        older: next.map(|id| format!("/notifications?before={id}")),
    })
}

fn row(mail: &Mail) -> MailRow {
    let next_try = spoken(mail.due_at.since(Time::now()));
    let detail = match mail.state {
        mail::State::Waiting => Some(format!("Over the limit. Next try in {next_try}.")),
        _ if mail.reason.is_empty() => None,
        mail::State::Failed => Some(mail.reason.clone()),
        _ => Some(format!("Trying again after: {}", mail.reason)),
    };
    MailRow {
        subject: mail.subject().into(),
        body: mail.text(),
        when: mail.created_at.to_string(),
        state: mail.state.name(),
        detail,
    }
}
