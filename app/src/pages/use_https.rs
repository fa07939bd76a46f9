use leptos::prelude::*;

use super::Message;
use crate::{Main, widgets::Banner};

/// The answer to a form that was opened over http, on a site whose public address is https.
#[component]
pub fn UseHttps(
    /// The site's public address.
    site: String,
    /// The public address that the form posts to, where a GET leads to the form.
    href: String,
) -> impl IntoView {
    let why = "Nothing was done. The form that you sent was opened over http, where this site cannot keep you signed in.";
    view! {
        <Main title="This site needs https">
            <section class="card narrow">
                <Banner message=Some(Message::bad(why)) />
                <p>"Send the form again from " <a href=href>{site}</a> "."</p>
            </section>
        </Main>
    }
}
