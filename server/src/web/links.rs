//! Asking for an emailed link, and finishing one.

use app::{
    Page,
    pages::{AskForLink, DeadLink, EnterCode, FinishLink, LinkKind, LinkSent, Message},
};
use axum::{
    Extension,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;

use super::Screen;
use crate::{
    accounts::{
        BrowserCookie, Secret, Visitor,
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

pub(super) async fn show_request_form(
    screen: Screen,
    Extension(purpose): Extension<Purpose>,
) -> Response {
    screen.show(AskForLink { purpose: purpose.into(), email: String::new(), message: None })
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
    match asked {
        Ok(()) => screen.show(LinkSent { purpose: purpose.into(), email: email.trim().into() }),
        Err(error) => {
            refuse(&screen, error, |message| AskForLink { purpose: purpose.into(), email, message })
        }
    }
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
    form: Result<Form<Fields>, Problem>,
) -> Result<Response, Problem> {
    let proof = proof(purpose, &secret);
    let finished = match purpose {
        // It has no fields, so it needs no body.
        Purpose::Unlock => recovery::unlock(&services, &visitor, &proof)
            .await
            .map(|known| unlocked(&services, &known)),
        Purpose::Signup | Purpose::Reset => {
            let chosen =
                recovery::choose_password(&services, &visitor, purpose, &proof, &form?.0.password)
                    .await;
            chosen.map(|signed_in| {
                (cookies::sign_in(&services.site, signed_in), Redirect::to("/")).into_response()
            })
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
        Ok(known_as) => unlocked(&services, &known_as),
        Err(error) => refuse(&screen, error, |message| EnterCode { code, message }),
    }
}

/// A link that was cut short is looked up like any other, as one that nobody holds.
fn proof(purpose: Purpose, secret: &str) -> Proof {
    Proof::link(purpose, &Secret::parse(secret).unwrap_or_else(Secret::generate))
}

fn unlocked(services: &Services, known_as: &BrowserCookie) -> Response {
    (cookies::remember(&services.site, known_as), Redirect::to("/login?done=unlocked"))
        .into_response()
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
