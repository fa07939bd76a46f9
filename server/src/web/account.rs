use app::pages::{Account, Message, NewToken, SessionRow, TokenNotShown, TokenRow};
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
    auth::{self, Admission, Refusal},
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

#[derive(Deserialize)]
pub(super) struct Made {
    /// The id of the form that has just made a token.
    token: Option<String>,
}

pub(super) async fn show(
    State(services): State<Services>,
    member: Member,
    Query(done): Query<Done>,
    visitor: Visitor,
    Query(Made { token }): Query<Made>,
    Query(paging): Query<Paging>,
) -> Result<Response, Problem> {
    if let Some(form_id) = token {
        return show_new_token(&services, &member, &visitor, &form_id).await;
    }
    let page = page(&services, &member, paging).await?;
    let password_changed = done.done.as_deref() == Some("password");
    Ok(member.screen.show(Account { message: done.message(), password_changed, ..page }))
}

pub(super) async fn change_password(
    State(services): State<Services>,
    member: Result<Member, Response>,
    visitor: Visitor,
    Form(form): Form<Fields>,
) -> Result<Response, Problem> {
    let changed = |admission| {
        let cookies = cookies::admit(&services.site, &admission);
        (cookies, Redirect::to("/account?done=password")).into_response()
    };
    let member = match member {
        Ok(member) => member,
        // A change ends the session that it came with, so its repeat arrives signed out.
        Err(to_sign_in) => {
            let earlier = Admission::find(&services.db, &visitor, &visitor.idempotency_key).await?;
            return Ok(earlier.map_or(to_sign_in, changed));
        }
    };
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
                Ok(admission) => return Ok(changed(admission)),
                Err(Refusal::Locked(lockout)) => {
                    let page = login::refuse_as_locked(
                        &services,
                        screen,
                        &visitor,
                        lockout,
                        email.to_string(),
                    );
                    return Ok(
                        (cookies::keep_email(&services.site, email.as_str()), page).into_response()
                    );
                }
                Err(Refusal::Fault(fault)) => return Err(fault.into()),
                Err(Refusal::Wrong) => {
                    let warning = login::warning(&services, &visitor, &email.clone().into()).await;
                    let text = format!("The current password is not right.{warning}");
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
    let again = |message, page| Account { message, token_name: form.name.clone(), ..page };
    let name = match TokenName::parse(&form.name) {
        Ok(name) => name,
        Err(invalid) => {
            let page =
                again(Some(invalid.into()), page(&services, &member, Paging::default()).await?);
            return Ok(screen.refuse(StatusCode::UNPROCESSABLE_ENTITY, page));
        }
    };
    let made = auth::token_for_session(&services, &visitor, &session.actor, &name).await;
    Ok(match (made, visitor.idempotency_key.action()) {
        (Ok(_), Some(form)) => Redirect::to(&format!("/account?token={form}")).into_response(),
        // Without a key, no later request could derive the token.
        (Ok(token), None) => {
            screen.show(NewToken { name: form.name.clone(), secret: token.expose().into() })
        }
        (Err(error), _) => {
            let why = "No token was made: you have reached your limit.";
            let page = page(&services, &member, Paging::default()).await?;
            screen.show_not_done(error, why, |message| again(message, page))
        }
    })
}

/// Shows the token that the form `form_id` made, if it still works.
async fn show_new_token(
    services: &Services,
    Member { screen, session }: &Member,
    visitor: &Visitor,
    form_id: &str,
) -> Result<Response, Problem> {
    let (db, key) = (&services.db, visitor.idempotency_key.for_action(form_id));
    if let Some(token) = key.find(db).await?.map(|receipt| receipt.token())
        && let Some(name) = tokens::name_by_secret(db, &session.actor.user, &token).await?
    {
        return Ok(screen.show(NewToken { name, secret: token.expose().into() }));
    }
    Ok(screen.show(TokenNotShown))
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
