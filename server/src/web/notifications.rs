//! The `/notifications` page, where a user sees their mail and can send a note or a report.

use app::pages::{Done, MailRow, Mailbox, Notifications};
use axum::{
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use leptos::view;
use serde::Deserialize;
use words::spoken;

use super::{
    done::DoneQuery,
    home::mail_budget,
    news::KEEP_FOR_BACK,
    page_context::{FormPage, Member},
};
use crate::{
    accounts::{User, Visitor},
    db::{Id, Time},
    error::ActionError,
    http::{Form, Problem, Query},
    mail::{self, Accepted, Mail},
    notifications::{self, Note},
    services::Services,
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
    State(services): State<Services>,
    member: Member,
    Query(done): Query<DoneQuery>,
    Query(paging): Query<Paging>,
) -> Result<Response, Problem> {
    if let Some((news, back)) = done.on_its_own_page(&services.site) {
        return Ok(member.context.show(move || view! { <Done news back /> }).await);
    }
    let mailbox = mailbox(&services, &member, paging.before).await?;
    Ok(member.context.show(move || view! { <Notifications mailbox /> }).await)
}

pub(super) async fn send_note(
    State(services): State<Services>,
    member: Member,
    Visitor { idempotency_key: key, .. }: Visitor,
    Form(typed): Form<Typed>,
) -> Result<Response, Problem> {
    match Note::parse(&typed.subject, &typed.body) {
        Ok(note) => {
            let sent = notifications::send_note(&services, &member.session.actor, &key, note).await;
            answer(&services, &member, sent, typed, "note").await
        }
        Err(invalid) => {
            let form = form_again(mailbox(&services, &member, None).await?, typed);
            Ok((KEEP_FOR_BACK, member.context.show_invalid(invalid, form).await).into_response())
        }
    }
}

pub(super) async fn send_report(
    State(services): State<Services>,
    member: Member,
    Visitor { idempotency_key: key, .. }: Visitor,
) -> Result<Response, Problem> {
    let sent = notifications::send_report(&services, &member.session.actor, &key).await;
    answer(&services, &member, sent, Typed::default(), "report").await
}

async fn answer(
    services: &Services,
    member: &Member,
    sent: Result<Option<Accepted>, ActionError>,
    typed: Typed,
    kind: &str,
) -> Result<Response, Problem> {
    match sent {
        Ok(accepted) => {
            let repeated = if accepted.is_none() { "-repeated" } else { "" };
            Ok(Redirect::to(&format!("/notifications?done={kind}{repeated}")).into_response())
        }
        Err(error) => {
            let form = form_again(mailbox(services, member, None).await?, typed);
            let why = "Not sent: you have had all the mail allowed.";
            let page = member.context.show_action_error(error, why, form).await;
            Ok((KEEP_FOR_BACK, page).into_response())
        }
    }
}

fn form_again(mailbox: Mailbox, Typed { subject, body }: Typed) -> impl FormPage {
    move |message| view! { <Notifications mailbox subject body message /> }
}

async fn mailbox(
    services: &Services,
    member: &Member,
    before: Option<Id>,
) -> sqlx::Result<Mailbox> {
    let User { id, email } = &member.session.actor.user;
    let last_note = mail::last_note(&services.db, email).await?;
    let (mails, next) =
        notifications::history(services, &member.session.actor, before, PAGE_SIZE).await?;
    Ok(Mailbox {
        budget: mail_budget(services, email).await,
        draft_id: format!("{id} {}", last_note.as_ref().map_or("", Id::as_str)),
        mails: mails.iter().map(row).collect(),
        older: next.map(|id| format!("/notifications?before={id}")),
    })
}

fn row(mail: &Mail) -> MailRow {
    let next_try = spoken(mail.due_at.since(Time::now()));
    let detail = match mail.state {
        mail::State::Waiting => Some(format!("Waiting for the limit. Next try in {next_try}.")),
        _ => mail.reason_for_the_user().map(Into::into),
    };
    MailRow {
        subject: mail.subject().into(),
        body: mail.text(),
        when: mail.created_at.to_string(),
        state: mail.state.name(),
        detail,
    }
}
