//! Ending the session of another browser on `/account`.

use app::pages::Confirm;
use axum::{
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use leptos::view;

use super::page_context::Member;
use crate::{
    accounts::{Visitor, sessions},
    db::Id,
    http::{Path, Problem},
    services::Services,
};

pub(super) async fn ask_to_end(
    State(services): State<Services>,
    Member { context, session }: Member,
    Path(browser): Path<Id>,
) -> Result<Response, Problem> {
    let Some(other) = sessions::summary(&services.db, &session.actor.user, &browser).await? else {
        return Ok(Redirect::to("/account").into_response());
    };
    let thing = format!("{} at {}, since {}", other.agent, other.address, other.created_at);
    let page = move || {
        view! {
            <Confirm
                question="End this session?"
                thing
                effect="That browser will be signed out, and will count as a new one."
                button="End the session"
            />
        }
    };
    Ok(context.show(page).await)
}

pub(super) async fn end(
    State(services): State<Services>,
    member: Member,
    visitor: Visitor,
    Path(browser): Path<Id>,
) -> Result<Redirect, Problem> {
    sessions::end(&services.db, &member.session.actor, &browser, &visitor).await?;
    Ok(Redirect::to("/account?done=ended"))
}
