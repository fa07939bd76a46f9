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
        self, Password, Refusal, Visitor, sessions,
        tokens::{self, TokenName},
    },
    db::Id,
    http::{Form, Path, Problem, Query, cookies},
    services::App,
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
    State(app): State<App>,
    member: Member,
    Query(done): Query<Done>,
) -> Result<Response, Problem> {
    Ok(member.screen.show(page(&app, &member, done.message()).await?))
}

pub(super) async fn change_password(
    State(app): State<App>,
    member: Member,
    visitor: Visitor,
    Form(form): Form<Fields>,
) -> Result<Response, Problem> {
    let Member { screen, session } = &member;
    let current = Password::parse("current_password", &form.current_password);
    let new = app.hasher.vet(&form.password, &session.user.email).await?;
    let (status, message) = match (current, new) {
        (Err(invalid), _) | (_, Err(invalid)) => (StatusCode::UNPROCESSABLE_ENTITY, invalid.into()),
        (Ok(current), Ok(new)) => {
            match accounts::change_password(&app, &visitor, &session.user, current, new).await {
                Ok(signed_in) => {
                    let cookies = cookies::sign_in(&app.site, signed_in);
                    return Ok((cookies, Redirect::to("/account?done=password")).into_response());
                }
                Err(Refusal::Locked(lockout)) => {
                    return Ok(login::lock_page(
                        &app,
                        screen,
                        lockout,
                        session.user.email.to_string(),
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
    Ok(screen.refuse(status, page(&app, &member, Some(message)).await?))
}

pub(super) async fn make_token(
    State(app): State<App>,
    member: Member,
    visitor: Visitor,
    Form(form): Form<Fields>,
) -> Result<Response, Problem> {
    Ok(match TokenName::parse(&form.name) {
        Ok(name) => {
            let token = tokens::create(&app.db, &member.session.user, &name, &visitor).await?;
            let new_token = Some(token.expose().into());
            member.screen.show(Account { new_token, ..page(&app, &member, None).await? })
        }
        Err(invalid) => {
            let page = Account {
                token_name: form.name,
                ..page(&app, &member, Some(invalid.into())).await?
            };
            member.screen.refuse(StatusCode::UNPROCESSABLE_ENTITY, page)
        }
    })
}

pub(super) async fn revoke_token(
    State(app): State<App>,
    member: Member,
    visitor: Visitor,
    Path(id): Path<Id>,
) -> Result<Redirect, Problem> {
    tokens::revoke(&app.db, &member.session.user, &id, &visitor).await?;
    Ok(Redirect::to("/account?done=revoked"))
}

pub(super) async fn end_session(
    State(app): State<App>,
    member: Member,
    visitor: Visitor,
    Path(browser): Path<Id>,
) -> Result<Redirect, Problem> {
    sessions::end(&app.db, &member.session.user, &browser, &visitor).await?;
    Ok(Redirect::to("/account?done=ended"))
}

async fn page(
    app: &App,
    Member { session, .. }: &Member,
    message: Option<Message>,
) -> sqlx::Result<Account> {
    let sessions =
        sessions::list(&app.db, &session.user).await?.into_iter().map(|row| SessionRow {
            id: row.browser_id.to_string(),
            is_current: row.browser_id == session.browser_id,
            browser: row.agent,
            address: row.address,
            since: row.created_at.to_string(),
        });
    let tokens = tokens::list(&app.db, &session.user).await?.into_iter().map(|row| TokenRow {
        id: row.id.to_string(),
        name: row.name,
        since: row.created_at.to_string(),
    });
    Ok(Account {
        email: session.user.email.to_string(),
        message,
        sessions: sessions.collect(),
        tokens: tokens.collect(),
        token_name: String::new(),
        new_token: None,
    })
}
