use app::pages::{Locked, LockedFor, Login, Message};
use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use words::spoken;

use super::{Done, Screen};
use crate::{
    accounts::{Password, Visitor, sessions},
    auth::{self, LockScope, Lockout, Refusal},
    http::{Form, Problem, Query, cookies},
    services::Services,
};

/// From this many tries left, the form says so.
const WARN_FROM: u32 = 3;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Credentials {
    email: String,
    password: String,
}

pub(super) async fn show(
    State(services): State<Services>,
    screen: Screen,
    visitor: Visitor,
    Query(done): Query<Done>,
) -> Result<Response, Problem> {
    Ok(match auth::running_lock(&services, &visitor).await? {
        Some(lockout) => lock_page(&services, &screen, &visitor, lockout, String::new()),
        None => screen.show(Login { email: String::new(), message: done.message() }),
    })
}

pub(super) async fn submit(
    State(services): State<Services>,
    screen: Screen,
    visitor: Visitor,
    Form(form): Form<Credentials>,
) -> Response {
    let again = |message| Login { email: form.email.clone(), message };
    let (email, password) = match (form.email.parse(), Password::parse("password", &form.password))
    {
        (Ok(email), Ok(password)) => (email, password),
        (Err(invalid), _) | (_, Err(invalid)) => {
            return screen.refuse(StatusCode::UNPROCESSABLE_ENTITY, again(Some(invalid.into())));
        }
    };
    match auth::sign_in(&services, &visitor, &email, password).await {
        Ok(signed_in) => {
            (cookies::sign_in(&services.site, signed_in), Redirect::to("/")).into_response()
        }
        Err(Refusal::Locked(lockout)) => {
            lock_page(&services, &screen, &visitor, lockout, form.email.clone())
        }
        Err(Refusal::Fault(fault)) => screen.show_fault(fault, again),
        Err(wrong) => {
            let text = format!("The email or the password is not right.{}", warning(&wrong));
            screen.refuse(StatusCode::UNAUTHORIZED, again(Some(Message::bad(text))))
        }
    }
}

pub(super) async fn sign_out(
    State(services): State<Services>,
    screen: Screen,
) -> Result<Response, Problem> {
    if let Some(session) = &screen.session {
        sessions::sign_out(&services.db, session).await?;
    }
    Ok((cookies::sign_out(&services.site), Redirect::to("/login")).into_response())
}

/// What to add to the news of a wrong password, when a lock is near.
pub(super) fn warning(refusal: &Refusal) -> String {
    match refusal {
        Refusal::Wrong(Some(lock)) if lock.tries_left <= WARN_FROM => {
            let tries = if lock.tries_left == 1 { "try" } else { "tries" };
            format!(
                " {} {tries} left, then sign-in pauses for {}.",
                lock.tries_left,
                spoken(lock.length)
            )
        }
        _ => String::new(),
    }
}

pub(super) fn lock_page(
    services: &Services,
    screen: &Screen,
    visitor: &Visitor,
    Lockout { scope, lock }: Lockout,
    email: String,
) -> Response {
    let page = Locked {
        scope: match scope {
            LockScope::Address => LockedFor::Address(visitor.ip.key().to_string()),
            LockScope::Account => LockedFor::Account,
            LockScope::Browser => LockedFor::Browser,
        },
        by_support: lock.is_block(),
        left: lock.retry_after(),
        next_lock: lock.next_lock(),
        email,
        support: services.site.support.clone(),
    };
    screen.too_many(lock.retry_after(), page)
}
