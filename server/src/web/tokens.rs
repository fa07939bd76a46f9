//! Making and revoking API tokens on `/account`.

use app::pages::{Account, Confirm, NewToken, TokenNotShown};
use axum::{
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use leptos::view;
use serde::Deserialize;

use super::{
    account::{self, Paging},
    page_context::Member,
};
use crate::{
    accounts::{
        Visitor,
        tokens::{self, TokenName},
    },
    auth,
    db::Id,
    http::{Form, Path, Problem, Query},
    services::Services,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Typed {
    name: String,
}

#[derive(Deserialize)]
pub(super) struct MadeBy {
    /// The id of the form that made the token.
    form: Option<String>,
}

pub(super) async fn make(
    State(services): State<Services>,
    member: Member,
    visitor: Visitor,
    Form(Typed { name }): Form<Typed>,
) -> Result<Response, Problem> {
    let Member { context, session } = &member;
    let token_name = name.clone();
    let form_again = async || {
        let details = account::details(&services, &member, Paging::default()).await?;
        Ok::<_, Problem>(move |message| view! { <Account details message token_name /> })
    };
    let made = match TokenName::parse(&name) {
        Ok(name) => auth::token_for_session(&services, &visitor, &session.actor, &name).await,
        Err(invalid) => return Ok(context.show_invalid(invalid, form_again().await?).await),
    };
    Ok(match (made, visitor.idempotency_key.action()) {
        (Ok(_), Some(form)) => {
            Redirect::to(&format!("/account/tokens?form={form}")).into_response()
        }
        // The page after the redirect derives the token from the form's idempotency key. This
        // request has no such key, so the token must be shown in this response.
        (Ok(token), None) => {
            context.show(move || view! { <NewToken name secret=token.expose().into() /> }).await
        }
        (Err(error), _) => {
            let why = "No token was made: you have reached your limit.";
            context.show_action_error(error, why, form_again().await?).await
        }
    })
}

pub(super) async fn show_new(
    State(services): State<Services>,
    Member { context, session }: Member,
    visitor: Visitor,
    Query(MadeBy { form }): Query<MadeBy>,
) -> Result<Response, Problem> {
    let Some(form) = form else { return Ok(Redirect::to("/account").into_response()) };
    let db = &services.db;
    let key = visitor.idempotency_key.for_action(&form);
    if let Some(token) = key.find(db).await?.map(|secrets| secrets.token)
        && let Some(name) = tokens::name_by_secret(db, &session.actor.user, &token).await?
    {
        return Ok(context
            .show(move || view! { <NewToken name secret=token.expose().into() /> })
            .await);
    }
    Ok(context.show(|| view! { <TokenNotShown /> }).await)
}

pub(super) async fn ask_to_revoke(
    State(services): State<Services>,
    Member { context, session }: Member,
    Path(id): Path<Id>,
) -> Result<Response, Problem> {
    let Some(name) = tokens::name_by_id(&services.db, &session.actor.user, &id).await? else {
        return Ok(Redirect::to("/account").into_response());
    };
    let page = move || {
        view! {
            <Confirm
                question="Revoke this token?"
                thing=name
                effect="Every program that uses it will be refused from now on."
                button="Revoke the token"
            />
        }
    };
    Ok(context.show(page).await)
}

pub(super) async fn revoke(
    State(services): State<Services>,
    member: Member,
    visitor: Visitor,
    Path(id): Path<Id>,
) -> Result<Redirect, Problem> {
    tokens::revoke(&services.db, &member.session.actor, Some(&id), &visitor).await?;
    Ok(Redirect::to("/account?done=revoked"))
}

pub(super) async fn ask_to_revoke_all(Member { context, session }: Member) -> Response {
    let thing = format!("Every API token of {}", session.actor.user.email);
    let page = move || {
        view! {
            <Confirm
                question="Revoke all tokens?"
                thing
                effect="Every program that uses one will be refused from now on."
                button="Revoke all tokens"
            />
        }
    };
    context.show(page).await
}

pub(super) async fn revoke_all(
    State(services): State<Services>,
    member: Member,
    visitor: Visitor,
) -> Result<Redirect, Problem> {
    tokens::revoke(&services.db, &member.session.actor, None, &visitor).await?;
    Ok(Redirect::to("/account?done=revoked-all"))
}
