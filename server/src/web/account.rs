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
        Password, Visitor,
        hasher::Asker,
        sessions,
        tokens::{self, TokenName},
    },
    auth::{self, Refusal},
    db::Id,
    http::{Form, Path, Problem, Query, cookies},
    services::Services,
};

/// The fields of both forms.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    current_password: String,
    password: String,
    name: String,
}

pub(super) async fn show(
    State(services): State<Services>,
    member: Member,
    Query(done): Query<Done>,
) -> Result<Response, Problem> {
    Ok(member.screen.show(page(&services, &member, done.message()).await?))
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
        (Ok(current), Ok(new)) => {
            match auth::change_password(&services, &visitor, &session.actor, current, new).await {
                Ok(signed_in) => {
                    let cookies = cookies::sign_in(&services.site, signed_in);
                    return Ok((cookies, Redirect::to("/account?done=password")).into_response());
                }
                Err(Refusal::Locked(lockout)) => {
                    return Ok(login::lock_page(
                        &services,
                        screen,
                        &visitor,
                        lockout,
                        email.to_string(),
                    ));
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
    Ok(screen.refuse(status, page(&services, &member, Some(message)).await?))
}

pub(super) async fn make_token(
    State(services): State<Services>,
    member: Member,
    visitor: Visitor,
    Form(form): Form<Fields>,
) -> Result<Response, Problem> {
    Ok(match TokenName::parse(&form.name) {
        Ok(name) => {
            let made =
                auth::token_for_session(&services, &visitor, &member.session.actor, &name).await;
            let page = page(&services, &member, None).await?;
            match made {
                Ok(token) => {
                    member.screen.show(Account { new_token: Some(token.expose().into()), ..page })
                }
                Err(error) => {
                    let why = "No token was made: you have reached your limit.";
                    member.screen.show_not_done(error, why, |message| Account {
                        message,
                        token_name: form.name,
                        ..page
                    })
                }
            }
        }
        Err(invalid) => {
            let page = Account {
                token_name: form.name,
                ..page(&services, &member, Some(invalid.into())).await?
            };
            member.screen.refuse(StatusCode::UNPROCESSABLE_ENTITY, page)
        }
    })
}

pub(super) async fn revoke_token(
    State(services): State<Services>,
    member: Member,
    visitor: Visitor,
    Path(id): Path<Id>,
) -> Result<Redirect, Problem> {
    tokens::revoke(&services.db, &member.session.actor, &id, &visitor).await?;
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
    message: Option<Message>,
) -> sqlx::Result<Account> {
    let sessions =
        sessions::list(&services.db, &session.actor.user).await?.into_iter().map(|row| {
            SessionRow {
                id: row.browser_id.to_string(),
                is_current: row.browser_id == session.browser_id,
                browser: row.agent,
                address: row.address,
                since: row.created_at.to_string(),
            }
        });
    let tokens = tokens::list(&services.db, &session.actor.user).await?.into_iter().map(|row| {
        TokenRow { id: row.id.to_string(), name: row.name, since: row.created_at.to_string() }
    });
    Ok(Account {
        email: session.actor.user.email.to_string(),
        message,
        sessions: sessions.collect(),
        tokens: tokens.collect(),
        token_name: String::new(),
        new_token: None,
    })
}
