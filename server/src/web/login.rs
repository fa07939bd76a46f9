//! Signing in and out.
//!
//! After a wrong password or a lock, a browser is redirected to `GET /login`, which shows the
//! refusal for the email in the browser's cookie. People often return to those pages with Back, and
//! if a page were the response to the POST, Back would have to send the password again. Other
//! clients, such as curl, get the refusal as the response to their POST.

use app::pages::{Locked, LockedFor, Login, Message};
use axum::{
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
};
use leptos::view;
use serde::Deserialize;
use words::spoken;

use super::{PageContext, done::DoneQuery};
use crate::{
    accounts::{Password, TypedEmail, Visitor, sessions},
    auth::{self, LockScope, Lockout, PasswordError, SignInCookies},
    http::{Form, Problem, Query, cookies},
    services::{Services, Site},
};

/// The form warns of a lock when this many tries, or fewer, are left.
const WARN_FROM: u32 = 3;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Credentials {
    email: String,
    password: String,
}

/// The query flags of `GET /login`, as in `/login?wrong`. Only their presence matters.
#[derive(Deserialize)]
pub(super) struct Intent {
    /// The visitor wants to try a different email from the one that is locked.
    other: Option<String>,
    /// The visitor has just sent a wrong password.
    wrong: Option<String>,
}

pub(super) async fn show(
    State(services): State<Services>,
    context: PageContext,
    visitor: Visitor,
    headers: HeaderMap,
    Query(done): Query<DoneQuery>,
    Query(Intent { other, wrong }): Query<Intent>,
) -> Result<Response, Problem> {
    let email = cookies::email(&services.site, &headers).unwrap_or_default();
    let mut lockout = None;
    if other.is_none() {
        lockout = auth::find_lock(&services, &visitor, email.parse().ok().as_ref()).await?;
    }
    if lockout.is_none() {
        lockout = auth::find_lock_on_all_accounts(&services, &visitor).await?;
    }
    Ok(match (lockout, email.parse()) {
        (Some(lockout), _) => {
            // A lock that stops this browser shows that the news of its unlock is out of date.
            let message = done.above_sign_in().filter(|_| !done.is("unlocked"));
            lock_page(&services, &context, &visitor, lockout, email, message).await
        }
        (None, Ok(tried)) if wrong.is_some() => {
            wrong_password_page(&context, email, warning(&services, &visitor, &tried).await).await
        }
        (None, _) => {
            context.show(move || view! { <Login email message=done.above_sign_in() /> }).await
        }
    })
}

pub(super) async fn submit(
    State(services): State<Services>,
    context: PageContext,
    visitor: Visitor,
    Form(form): Form<Credentials>,
) -> Response {
    let typed = form.email.clone();
    let again = move |message| view! { <Login email=typed message /> };
    let refused = match (form.email.parse(), Password::parse("password", &form.password)) {
        (Err(invalid), _) | (_, Err(invalid)) => context.show_invalid(invalid, again).await,
        (Ok(email), Ok(password)) => {
            match auth::sign_in(&services, &visitor, &email, password).await {
                Ok(sign_in_cookies) => return welcome(&services.site, &context, &sign_in_cookies),
                Err(PasswordError::Fault(fault)) => context.show_fault(fault, again).await,
                Err(PasswordError::Locked(lockout)) => {
                    refuse_as_locked(&services, &context, &visitor, lockout, form.email.clone())
                        .await
                }
                Err(PasswordError::Wrong) if visitor.is_browser_post() => {
                    context.redirect("/login?wrong")
                }
                Err(PasswordError::Wrong) => {
                    let warning = warning(&services, &visitor, &email).await;
                    wrong_password_page(&context, form.email.clone(), warning).await
                }
            }
        }
    };
    (cookies::keep_email(&services.site, &form.email), refused).into_response()
}

/// The response to a successful sign-in: sets the cookies, and redirects to the requested page.
pub(super) fn welcome(
    site: &Site,
    context: &PageContext,
    sign_in_cookies: &SignInCookies,
) -> Response {
    (cookies::after_sign_in(site, sign_in_cookies), context.redirect_back()).into_response()
}

pub(super) async fn sign_out(
    State(services): State<Services>,
    context: PageContext,
    visitor: Visitor,
) -> Result<Response, Problem> {
    if let Some(session) = &context.session {
        sessions::sign_out(&services.db, &session.actor, &visitor).await?;
    }
    Ok((cookies::sign_out(&services.site), Redirect::to("/login")).into_response())
}

/// The sentence to append to the wrong-password message if a lock is near. Otherwise it is empty.
pub(super) async fn warning(services: &Services, visitor: &Visitor, email: &TypedEmail) -> String {
    match auth::next_lock(services, visitor, email).await {
        Some(lock) if lock.tries_left <= WARN_FROM => {
            let (left, length) = (lock.tries_left, spoken(lock.length));
            let tries = if left == 1 { "try" } else { "tries" };
            let whom = if lock.for_neighbours { " for others on your network" } else { "" };
            format!(" {left} {tries} left, then sign-in pauses for {length}{whom}.")
        }
        _ => String::new(),
    }
}

async fn wrong_password_page(context: &PageContext, email: String, warning: String) -> Response {
    let message = Some(Message::bad(format!("The email or the password is not right.{warning}")));
    context.refuse(StatusCode::UNAUTHORIZED, move || view! { <Login email message /> }).await
}

pub(super) async fn refuse_as_locked(
    services: &Services,
    context: &PageContext,
    visitor: &Visitor,
    lockout: Lockout,
    email: String,
) -> Response {
    if visitor.is_browser_post() {
        return context.redirect("/login");
    }
    lock_page(services, context, visitor, lockout, email, None).await
}

async fn lock_page(
    services: &Services,
    context: &PageContext,
    visitor: &Visitor,
    Lockout { scope, lock }: Lockout,
    email: String,
    message: Option<Message>,
) -> Response {
    let scope = match scope {
        LockScope::Address => LockedFor::Address(visitor.ip.key().to_string()),
        LockScope::Account => LockedFor::Account,
        LockScope::Browser => LockedFor::Browser,
    };
    let (left, next_lock, by_support) = (lock.retry_after(), lock.next_lock(), lock.is_block());
    let others_may_work =
        matches!(auth::find_lock_on_all_accounts(services, visitor).await, Ok(None));
    let support = services.site.support.clone();
    let page = move || {
        view! { <Locked scope by_support left next_lock email others_may_work support message /> }
    };
    context.too_many(left, page).await
}
