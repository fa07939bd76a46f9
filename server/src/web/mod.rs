//! The pages' handlers. Forms are plain posts, so everything here works without scripts.

mod account;
pub mod api_docs;
mod assets;
mod home;
mod links;
mod login;
mod notifications;
mod return_to;
mod screen;
mod stale_tab;

use app::pages::Message;
use axum::{
    Extension, Router,
    response::Redirect,
    routing::{get, post},
};
use serde::Deserialize;

pub use self::{
    assets::HAS_ISLANDS,
    screen::{Screen, show_problems},
    stale_tab::refuse_stale_tabs,
};
use crate::{accounts::links::Purpose, error::Invalid, services::Services};

pub fn routes() -> Router<Services> {
    // A refused form leaves its own address in the browser's bar.
    let back_to = |page| get(async move || Redirect::to(page));
    let mut routes = Router::new()
        .route("/", get(home::show))
        .route("/login", get(login::show).post(login::submit))
        .route("/logout", post(login::sign_out))
        .route("/unlock/code", get(links::show_code_form).post(links::submit_code))
        .route("/notifications", get(notifications::show).post(notifications::send_note))
        .route("/reports", back_to("/notifications").post(notifications::send_report))
        .route("/account", get(account::show))
        .route("/account/password", back_to("/account").post(account::change_password))
        .route("/account/tokens", back_to("/account").post(account::make_token))
        .route("/account/tokens/revoke", back_to("/account").post(account::revoke_tokens))
        .route("/account/tokens/{id}/revoke", back_to("/account").post(account::revoke_token))
        .route("/account/sessions/{id}/end", back_to("/account").post(account::end_session));
    for purpose in [Purpose::Signup, Purpose::Reset, Purpose::Unlock] {
        let ask = get(links::show_request_form).post(links::request);
        let finish = get(links::show_link).post(links::finish);
        routes = routes
            .route(&format!("/{}", purpose.name()), ask.layer(Extension(purpose)))
            .route(&format!("/{}/{{secret}}", purpose.name()), finish.layer(Extension(purpose)));
    }
    routes.merge(assets::routes())
}

/// How a redirect tells the next page what was done. Only these fixed sentences can be shown.
#[derive(Deserialize)]
struct Done {
    done: Option<String>,
}

impl Done {
    fn message(&self) -> Option<Message> {
        Some(Message::good(match self.done.as_deref()? {
            "unlocked" => "This browser is unlocked. Sign in with your password.",
            "note" => "Your note is on its way.",
            "report" => "Your report is on its way.",
            "password" => "Your password is changed, and your other browsers are signed out.",
            "revoked" => "The token no longer works.",
            "revoked-all" => "None of your API tokens works any more.",
            "ended" => "That browser is signed out.",
            _ => return None,
        }))
    }
}

impl From<Invalid> for Message {
    fn from(Invalid { field, message }: Invalid) -> Self {
        Self::about(field, message)
    }
}
