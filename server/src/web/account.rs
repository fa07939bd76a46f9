use app::pages::{Account, Message, SessionRow, TokenRow};
use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;

use super::{Done, login, screen::Member};
use crate::{
    accounts::{
        NewPassword, Password, Visitor,
        hasher::Asker,
        sessions,
        tokens::{self, TokenName},
    },
    auth::{self, Refusal},
    db::Id,
    http::{Form, Path, Problem, Query, cookies},
    services::Services,
};

const PAGE_SIZE: u8 = 100;

/// The fields of both forms.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    current_password: String,
    password: String,
    name: String,
}

#[derive(Default, Deserialize)]
pub(super) struct Paging {
    tokens_before: Option<Id>,
    sessions_before: Option<Id>,
}

pub(super) async fn show(
    State(services): State<Services>,
    member: Member,
    Query(done): Query<Done>,
    Query(paging): Query<Paging>,
) -> Result<Response, Problem> {
    let page = page(&services, &member, paging).await?;
    let password_changed = done.done.as_deref() == Some("password");
    Ok(member.screen.show(Account { message: done.message(), password_changed, ..page }))
}

pub(super) async fn change_password(
    State(services): State<Services>,
    member: Member,
    visitor: Visitor,
    Form(form): Form<Fields>,
) -> Result<Response, Problem> {
    let Member { screen, session } = &member;
    let email = &session.actor.user.email;
    let current = Password::parse("current_password", &form.current_password);
    let new = services.hasher.judge(Asker::Session(email), &form.password, email).await?;
    let (status, message) = match (current, new) {
        (Err(invalid), _) | (_, Err(invalid)) => (StatusCode::UNPROCESSABLE_ENTITY, invalid.into()),
        (Ok(current), Ok(new)) if current == new.as_typed() => {
            (StatusCode::UNPROCESSABLE_ENTITY, NewPassword::is_the_current_one().into())
        }
        (Ok(current), Ok(new)) => {
            match auth::change_password(&services, &visitor, &session.actor, current, new).await {
                Ok(signed_in) => {
                    let cookies = cookies::sign_in(&services.site, signed_in);
                    return Ok((cookies, Redirect::to("/account?done=password")).into_response());
                }
                Err(Refusal::Locked(lockout)) => {
                    let page =
                        login::lock_page(&services, screen, &visitor, lockout, email.to_string());
                    return Ok(
                        (cookies::keep_email(&services.site, email.as_str()), page).into_response()
                    );
                }
                Err(Refusal::Fault(fault)) => return Err(fault.into()),
                Err(wrong) => {
                    let text =
                        format!("The current password is not right.{}", login::warning(&wrong));
                    (StatusCode::UNAUTHORIZED, Message::about("current_password", text))
                }
            }
        }
    };
    let page = page(&services, &member, Paging::default()).await?;
    Ok(screen.refuse(status, Account { message: Some(message), ..page }))
}

pub(super) async fn make_token(
    State(services): State<Services>,
    member: Member,
    visitor: Visitor,
    Form(form): Form<Fields>,
) -> Result<Response, Problem> {
    let Member { screen, session } = &member;
    let made = match TokenName::parse(&form.name) {
        Ok(name) => Ok(auth::token_for_session(&services, &visitor, &session.actor, &name).await),
        Err(invalid) => Err(invalid),
    };
    let page = page(&services, &member, Paging::default()).await?;
    let again = |message, page| Account { message, token_name: form.name, ..page };
    Ok(match made {
        Ok(Ok(token)) => screen.show(Account { new_token: Some(token.expose().into()), ..page }),
        Ok(Err(error)) => {
            let why = "No token was made: you have reached your limit.";
            screen.show_not_done(error, why, |message| again(message, page))
        }
        Err(invalid) => {
            screen.refuse(StatusCode::UNPROCESSABLE_ENTITY, again(Some(invalid.into()), page))
        }
    })
}

pub(super) async fn revoke_tokens(
    State(services): State<Services>,
    member: Member,
    visitor: Visitor,
) -> Result<Redirect, Problem> {
    tokens::revoke(&services.db, &member.session.actor, None, &visitor).await?;
    Ok(Redirect::to("/account?done=revoked-all"))
}

pub(super) async fn revoke_token(
    State(services): State<Services>,
    member: Member,
    visitor: Visitor,
    Path(id): Path<Id>,
) -> Result<Redirect, Problem> {
    tokens::revoke(&services.db, &member.session.actor, Some(&id), &visitor).await?;
    Ok(Redirect::to("/account?done=revoked"))
}

pub(super) async fn end_session(
    State(services): State<Services>,
    member: Member,
    visitor: Visitor,
    Path(browser): Path<Id>,
) -> Result<Redirect, Problem> {
    sessions::end(&services.db, &member.session.actor, &browser, &visitor).await?;
    Ok(Redirect::to("/account?done=ended"))
}

async fn page(
    services: &Services,
    Member { session, .. }: &Member,
    paging: Paging,
) -> sqlx::Result<Account> {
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
    Ok(Account {
        email: user.email.to_string(),
        sessions: sessions.collect(),
        older_sessions: older_sessions.map(|id| format!("/account?sessions_before={id}#browsers")),
        tokens: tokens.collect(),
        older_tokens: older_tokens.map(|id| format!("/account?tokens_before={id}#tokens")),
        ..Account::default()
    })
}
