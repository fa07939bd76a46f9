//! The handlers of the HTML pages. Forms are ordinary POSTs, so they work without JavaScript.

mod account;
pub mod api_docs;
mod assets;
mod done;
mod home;
mod links;
mod login;
mod news;
mod notifications;
mod page_context;
mod return_to;
mod sessions;
mod signed_out;
mod stale_tab;
mod tokens;
mod typed_text;
mod use_https;

use app::{api_call::MakeACall, pages::Message};
use axum::{
    Extension, Router,
    response::Redirect,
    routing::{get, post},
};
use leptos::server_fn::ServerFn;

pub use self::{
    assets::HAS_ISLANDS,
    news::keep_history_true,
    page_context::{PageContext, show_problems},
    signed_out::ask_to_sign_in,
    stale_tab::refuse_stale_forms,
    use_https::refuse_forms_from_http,
};
use crate::{accounts::links::Purpose, error::Invalid, services::Services};

pub fn routes() -> Router<Services> {
    // After a refused form, the address bar shows the form's action, such as `/reports`, and signing in
    // returns there too. A GET of that path redirects to the page that has the form.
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
        .route("/.well-known/change-password", back_to("/account"))
        .route("/account/tokens", get(tokens::show_new).post(tokens::make))
        .route("/account/tokens/revoke", get(tokens::ask_to_revoke_all).post(tokens::revoke_all))
        .route("/account/tokens/{id}/revoke", get(tokens::ask_to_revoke).post(tokens::revoke))
        .route("/account/sessions/{id}/end", get(sessions::ask_to_end).post(sessions::end));
    for purpose in [Purpose::Signup, Purpose::Reset, Purpose::Unlock] {
        let ask = get(links::show_request_form).post(links::request);
        let finish = get(links::show_link).post(links::finish);
        routes = routes
            .route(&format!("/{}", purpose.name()), ask.layer(Extension(purpose)))
            .route(&format!("/{}/{{secret}}", purpose.name()), finish.layer(Extension(purpose)));
    }
    routes.merge(assets::routes())
}

/// These are not pages, so the middleware for forms and for the browser's history does not apply to them.
pub fn server_functions() -> Router<Services> {
    Router::new().route(MakeACall::PATH, post(home::make_a_call))
}

impl From<Invalid> for Message {
    fn from(Invalid { field, message }: Invalid) -> Self {
        Self::about(field, message)
    }
}
