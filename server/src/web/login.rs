use app::pages::{Locked, LockedFor, Login, Message};
use axum::{
    Extension,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use words::spoken;

use super::{Done, Screen, once::LivesAt};
use crate::{
    accounts::{Password, Visitor, sessions},
    auth::{self, LockScope, Lockout, Refusal, SignedIn},
    http::{Form, Problem, Query, cookies},
    services::{Services, Site},
};

/// From this many tries left, the form says so.
const WARN_FROM: u32 = 3;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Credentials {
    email: String,
    password: String,
}

#[derive(Deserialize)]
pub(super) struct Intent {
    /// The visitor wants another account than the one that is locked.
    other: Option<String>,
}

pub(super) async fn show(
    State(services): State<Services>,
    screen: Screen,
    visitor: Visitor,
    headers: HeaderMap,
    Query(done): Query<Done>,
    Query(Intent { other }): Query<Intent>,
) -> Result<Response, Problem> {
    let email =
        cookies::email(&services.site, &headers).filter(|_| other.is_none()).unwrap_or_default();
    let mut lockout = None;
    if other.is_none() {
        lockout = auth::lock_for_one(&services, &visitor, email.parse().ok().as_ref()).await?;
    }
    if lockout.is_none() {
        lockout = auth::lock_for_all(&services, &visitor).await?;
    }
    Ok(match lockout {
        Some(lockout) => lock_page(&services, &screen, &visitor, lockout, email),
        None => screen.show(Login { email, message: done.message() }),
    })
}

pub(super) async fn submit(
    State(services): State<Services>,
    screen: Screen,
    visitor: Visitor,
    headers: HeaderMap,
    Form(form): Form<Credentials>,
) -> Response {
    let again = |message| Login { email: form.email.clone(), message };
    let refused = match (form.email.parse(), Password::parse("password", &form.password)) {
        (Err(invalid), _) | (_, Err(invalid)) => {
            screen.refuse(StatusCode::UNPROCESSABLE_ENTITY, again(Some(invalid.into())))
        }
        (Ok(email), Ok(password)) => match auth::sign_in(&services, &visitor, &email, password)
            .await
        {
            Ok(signed_in) => return welcome(&services.site, &headers, signed_in),
            Err(Refusal::Locked(lockout)) => {
                lock_page(&services, &screen, &visitor, lockout, form.email.clone())
            }
            Err(Refusal::Fault(fault)) => screen.show_fault(fault, again),
            Err(wrong) => {
                let text = format!("The email or the password is not right.{}", warning(&wrong));
                screen.refuse(StatusCode::UNAUTHORIZED, again(Some(Message::bad(text))))
            }
        },
    };
    (cookies::keep_email(&services.site, &form.email), refused).into_response()
}

/// Sends someone who has just signed in to the page that they asked for.
pub(super) fn welcome(site: &Site, request: &HeaderMap, signed_in: SignedIn) -> Response {
    let page = Redirect::to(&cookies::return_to(site, request).unwrap_or("/".into()));
    (cookies::sign_in(site, signed_in), cookies::forget_the_way_in(site, request), page)
        .into_response()
}

pub(super) async fn sign_out(
    State(services): State<Services>,
    screen: Screen,
    visitor: Visitor,
) -> Result<Response, Problem> {
    if let Some(session) = &screen.session {
        sessions::sign_out(&services.db, &session.actor, &visitor).await?;
    }
    Ok((cookies::sign_out(&services.site), Redirect::to("/login")).into_response())
}

/// What to add to the news of a wrong password, when a lock is near.
pub(super) fn warning(refusal: &Refusal) -> String {
    match refusal {
        Refusal::Wrong(Some(lock)) if lock.tries_left <= WARN_FROM => {
            let (left, length) = (lock.tries_left, spoken(lock.length));
            let tries = if left == 1 { "try" } else { "tries" };
            let whom = if lock.for_neighbours { " for others on your network" } else { "" };
            format!(" {left} {tries} left, then sign-in pauses for {length}{whom}.")
        }
        _ => String::new(),
    }
}

/// `/login` shows the same, for the email that was last kept in a cookie.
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
        others_may_work: scope != LockScope::Address || !visitor.known_as.is_empty(),
        support: services.site.support.clone(),
    };
    (Extension(LivesAt("/login".into())), screen.too_many(lock.retry_after(), page)).into_response()
}
