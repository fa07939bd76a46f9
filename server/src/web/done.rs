//! After a successful form, the browser is redirected to a URL such as `/account?done=revoked`. The
//! parameter only selects one of the messages below, so a crafted link cannot show other text.

use app::pages::Done;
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

    pub fn page(&self, site: &Site) -> Option<Done> {
        let mail = ("/notifications", "Back to your notifications");
        let account = ("/account", "Back to your account");
        let (news, back) = match self.done.as_deref()? {
            "note" | "note-repeated" | "report" | "report-repeated" if !site.sends_mail => {
                ("It is saved, but not sent: this site sends no mail yet.", mail)
            }
            "note" => ("Your note is on its way.", mail),
            "report" => ("Your report is on its way.", mail),
            "note-repeated" => (
                "That was already sent, and is not sent twice. Your note is on its way, or has arrived.",
                mail,
            ),
            "report-repeated" => (
                "That was already sent, and is not sent twice. Your report is on its way, or has arrived.",
                mail,
            ),
            "password" => {
                ("Your password is changed, and your other browsers are signed out.", account)
            }
            "revoked" => ("The token no longer works.", account),
            "revoked-all" => ("Your API tokens were revoked.", account),
            "ended" => ("That browser was signed out.", account),
            _ => return None,
        };
        Some(Done { news, back, tokens_remain: false })
    }
}
