//! The text of the news in an address such as `/account?done=revoked`, to which a form leads. `news.rs`
//! checks that it was this browser's form.

use app::{context::Link, pages::Message};
use serde::Deserialize;

use crate::services::Site;

#[derive(Deserialize)]
pub(super) struct DoneQuery {
    done: Option<String>,
}

impl DoneQuery {
    pub fn is(&self, action: &str) -> bool {
        self.done.as_deref() == Some(action)
    }

    /// The news that is shown above the sign-in form.
    pub fn above_sign_in(&self) -> Option<Message> {
        Some(match self.done.as_deref()? {
            "unlocked" => Message::good("This browser is unlocked. Sign in with your password."),
            "first-kept" => Message::bad(
                "Your password had already been changed. The first password that you sent was kept, so sign in with that one.",
            ),
            "signed-out" => {
                Message::bad("You were signed out, so nothing was done. Sign in to try again.")
            }
            _ => return None,
        })
    }

    /// The news that has a page of its own, and the link back from that page.
    pub fn on_its_own_page(&self, site: &Site) -> Option<(&'static str, Link)> {
        let mail = ("/notifications", "Back to your notifications");
        let account = ("/account", "Back to your account");
        Some(match self.done.as_deref()? {
            "note" | "note-repeated" | "report" | "report-repeated" if !site.sends_mail => {
                ("It is saved, but not sent: this site sends no mail yet.", mail)
            }
            "note" => ("Your note is on its way.", mail),
            "report" => ("Your report is on its way.", mail),
            "note-repeated" => (
                "Your note is on its way, or has arrived. It was already sent, so no second one follows.",
                mail,
            ),
            "report-repeated" => (
                "Your report is on its way, or has arrived. It was already sent, so no second one follows.",
                mail,
            ),
            "password" => {
                ("Your password is changed, and your other browsers are signed out.", account)
            }
            "revoked" => ("The token no longer works.", account),
            "revoked-all" => ("Your API tokens were revoked.", account),
            "ended" => ("That browser was signed out.", account),
            _ => return None,
        })
    }
}
