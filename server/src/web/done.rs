//! How a redirect tells the next page what was done. Only these fixed sentences can be shown.

use app::pages::Done;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use crate::{http::cookies, services::Site};

#[derive(Deserialize)]
pub(super) struct DoneQuery {
    done: Option<String>,
}

impl DoneQuery {
    pub fn is(&self, action: &str) -> bool {
        self.done.as_deref() == Some(action)
    }

    pub fn page(&self) -> Option<Done> {
        let mail = ("/notifications", "Back to your notifications");
        let account = ("/account", "Back to your account");
        let (news, back) = match self.done.as_deref()? {
            "note" => ("Your note is on its way.", mail),
            "report" => ("Your report is on its way.", mail),
            "password" => {
                ("Your password is changed, and your other browsers are signed out.", account)
            }
            "revoked" => ("The token no longer works.", account),
            "revoked-all" => ("None of your API tokens works any more.", account),
            "ended" => ("That browser is signed out.", account),
            _ => return None,
        };
        Some(Done { news, back, tokens_remain: false })
    }
}

/// Redirects after a token or a session was ended. Chromium keeps even `no-store` pages for its Back
/// button until a cookie changes, so this renews one. Otherwise Back would show the dead token as live.
pub(super) fn redirect_and_expire_pages(site: &Site, address: &str) -> Response {
    (cookies::new_forms(site), Redirect::to(address)).into_response()
}
