use leptos::prelude::*;

use super::Message;
use crate::{Main, context::Link, widgets::Banner};

/// Says that an action has succeeded. The page has no buttons, because the second click of a slow
/// double click can land on this page, and must not start another action.
#[component]
pub fn Done(
    news: &'static str,
    /// The link to the page that the user came from.
    back: Link,
    /// After a password change: whether the user has API tokens, which a change does not revoke.
    #[prop(optional)]
    tokens_remain: bool,
) -> impl IntoView {
    let (href, label) = back;
    let offer = tokens_remain.then(|| {
        view! {
            <div class="banner waiting">
                <p>"Your API tokens still work. Could someone else have had your password?"</p>
                <a class="right-column" href="/account/tokens/revoke">"Revoke all tokens"</a>
            </div>
        }
    });
    view! {
        <Main title="Done">
            <section class="card narrow">
                <Banner message=Some(Message::good(news)) />
                {offer}
                <a href=href>{label}</a>
            </section>
        </Main>
    }
}
