//! Asking for an emailed link, and finishing one.

use app::{
    Page,
    pages::{AskForLink, DeadLink, EnterCode, FinishLink, LinkKind, LinkSent, Message},
};
use axum::{
    Extension,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;

use super::{Screen, login::welcome, once::LivesAt};
use crate::{
    accounts::{
        BrowserCookie, EmailAddress, Secret, Visitor,
        links::{Code, Proof, Purpose},
    },
    auth::recovery::{self, RecoveryError},
    error::NotDone,
    http::{Form, Path, Problem, cookies},
    services::Services,
};

/// The fields of all these forms.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    email: String,
    password: String,
    code: String,
}

/// The form, or with `?sent` the page that follows it.
pub(super) async fn show_request_form(
    State(services): State<Services>,
    screen: Screen,
    headers: HeaderMap,
    uri: Uri,
    Extension(purpose): Extension<Purpose>,
) -> Response {
    match (purpose.into(), cookies::email(&services.site, &headers)) {
        (purpose, Some(email)) if uri.query() == Some("sent") => {
            screen.show(LinkSent { purpose, email })
        }
        (purpose, email) => {
            screen.show(AskForLink { purpose, email: email.unwrap_or_default(), message: None })
        }
    }
}

pub(super) async fn request(
    State(services): State<Services>,
    screen: Screen,
    visitor: Visitor,
    Extension(purpose): Extension<Purpose>,
    Form(Fields { email, .. }): Form<Fields>,
) -> Response {
    let asked = match email.parse() {
        Ok(address) => recovery::ask_for_link(&services, &visitor, purpose, &address).await,
        Err(invalid) => Err(RecoveryError::Invalid(invalid)),
    };
    let kept = cookies::keep_email(&services.site, &email);
    let page = match asked {
        Ok(()) => {
            let lives_at = Extension(LivesAt(format!("/{}?sent", purpose.name())));
            (
                lives_at,
                screen.show(LinkSent { purpose: purpose.into(), email: email.trim().into() }),
            )
                .into_response()
        }
        Err(error) => {
            refuse(&screen, error, |message| AskForLink { purpose: purpose.into(), email, message })
        }
    };
    (kept, page).into_response()
}

/// Changes nothing and spends nothing, since mail scanners open links.
pub(super) async fn show_link(
    State(services): State<Services>,
    screen: Screen,
    Extension(purpose): Extension<Purpose>,
    Path(secret): Path<String>,
) -> Result<Response, Problem> {
    Ok(match proof(purpose, &secret).holder(&services.db).await? {
        Some(email) => screen.show(FinishLink {
            purpose: purpose.into(),
            email: email.to_string(),
            message: None,
        }),
        None => screen.refuse(StatusCode::GONE, DeadLink(purpose.into())),
    })
}

pub(super) async fn finish(
    State(services): State<Services>,
    screen: Screen,
    visitor: Visitor,
    Extension(purpose): Extension<Purpose>,
    Path(secret): Path<String>,
    headers: HeaderMap,
    form: Result<Form<Fields>, Problem>,
) -> Result<Response, Problem> {
    let proof = proof(purpose, &secret);
    let finished = match purpose {
        // It has no fields, so it needs no body.
        Purpose::Unlock => recovery::unlock(&services, &visitor, &proof)
            .await
            .map(|done| unlocked(&services, done)),
        Purpose::Signup | Purpose::Reset => {
            let chosen =
                recovery::choose_password(&services, &visitor, purpose, &proof, &form?.0.password)
                    .await;
            chosen.map(|signed_in| welcome(&services.site, &headers, signed_in))
        }
    };
    match finished {
        Ok(response) => Ok(response),
        Err(RecoveryError::DeadLink) => {
            Ok(screen.refuse(StatusCode::GONE, DeadLink(purpose.into())))
        }
        Err(error) => {
            let email = proof
                .holder(&services.db)
                .await?
                .map_or("your account".into(), |email| email.to_string());
            Ok(refuse(&screen, error, |message| FinishLink {
                purpose: purpose.into(),
                email,
                message,
            }))
        }
    }
}

pub(super) async fn show_code_form(screen: Screen) -> Response {
    screen.show(EnterCode::default())
}

pub(super) async fn submit_code(
    State(services): State<Services>,
    screen: Screen,
    visitor: Visitor,
    Form(Fields { code, .. }): Form<Fields>,
) -> Response {
    let tried = match Code::parse(&code) {
        Ok(code) => recovery::unlock(&services, &visitor, &Proof::code(&code)).await,
        Err(invalid) => Err(RecoveryError::Invalid(invalid)),
    };
    match tried {
        Ok(done) => unlocked(&services, done),
        Err(error) => refuse(&screen, error, |message| EnterCode { code, message }),
    }
}

/// A link that was cut short is looked up like any other, as one that nobody holds.
fn proof(purpose: Purpose, secret: &str) -> Proof {
    Proof::link(purpose, &Secret::parse(secret).unwrap_or_else(Secret::generate))
}

/// Keeps the email too, so that `/login` is about the account that was unlocked.
fn unlocked(services: &Services, (email, known_as): (EmailAddress, BrowserCookie)) -> Response {
    let site = &services.site;
    let kept = cookies::keep_email(site, email.as_str());
    (cookies::remember(site, &known_as), kept, Redirect::to("/login?done=unlocked")).into_response()
}

/// Shows the form again, with the reason.
fn refuse<P: Page>(
    screen: &Screen,
    error: RecoveryError,
    form: impl FnOnce(Option<Message>) -> P,
) -> Response {
    match error {
        RecoveryError::Invalid(invalid) => {
            screen.refuse(StatusCode::UNPROCESSABLE_ENTITY, form(Some(invalid.into())))
        }
        RecoveryError::DeadLink => {
            let text = "That code has expired, has been used, or was mistyped.";
            screen.refuse(StatusCode::GONE, form(Some(Message::about("code", text))))
        }
        RecoveryError::NotDone(error) => {
            let why = match &error {
                NotDone::OverLimit(refusal) if refusal.policies().any(|name| name == "signup") => {
                    "A lot of people are signing up just now."
                }
                _ => "Your network has asked for or tried a lot of links.",
            };
            screen.show_not_done(error, why, form)
        }
    }
}

impl From<Purpose> for LinkKind {
    fn from(purpose: Purpose) -> Self {
        match purpose {
            Purpose::Signup => Self::Signup,
            Purpose::Reset => Self::Reset,
            Purpose::Unlock => Self::Unlock,
        }
    }
}
