//! The account page, and changing the password.

use app::pages::{Account, AccountDetails, Done, Message, SessionRow, TokenRow};
use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use leptos::view;
use serde::Deserialize;

use super::{done::DoneQuery, login, page_context::Member};
use crate::{
    accounts::{NewPassword, Password, Visitor, hasher::HashPriority, sessions, tokens},
    auth::{self, PasswordError, SignInCookies},
    db::Id,
    http::{Form, Problem, Query, cookies},
    services::{Services, Site},
};

const PAGE_SIZE: u8 = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Passwords {
    current_password: String,
    password: String,
}

#[derive(Default, Deserialize)]
pub(super) struct Paging {
    tokens_before: Option<Id>,
    sessions_before: Option<Id>,
}

pub(super) async fn show(
    State(services): State<Services>,
    member: Member,
    Query(query): Query<DoneQuery>,
    Query(paging): Query<Paging>,
) -> Result<Response, Problem> {
    let Some((news, back)) = query.on_its_own_page(&services.site) else {
        let details = details(&services, &member, paging).await?;
        return Ok(member.context.show(move || view! { <Account details /> }).await);
    };
    let mut tokens_remain = false;
    if query.is("password") {
        let (tokens, _) = tokens::list(&services.db, &member.session.actor.user, None, 1).await?;
        tokens_remain = !tokens.is_empty();
    }
    Ok(member.context.show(move || view! { <Done news back tokens_remain /> }).await)
}

pub(super) async fn change_password(
    State(services): State<Services>,
    member: Result<Member, Problem>,
    visitor: Visitor,
    Form(form): Form<Passwords>,
) -> Result<Response, Problem> {
    let member = match member {
        Ok(member) => member,
        Err(signed_out) => return already_changed(&services, &visitor).await?.ok_or(signed_out),
    };
    let Member { context, session } = &member;
    let email = &session.actor.user.email;
    let current = Password::parse("current_password", &form.current_password);
    let new =
        services.hasher.check_strength(HashPriority::Session(email), &form.password, email).await?;
    let (status, message) = match (current, new) {
        (Err(invalid), _) | (_, Err(invalid)) => (StatusCode::UNPROCESSABLE_ENTITY, invalid.into()),
        (Ok(current), Ok(new)) if current == new.as_typed() => {
            (StatusCode::UNPROCESSABLE_ENTITY, NewPassword::is_the_current_one().into())
        }
        (Ok(current), Ok(new)) => {
            let result =
                auth::change_password(&services, &visitor, &session.actor, current, new).await;
            if result.is_err()
                && let Some(answer) = already_changed(&services, &visitor).await?
            {
                return Ok(answer);
            }
            match result {
                Ok(sign_in_cookies) => return Ok(changed(&services.site, &sign_in_cookies)),
                Err(PasswordError::Locked(lockout)) => {
                    let page = login::refuse_as_locked(
                        &services,
                        context,
                        &visitor,
                        lockout,
                        email.to_string(),
                    )
                    .await;
                    return Ok(
                        (cookies::keep_email(&services.site, email.as_str()), page).into_response()
                    );
                }
                Err(PasswordError::Fault(fault)) => return Err(fault.into()),
                Err(PasswordError::Wrong) => {
                    let warning = login::warning(&services, &visitor, &email.clone().into()).await;
                    let text = format!("The current password is not right.{warning}");
                    (StatusCode::UNAUTHORIZED, Message::about("current_password", text))
                }
            }
        }
    };
    let details = details(&services, &member, Paging::default()).await?;
    Ok(context.refuse(status, move || view! { <Account details message=Some(message) /> }).await)
}

fn changed(site: &Site, sign_in_cookies: &SignInCookies) -> Response {
    (cookies::after_sign_in(site, sign_in_cookies), Redirect::to("/account?done=password"))
        .into_response()
}

/// The answer to a form that has failed because its session had just changed the password, and so had ended.
/// If this is the form that made the change, sent twice, it succeeds again. Otherwise the user is told which
/// password was kept. `None` if the session made no change.
async fn already_changed(services: &Services, visitor: &Visitor) -> sqlx::Result<Option<Response>> {
    let db = &services.db;
    if let Some(sign_in_cookies) =
        SignInCookies::find(db, visitor, &visitor.idempotency_key).await?
    {
        return Ok(Some(changed(&services.site, &sign_in_cookies)));
    }
    let has_changed = auth::has_just_changed_password(db, visitor).await?;
    Ok(has_changed.then(|| Redirect::to("/login?done=first-kept").into_response()))
}

pub(super) async fn details(
    services: &Services,
    Member { session, .. }: &Member,
    paging: Paging,
) -> sqlx::Result<AccountDetails> {
    let (db, user) = (&services.db, &session.actor.user);
    let (sessions, older_sessions) =
        sessions::list(db, user, paging.sessions_before, PAGE_SIZE).await?;
    let (tokens, older_tokens) = tokens::list(db, user, paging.tokens_before, PAGE_SIZE).await?;
    let sessions = sessions.into_iter().map(|row| SessionRow {
        id: row.browser_id.to_string(),
        is_current: row.browser_id == session.browser_id,
        browser: row.agent,
        address: row.address,
        since: row.created_at.to_string(),
    });
    let tokens = tokens.into_iter().map(|row| TokenRow {
        id: row.id.to_string(),
        name: row.name,
        since: row.created_at.to_string(),
    });
    Ok(AccountDetails {
        email: user.email.to_string(),
        sessions: sessions.collect(),
        older_sessions: older_sessions.map(|id| format!("/account?sessions_before={id}#browsers")),
        tokens: tokens.collect(),
        older_tokens: older_tokens.map(|id| format!("/account?tokens_before={id}#tokens")),
    })
}
