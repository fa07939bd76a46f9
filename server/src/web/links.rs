//! Asking for an emailed link, and finishing one.

use app::{
    Page,
    pages::{AskForLink, DeadLink, EnterCode, FinishLink, LinkSent, Message, Purpose},
    words::spoken,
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
        links::{Code, Proof},
        recovery::{self, RecoveryError},
    },
    http::{Form, Path, Problem, cookies},
    services::App,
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
    screen.show(AskForLink { purpose, email: String::new(), message: None })
}

pub(super) async fn request(
    State(app): State<App>,
    screen: Screen,
    visitor: Visitor,
    Extension(purpose): Extension<Purpose>,
    Form(Fields { email, .. }): Form<Fields>,
) -> Response {
    let asked = match email.parse() {
        Ok(address) => recovery::ask_for_link(&app, &visitor, purpose, &address).await,
        Err(invalid) => Err(RecoveryError::Invalid(invalid)),
    };
    match asked {
        Ok(()) => screen.show(LinkSent { purpose, email: email.trim().into() }),
        Err(error) => refuse(&screen, error, |message| AskForLink { purpose, email, message }),
    }
}

/// Changes nothing and spends nothing, since mail scanners open links.
pub(super) async fn show_link(
    State(app): State<App>,
    screen: Screen,
    Extension(purpose): Extension<Purpose>,
    Path(secret): Path<String>,
) -> Result<Response, Problem> {
    Ok(match proof(purpose, &secret).holder(&app.db).await? {
        Some(email) => screen.show(FinishLink { purpose, email: email.to_string(), message: None }),
        None => screen.refuse(StatusCode::GONE, DeadLink(purpose)),
    })
}

pub(super) async fn finish(
    State(app): State<App>,
    screen: Screen,
    visitor: Visitor,
    Extension(purpose): Extension<Purpose>,
    Path(secret): Path<String>,
    form: Result<Form<Fields>, Problem>,
) -> Result<Response, Problem> {
    let proof = proof(purpose, &secret);
    let finished = match purpose {
        // It has no fields, so it needs no body.
        Purpose::Unlock => {
            recovery::unlock(&app, &visitor, &proof).await.map(|known| unlocked(&app, &known))
        }
        Purpose::Signup | Purpose::Reset => {
            let chosen =
                recovery::choose_password(&app, &visitor, purpose, &proof, &form?.0.password).await;
            chosen.map(|signed_in| {
                (cookies::sign_in(&app.site, signed_in), Redirect::to("/")).into_response()
            })
        }
    };
    match finished {
        Ok(response) => Ok(response),
        Err(RecoveryError::DeadLink) => Ok(screen.refuse(StatusCode::GONE, DeadLink(purpose))),
        Err(error) => {
            let email = proof
                .holder(&app.db)
                .await?
                .map_or("your account".into(), |email| email.to_string());
            Ok(refuse(&screen, error, |message| FinishLink { purpose, email, message }))
        }
    }
}

pub(super) async fn show_code_form(screen: Screen) -> Response {
    screen.show(EnterCode::default())
}

pub(super) async fn submit_code(
    State(app): State<App>,
    screen: Screen,
    visitor: Visitor,
    Form(Fields { code, .. }): Form<Fields>,
) -> Response {
    let tried = match Code::parse(&code) {
        Ok(code) => recovery::unlock(&app, &visitor, &Proof::code(&code)).await,
        Err(invalid) => Err(RecoveryError::Invalid(invalid)),
    };
    match tried {
        Ok(known_as) => unlocked(&app, &known_as),
        Err(error) => refuse(&screen, error, |message| EnterCode { code, message }),
    }
}

/// A link that was cut short is looked up like any other, as one that nobody holds.
fn proof(purpose: Purpose, secret: &str) -> Proof {
    Proof::link(purpose, &Secret::parse(secret).unwrap_or_else(Secret::generate))
}

fn unlocked(app: &App, known_as: &BrowserCookie) -> Response {
    (cookies::remember(&app.site, known_as), Redirect::to("/login?done=unlocked")).into_response()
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
        RecoveryError::TooMany(wait) => {
            let text = format!(
                "Your network has asked for or tried a lot of links. Try again in {}.",
                spoken(wait)
            );
            screen.too_many(wait, form(Some(Message::bad(text))))
        }
        RecoveryError::Fault(fault) => screen.excuse(fault, form),
    }
}
