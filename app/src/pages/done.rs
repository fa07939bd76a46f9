use leptos::prelude::*;

use super::Message;
use crate::{Page, widgets::Banner};

/// Says that an action has succeeded. The page has no buttons, because the second click of a slow
/// double click can land on this page, and must not start another action.
pub struct Done {
    pub news: &'static str,
    /// The URL and the label of the link back to the page that the user came from.
    pub back: (&'static str, &'static str),
    /// After a password change: whether the user has API tokens, which a change does not revoke.
    pub tokens_remain: bool,
}

impl Page for Done {
    fn title(&self) -> String {
        "Done".into()
    }

    fn view(self) -> AnyView {
        let (href, label) = self.back;
        let offer = self.tokens_remain.then(|| {
            view! {
                <div class="banner waiting">
                    <p>"Your API tokens still work. Could someone else have had your password?"</p>
                    <a class="right-column" href="/account/tokens/revoke">"Revoke all tokens"</a>
                </div>
            }
        });
        view! {
            <section class="card narrow">
                <Banner message=Some(Message::good(self.news)) />
                {offer}
                <a href=href>{label}</a>
            </section>
        }
        .into_any()
    }
}
