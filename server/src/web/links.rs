//! The handlers for sign-up, reset and unlock: asking for an emailed link, and using the link or
//! its code.

use app::pages::{
    AskForLink, DeadLink, EnterCode, FinishLink, LinkKind, LinkNotSent, LinkSent, Message, UsedLink,
};
use axum::{
    Extension,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use leptos::view;
use serde::Deserialize;
use url::form_urlencoded::byte_serialize;

use super::{
    PageContext, done::DoneQuery, login::welcome, page_context::FormPage, return_to::ReturnTo,
};
use crate::{
    accounts::{
        EmailAddress, Secret, Visitor,
        links::{Code, Proof, Purpose},
    },
    auth::{
        SignInCookies,
        recovery::{self, RecoveryError},
    },
    error::ActionError,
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
    context: PageContext,
    headers: HeaderMap,
    Query(Sent { sent }): Query<Sent>,
    Query(done): Query<DoneQuery>,
    Extension(purpose): Extension<Purpose>,
) -> Response {
    let context = context.or_returning_to(ReturnTo::in_cookie(&services.site, &headers));
    let purpose = purpose.into();
    if let Some(email) = sent.filter(|email| email.parse::<EmailAddress>().is_ok()) {
        return show_sent(&services.site, &context, purpose, email, done.is("again")).await;
    }
    let email = cookies::email(&services.site, &headers).unwrap_or_default();
    context.show(move || view! { <AskForLink purpose email message=None /> }).await
}

pub(super) async fn request(
    State(services): State<Services>,
    context: PageContext,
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
            context.redirect(&format!("/{}?sent={email}{again}", purpose.name()))
        }
        Ok(()) => {
            let email = email.trim().into();
            show_sent(&services.site, &context, purpose.into(), email, again.is_some()).await
        }
        Err(error) => {
            let form = move |message| view! { <AskForLink purpose=purpose.into() email message /> };
            refuse(&context, error, form).await
        }
    };
    (kept, context.return_cookie(&services.site), page).into_response()
}

/// Shows the page of an emailed link. Mail scanners open links too, so this neither uses the link
/// up nor counts against a limit.
pub(super) async fn show_link(
    State(services): State<Services>,
    context: PageContext,
    visitor: Visitor,
    Extension(purpose): Extension<Purpose>,
    Path(secret): Path<String>,
    Query(done): Query<DoneQuery>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let context = context.or_returning_to(ReturnTo::in_cookie(&services.site, &headers));
    let db = &services.db;
    let proof = proof(purpose, &secret);
    let purpose = purpose.into();
    if let Some(email) = proof.holder(db).await? {
        return Ok(context
            .show(move || view! { <FinishLink purpose email=email.to_string() message=None /> })
            .await);
    }
    let Some(sign_in_cookies) =
        SignInCookies::find(db, &visitor, &proof.idempotency_key(&visitor)).await?
    else {
        return Ok(show_dead_link(&context, purpose).await);
    };
    let is_signed_in = sign_in_cookies.session.is_some();
    let is_repeat = done.is("first-kept");
    // This browser has just used the link, but somebody else may have pressed Back to get here.
    let is_someone_else = match &context.session {
        Some(session) => session.actor.user.email != sign_in_cookies.email,
        // An unlock starts no session. If the session of any other link has ended, its user has left,
        // unless they have just sent its form again.
        None => purpose != LinkKind::Unlock && !is_signed_in && !is_repeat,
    };
    if is_someone_else {
        return Ok(show_dead_link(&context, purpose).await);
    }
    // If the browser lacks the cookies that using the link gave it, that answer did not arrive.
    let answer_was_lost = visitor.browser_cookie != sign_in_cookies.browser_cookie;
    let cookies = answer_was_lost.then(|| cookies::after_sign_in(&services.site, &sign_in_cookies));
    let context = if is_signed_in { context.signing_in() } else { context };
    let signed_in_as = is_signed_in.then(|| sign_in_cookies.email.to_string());
    let page = context.show(move || view! { <UsedLink purpose signed_in_as is_repeat /> }).await;
    Ok((cookies, page).into_response())
}

