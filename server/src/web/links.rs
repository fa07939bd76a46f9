//! The handlers for sign-up, reset and unlock: asking for an emailed link, and using the link or
//! its code.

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
use serde::Deserialize;
use url::form_urlencoded::byte_serialize;

use super::{Screen, done::DoneQuery, login::welcome, return_to::ReturnTo};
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

/// The fields of all forms in this file. A text field that a form lacks is empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    email: String,
    password: String,
    code: String,
    /// Present if the button "Send again" was pressed.
    again: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Sent {
    /// The email address for which a link was requested.
    sent: Option<String>,
}

/// Shows the form that asks for a link or, with `?sent=EMAIL`, the "Check your mail" page.
pub(super) async fn show_request_form(
    State(services): State<Services>,
    screen: Screen,
    headers: HeaderMap,
    Query(Sent { sent }): Query<Sent>,
    Query(done): Query<DoneQuery>,
    Extension(purpose): Extension<Purpose>,
) -> Response {
    let screen = screen.or_returning_to(ReturnTo::in_cookie(&services.site, &headers));
    let purpose = purpose.into();
    if let Some(email) = sent.filter(|email| email.parse::<EmailAddress>().is_ok()) {
        return screen.show(LinkSent { purpose, email, was_sent_again: done.is("again") });
    }
    let email = cookies::email(&services.site, &headers).unwrap_or_default();
    screen.show(AskForLink { purpose, email, message: None })
}

pub(super) async fn request(
    State(services): State<Services>,
    screen: Screen,
    visitor: Visitor,
    Extension(purpose): Extension<Purpose>,
    Form(Fields { email, again, .. }): Form<Fields>,
) -> Response {
    let asked = match email.parse() {
        Ok(address) => recovery::ask_for_link(&services, &visitor, purpose, &address).await,
        Err(invalid) => Err(RecoveryError::Invalid(invalid)),
    };
    let kept = cookies::keep_email(&services.site, &email);
    let page = match asked {
        Ok(()) if visitor.is_browser_post() => {
            let email: String = byte_serialize(email.trim().as_bytes()).collect();
            let again = again.map_or("", |_| "&done=again");
            screen.redirect(&format!("/{}?sent={email}{again}", purpose.name()))
        }
        Ok(()) => screen.show(LinkSent {
            purpose: purpose.into(),
            email: email.trim().into(),
            was_sent_again: again.is_some(),
        }),
        Err(error) => {
            refuse(&screen, error, |message| AskForLink { purpose: purpose.into(), email, message })
        }
    };
    (kept, screen.return_cookie(&services.site), page).into_response()
}

/// Shows the page of an emailed link. Mail scanners open links too, so this neither uses the link
/// up nor counts against a limit.
pub(super) async fn show_link(
    State(services): State<Services>,
    screen: Screen,
    visitor: Visitor,
    Extension(purpose): Extension<Purpose>,
    Path(secret): Path<String>,
    Query(done): Query<DoneQuery>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let screen = screen.or_returning_to(ReturnTo::in_cookie(&services.site, &headers));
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
    let is_signed_in = admission.session.is_some();
    let is_repeat = done.is("first-kept");
    // This browser has just used the link, but somebody else may have pressed Back to get here.
    let is_someone_else = match &screen.session {
        Some(session) => session.actor.user.email != admission.email,
        // An unlock starts no session. If the session of any other link has ended, its user has left,
        // unless they have just sent its form again.
        None => purpose != LinkKind::Unlock && !is_signed_in && !is_repeat,
    };
    if is_someone_else {
        return Ok(screen.refuse(StatusCode::GONE, DeadLink(purpose)));
    }
    // If the browser lacks the cookies that using the link gave it, that answer did not arrive.
    let answer_was_lost = visitor.known_as != admission.known_as;
    let cookies = answer_was_lost.then(|| cookies::for_admission(&services.site, &admission));
    let screen = if is_signed_in { screen.signing_in() } else { screen };
    let signed_in_as = is_signed_in.then(|| admission.email.to_string());
    Ok((cookies, screen.show(UsedLink { purpose, signed_in_as, is_repeat })).into_response())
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
        // The unlock form has nothing to fill in, so an error in parsing `form` is ignored here.
        Purpose::Unlock => recovery::unlock(&services, &visitor, &proof).await,
        Purpose::Signup | Purpose::Reset => {
            recovery::choose_password(&services, &visitor, purpose, &proof, &form?.0.password).await
        }
    };
    let site = &services.site;
    match finished {
        Ok(admission) if purpose == Purpose::Unlock => Ok(unlocked(site, &screen, &admission)),
        // The form was sent again, perhaps with a different password. Redirect to the link's page,
        // which says that the first password was kept.
        Ok(admission) if admission.is_repeat => {
            let page = screen.redirect(&format!("/{}/{secret}?done=first-kept", purpose.name()));
            Ok((cookies::for_admission(site, &admission), page).into_response())
        }
        Ok(admission) => Ok(welcome(site, &screen, &admission)),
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

/// A malformed secret, as in a truncated link, is replaced by a random one. That matches no link,
/// so the request is handled like any other with an unknown link.
fn proof(purpose: Purpose, secret: &str) -> Proof {
    Proof::link(purpose, &Secret::parse(secret).unwrap_or_else(Secret::generate))
}

fn unlocked(site: &Site, screen: &Screen, admission: &Admission) -> Response {
    (cookies::for_admission(site, admission), screen.redirect("/login?done=unlocked"))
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
            let text = "That code has expired, has been used, or was mistyped. \
                        A new password also cancels the codes in all other mails.";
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
