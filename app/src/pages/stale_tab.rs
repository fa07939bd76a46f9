use leptos::prelude::*;

use super::Message;
use crate::{
    Page,
    widgets::{Banner, textarea_html, with_next},
};

/// The response to a form that was opened by one user, and sent after that user signed out or a
/// different user signed in.
pub struct StaleTab {
    /// The email of the user who is signed in now, if any.
    pub now: Option<String>,
    /// The label and the text of each field that was filled in, for the user to copy.
    pub typed: Vec<(&'static str, String)>,
}

impl Page for StaleTab {
    fn title(&self) -> String {
        "Nothing was done".into()
    }

    fn view(self) -> AnyView {
        let (why, href, way_on) = match self.now {
            Some(email) => {
                let why = format!(
                    "That page was opened for another account. This browser is now signed in as {email}."
                );
                (why, "/".into(), "Go to the home page")
            }
            None => (
                "You were signed out after that page was opened.".into(),
                with_next("/login"),
                "Sign in",
            ),
        };
        let intro =
            (!self.typed.is_empty()).then(|| view! { <p>"Here is what you typed, to copy."</p> });
        let typed = self.typed.into_iter().enumerate().map(|(n, (label, text))| {
            view! {
                <div class="field">
                    <label for=format!("typed-{n}")>{label}</label>
                    <textarea id=format!("typed-{n}") readonly inner_html=textarea_html(&text)></textarea>
                </div>
            }
        });
        view! {
            <section class="card narrow">
                <Banner message=Some(Message::bad(why)) />
                {intro}
                {typed.collect_view()}
                <a class="button" href=href>{way_on}</a>
            </section>
        }
        .into_any()
    }
}