pub(super) async fn finish(
    State(services): State<Services>,
    context: PageContext,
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
        Ok(sign_in_cookies) if purpose == Purpose::Unlock => {
            Ok(unlocked(site, &context, &sign_in_cookies))
        }
        // The form was sent again, perhaps with a different password. Redirect to the link's page,
        // which says that the first password was kept.
        Ok(sign_in_cookies) if sign_in_cookies.is_repeat => {
            let page = context.redirect(&format!("/{}/{secret}?done=first-kept", purpose.name()));
            Ok((cookies::after_sign_in(site, &sign_in_cookies), page).into_response())
        }
        Ok(sign_in_cookies) => Ok(welcome(site, &context, &sign_in_cookies)),
        Err(RecoveryError::DeadLink) => Ok(show_dead_link(&context, purpose.into()).await),
        Err(error) => {
            let email = proof
                .holder(&services.db)
                .await?
                .map_or("your account".into(), |email| email.to_string());
            let form = move |message| view! { <FinishLink purpose=purpose.into() email message /> };
            Ok(refuse(&context, error, form).await)
        }
    }
}

pub(super) async fn show_code_form(context: PageContext) -> Response {
    context.show(|| view! { <EnterCode /> }).await
}

pub(super) async fn submit_code(
    State(services): State<Services>,
    context: PageContext,
    visitor: Visitor,
    Form(Fields { code, .. }): Form<Fields>,
) -> Response {
    let tried = match Code::parse(&code) {
        Ok(code) => recovery::unlock(&services, &visitor, &Proof::code(&code)).await,
        Err(invalid) => Err(RecoveryError::Invalid(invalid)),
    };
    match tried {
        Ok(sign_in_cookies) => unlocked(&services.site, &context, &sign_in_cookies),
        Err(error) => {
            refuse(&context, error, move |message| view! { <EnterCode code message /> }).await
        }
    }
}

/// A malformed secret, as in a truncated link, is replaced by a random one. That matches no link,
/// so the request is handled like any other with an unknown link.
fn proof(purpose: Purpose, secret: &str) -> Proof {
    Proof::link(purpose, &Secret::parse(secret).unwrap_or_else(Secret::generate))
}

fn unlocked(site: &Site, context: &PageContext, sign_in_cookies: &SignInCookies) -> Response {
    (cookies::after_sign_in(site, sign_in_cookies), context.redirect("/login?done=unlocked"))
        .into_response()
}

async fn show_sent(
    site: &Site,
    context: &PageContext,
    purpose: LinkKind,
    email: String,
    was_sent_again: bool,
) -> Response {
    if !site.sends_mail {
        return context.show(|| view! { <LinkNotSent /> }).await;
    }
    context.show(move || view! { <LinkSent purpose email was_sent_again /> }).await
}

async fn show_dead_link(context: &PageContext, purpose: LinkKind) -> Response {
    context.refuse(StatusCode::GONE, move || view! { <DeadLink purpose /> }).await
}

/// Shows the form again, with the reason.
async fn refuse(context: &PageContext, error: RecoveryError, form: impl FormPage) -> Response {
    match error {
        RecoveryError::Invalid(invalid) => context.show_invalid(invalid, form).await,
        RecoveryError::DeadLink => {
            let text = "That code has expired, has been used, or was mistyped. \
                        A new password also cancels the codes in all other mails.";
            context.refuse(StatusCode::GONE, move || form(Some(Message::about("code", text)))).await
        }
        RecoveryError::Action(error) => {
            let why = match &error {
                ActionError::OverLimit(refusal)
                    if refusal.policies().any(|name| name == "signup") =>
                {
                    "A lot of people are signing up just now."
                }
                _ => "Your network has asked for or tried a lot of links.",
            };
            context.show_action_error(error, why, form).await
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
