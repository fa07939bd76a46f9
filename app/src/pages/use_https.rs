use leptos::prelude::*;

use super::Message;
use crate::{Page, widgets::Banner};

/// The answer to a form that was opened over http, on a site whose public address is https.
pub struct UseHttps {
    /// The site's public address.
    pub site: String,
    /// The public address that the form posts to, where a GET leads to the form.
    pub href: String,
}

impl Page for UseHttps {
    fn title(&self) -> String {
        "This site needs https".into()
    }

    fn view(self) -> AnyView {
        let why = "Nothing was done. The form that you sent was opened over http, where this site cannot keep you signed in.";
        view! {
            <section class="card narrow">
                <Banner message=Some(Message::bad(why)) />
                <p>"Send the form again from " <a href=self.href>{self.site}</a> "."</p>
            </section>
        }
        .into_any()
    }
}
