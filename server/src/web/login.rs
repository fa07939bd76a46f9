use app::{
    pages::{Locked, Login, Message},
    words::spoken,
};
use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;

use super::{Done, Screen};
use crate::{
    accounts::{self, Lockout, Password, Refusal, Visitor, sessions},
    http::{Form, Problem, Query, cookies},
    services::App,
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
    State(app): State<App>,
    screen: Screen,
    visitor: Visitor,
    Query(done): Query<Done>,
) -> Result<Response, Problem> {
    Ok(match accounts::running_lock(&app, &visitor).await? {
        Some(lockout) => lock_page(&app, &screen, lockout, String::new()),
        None => screen.show(Login { email: String::new(), message: done.message() }),
    })
}

pub(super) async fn submit(
    State(app): State<App>,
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
    match accounts::sign_in(&app, &visitor, &email, password).await {
        Ok(signed_in) => {
            (cookies::sign_in(&app.site, signed_in), Redirect::to("/")).into_response()
        }
        Err(Refusal::Locked(lockout)) => lock_page(&app, &screen, lockout, form.email.clone()),
        Err(Refusal::Fault(fault)) => screen.excuse(fault, again),
        Err(wrong) => {
            let text = format!("The email or the password is not right.{}", warning(&wrong));
            screen.refuse(StatusCode::UNAUTHORIZED, again(Some(Message::bad(text))))
        }
    }
}

pub(super) async fn sign_out(State(app): State<App>, screen: Screen) -> Result<Response, Problem> {
    if let Some(session) = &screen.session {
        sessions::sign_out(&app.db, session).await?;
    }
    Ok((cookies::sign_out(&app.site), Redirect::to("/login")).into_response())
}

/// What to add to the news of a wrong password, when a lock is near.
pub(super) fn warning(refusal: &Refusal) -> String {
    match refusal {
        Refusal::Wrong { tries_left: left @ ..=WARN_FROM, next_lock } => {
            let tries = if *left == 1 { "try" } else { "tries" };
            format!(" {left} {tries} left, then sign-in pauses for {}.", spoken(*next_lock))
        }
        _ => String::new(),
    }
}

pub(super) fn lock_page(
    app: &App,
    screen: &Screen,
    Lockout { scope, lock }: Lockout,
    email: String,
) -> Response {
    let page = Locked {
        scope,
        by_support: lock.is_block(),
        left: lock.retry_after(),
        next_lock: lock.next_lock(),
        email,
        support: app.site.support.clone(),
    };
    screen.too_many(lock.retry_after(), page)
}
