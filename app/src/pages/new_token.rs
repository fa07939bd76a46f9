use leptos::prelude::*;

use crate::{Main, islands::CopyButton, widgets::textarea_html};

/// A token that was just made.
#[component]
pub fn NewToken(name: String, secret: String) -> impl IntoView {
    view! {
        <Main title="The token is made">
            <section class="card narrow">
                <h2>{name}</h2>
                <div class="banner good field" role="status">
                    <label for="new-token">"Your new token. Copy it now: it is shown for 5 minutes at most."</label>
                    <textarea id="new-token" class="code" rows="2" readonly inner_html=textarea_html(&secret)></textarea>
                    <CopyButton text=secret />
                </div>
                <a href="/account">"Back to your account"</a>
            </section>
        </Main>
    }
}

/// Shown instead of [`NewToken`] if the token was revoked, is over 5 minutes old, or was made in
/// another browser.
#[component]
pub fn TokenNotShown() -> impl IntoView {
    view! {
        <Main title="This token is no longer shown">
            <section class="card narrow">
                <p>
                    "A new token is shown for 5 minutes at most, and never once it is revoked. "
                    "Your account lists the tokens that still work."
                </p>
                <a href="/account">"Back to your account"</a>
            </section>
        </Main>
    }
}
