//! The API's operations on mail: listing the caller's mail, and sending a note or a report.

use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::caller::Caller;
use crate::{
    accounts::IdempotencyKey,
    db::Id,
    error::{ActionError, Invalid},
    http::{Json, Problem, Query},
    mail::{Accepted, Mail},
    notifications::{self, Note},
    services::Services,
};

type Answer = Result<Response, Problem>;

#[derive(Deserialize, ToSchema)]
#[schema(examples(json!({ "subject": "Hello", "body": "A note to myself." })))]
pub(super) struct NewNote {
    /// One line, of up to 200 characters.
    #[schema(min_length = 1, max_length = 200, pattern = r"^[^\x00-\x08\x0A-\x1F\x7F-\x9F]*$")]
    subject: String,
    /// Plain text, of up to 10,000 characters.
    #[schema(max_length = 10_000, pattern = r"^[^\x00]*$")]
    body: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// To get the next page, pass the value of `next` from the previous response.
    #[param(value_type = Option<String>, format = "uuid", nullable = false)]
    before: Option<Id>,
    /// How many mails to return, from 1 to 100. The default is 20.
    #[param(value_type = Option<u8>, minimum = 1, maximum = 100, nullable = false)]
    limit: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Notification {
    /// The mail's id. Sorting by id puts older mails first.
    #[schema(format = "uuid")]
    id: String,
    /// The kind of mail: `note`, `report`, `signup`, `reset`, `unlock`, `new_browser`, `unlocked`,
    /// `new_token`, `password_changed` or `locked`.
    kind: &'static str,
    /// The mail's subject line.
    subject: String,
    /// The text of the note, report or notice. Empty for a sign-up, reset or unlock mail.
    body: String,
    /// `waiting` (until the `email` limit allows it), `queued` (for delivery), `sent` or `failed`.
    state: &'static str,
    /// Why the last delivery failed, if it did. It quotes the mail server only if that refused
    /// this mail's recipient or content.
    reason: Option<String>,
    /// When the mail was created, in RFC 3339 format.
    #[schema(format = DateTime)]
    created_at: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ActionSecrets {
    #[serde(flatten)]
    notification: Notification,
    /// How many more mails the `email` limit allows now. Null while mail is not being counted,
    /// which can happen when Redis is down.
    mails_left: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Notifications {
    /// The mails on this page, newest first.
    notifications: Vec<Notification>,
    /// Pass this value as `before` to get the next page. Null on the last page.
    next: Option<String>,
}

/// Lists the mails addressed to the caller, with the delivery state of each.
#[utoipa::path(
    get, path = "/api/v1/notifications", operation_id = "listNotifications",
    security(("token" = [])), params(Paging),
    responses(
        (status = OK, description = "One page.", body = Notifications),
        (status = BAD_REQUEST, description = "`before` cannot be read."),
        (status = UNPROCESSABLE_ENTITY, description = "`limit` is no number from 1 to 100."),
    ),
)]
pub(super) async fn list(
    State(services): State<Services>,
    Caller(actor): Caller,
    Query(paging): Query<Paging>,
) -> Result<axum::Json<Notifications>, Problem> {
    let Ok(limit @ 1..=100) = paging.limit.map_or(Ok(20), |limit| limit.trim().parse()) else {
        return Err(Invalid::new("limit", "The limit must be from 1 to 100.").into());
    };
    let (mails, next) = notifications::history(&services, &actor, paging.before, limit).await?;
    let notifications = mails.iter().map(Notification::from).collect();
    Ok(axum::Json(Notifications { notifications, next: next.map(|id| id.to_string()) }))
}

/// Mails the caller a note.
#[utoipa::path(
    post, path = "/api/v1/notifications", operation_id = "sendNote",
    security(("token" = [])), request_body = NewNote,
    responses(
        (status = ACCEPTED, description = "The mail is in the outbox.", body = ActionSecrets),
        (status = TOO_MANY_REQUESTS, description = "Over the `email` or the `api` limit. Nothing was stored."),
    ),
)]
pub(super) async fn send_note(
    State(services): State<Services>,
    Caller(actor): Caller,
    Json(sent): Json<NewNote>,
) -> Answer {
    let note = Note::parse(&sent.subject, &sent.body)?;
    answer(notifications::send_note(&services, &actor, &IdempotencyKey::none(), note).await)
}

/// Mails the caller a report of recent account activity.
#[utoipa::path(
    post, path = "/api/v1/reports", operation_id = "sendReport", security(("token" = [])),
    responses(
        (status = ACCEPTED, description = "The mail is in the outbox.", body = ActionSecrets),
        (status = TOO_MANY_REQUESTS, description = "Over the `email` or the `api` limit. Nothing was stored."),
    ),
)]
pub(super) async fn send_report(State(services): State<Services>, Caller(actor): Caller) -> Answer {
    answer(notifications::send_report(&services, &actor, &IdempotencyKey::none()).await)
}

fn answer(sent: Result<Option<Accepted>, ActionError>) -> Answer {
    match sent {
        Ok(Some(Accepted { mail, remaining })) => {
            let secrets = ActionSecrets { notification: (&mail).into(), mails_left: remaining };
            Ok((StatusCode::ACCEPTED, axum::Json(secrets)).into_response())
        }
        // API calls have no idempotency key, so this does not occur.
        Ok(None) => Err(Problem::new(StatusCode::CONFLICT, "That has been sent already.")),
        Err(ActionError::OverLimit(refusal)) => Ok(refusal.into_response()),
        Err(ActionError::Fault(fault)) => Err(fault.into()),
    }
}

impl From<&Mail> for Notification {
    fn from(mail: &Mail) -> Self {
        Self {
            id: mail.id.to_string(),
            kind: mail.kind.name(),
            subject: mail.subject().into(),
            body: mail.text(),
            state: mail.state.name(),
            reason: mail.reason_for_the_user().map(Into::into),
            created_at: mail.created_at.rfc3339(),
        }
    }
}
