//! Asking for an emailed link, and finishing one.

use app::{
    Page,
    pages::{AskForLink, DeadLink, EnterCode, FinishLink, LinkKind, LinkSent, Message, UsedLink},
};
use axum::{
    Extension,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use axum_extra::extract::CookieJar;
use serde::Deserialize;
use url::form_urlencoded::byte_serialize;

use super::{Screen, login::welcome};
use crate::{
    accounts::{
        EmailAddress, Secret, Visitor,
        links::{Code, Proof, Purpose},
    },
    auth::{
        Admission,
        recovery::{self, RecoveryError},
    },
    error::NotDone,
    http::{Form, Path, Problem, Query, cookies},
    services::{Services, Site},
};

/// The fields of all these forms.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    email: String,
    password: String,
    code: String,
}

#[derive(Deserialize)]
pub(super) struct Sent {
    /// The address that a link was asked for.
    sent: Option<String>,
}

/// The form, or with `?sent=EMAIL` the page that follows it.
pub(super) async fn show_request_form(
    State(services): State<Services>,
    screen: Screen,
    headers: HeaderMap,
    Query(Sent { sent }): Query<Sent>,
    Extension(purpose): Extension<Purpose>,
) -> Response {
    let purpose = purpose.into();
    if let Some(email) = sent.filter(|email| email.parse::<EmailAddress>().is_ok()) {
        return screen.show(LinkSent { purpose, email });
    }
    let email = cookies::email(&services.site, &headers).unwrap_or_default();
    screen.show(AskForLink { purpose, email, message: None })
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
        Ok(()) if visitor.is_browser_post() => {
            let email: String = byte_serialize(email.trim().as_bytes()).collect();
            screen.redirect(&format!("/{}?sent={email}", purpose.name()))
        }
        Ok(()) => screen.show(LinkSent { purpose: purpose.into(), email: email.trim().into() }),
        Err(error) => {
            refuse(&screen, error, |message| AskForLink { purpose: purpose.into(), email, message })
        }
    };
    (kept, page).into_response()
}

/// Stores nothing and spends nothing, since mail scanners open links.
pub(super) async fn show_link(
    State(services): State<Services>,
    screen: Screen,
    visitor: Visitor,
    Extension(purpose): Extension<Purpose>,
    Path(secret): Path<String>,
) -> Result<Response, Problem> {
    let db = &services.db;
    let proof = proof(purpose, &secret);
    let purpose = purpose.into();
    if let Some(email) = proof.holder(db).await? {
        return Ok(screen.show(FinishLink { purpose, email: email.to_string(), message: None }));
    }
    let Some(admission) = Admission::find(db, &visitor, &proof.idempotency_key(&visitor)).await?
    else {
        return Ok(screen.refuse(StatusCode::GONE, DeadLink(purpose)));
    };
    // This browser has used the link, but the answer with its cookies may not have reached it.
    let is_signed_in = admission.session.is_some();
    let screen = if is_signed_in { screen.signing_in() } else { screen };
    let page = UsedLink { purpose, email: admission.email.to_string(), is_signed_in };
    Ok((admission_cookies(&services.site, &admission), screen.show(page)).into_response())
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
        Purpose::Unlock => recovery::unlock(&services, &visitor, &proof).await,
        Purpose::Signup | Purpose::Reset => {
            recovery::choose_password(&services, &visitor, purpose, &proof, &form?.0.password).await
        }
    };
    let site = &services.site;
    match finished {
        Ok(admission) if purpose == Purpose::Unlock => Ok(unlocked(site, &screen, &admission)),
        // A repeat may have had another password in it. The link's page says that the earlier
        // one was kept.
        Ok(admission) if admission.is_repeat => {
            let page = screen.redirect(&format!("/{}/{secret}", purpose.name()));
            Ok((admission_cookies(site, &admission), page).into_response())
        }
        Ok(admission) => Ok(welcome(site, &screen, &headers, &admission)),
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
        Ok(admission) => unlocked(&services.site, &screen, &admission),
        Err(error) => refuse(&screen, error, |message| EnterCode { code, message }),
    }
}

/// A link that was cut short is looked up like any other, as one that nobody holds.
fn proof(purpose: Purpose, secret: &str) -> Proof {
    Proof::link(purpose, &Secret::parse(secret).unwrap_or_else(Secret::generate))
}

fn unlocked(site: &Site, screen: &Screen, admission: &Admission) -> Response {
    (admission_cookies(site, admission), screen.redirect("/login?done=unlocked")).into_response()
}

/// A browser that still has to sign in also keeps the email, so that `/login` is about the account
/// that the link or code was for.
fn admission_cookies(site: &Site, admission: &Admission) -> (CookieJar, Option<CookieJar>) {
    let kept_email = match admission.session {
        Some(_) => None,
        None => cookies::keep_email(site, admission.email.as_str()),
    };
    (cookies::for_admission(site, admission), kept_email)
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
