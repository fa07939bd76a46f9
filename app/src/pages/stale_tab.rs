use leptos::{either::Either, prelude::*};

use super::Message;
use crate::{
    Main,
    context::with_next,
    widgets::{Banner, textarea_html},
};

pub enum TypedText {
    /// The label and the text of each field that was filled in, for the user to copy.
    Fields(Vec<(&'static str, String)>),
    /// The text is not shown, since this visitor might not be its author.
    Withheld,
}

/// The response to a form that was opened by one user, and sent after that user signed out or a
/// different user signed in.
#[component]
pub fn StaleTab(
    /// The email of the user who is signed in now, if any.
    now: Option<String>,
    typed: Option<TypedText>,
) -> impl IntoView {
    let (why, href, label) = match now {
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
    // The author gets withheld text back by reloading this page, so no button leads away from it then.
    let way_on = (!matches!(typed, Some(TypedText::Withheld)))
        .then(|| view! { <a class="button" href=href>{label}</a> });
    view! {
        <Main title="Nothing was done">
            <section class="card narrow">
                <Banner message=Some(Message::bad(why)) />
                {typed.map(|typed| view! { <Typed typed /> })}
                {way_on}
            </section>
        </Main>
    }
}

#[component]
fn Typed(typed: TypedText) -> impl IntoView {
    let TypedText::Fields(fields) = typed else {
        return Either::Left(view! {
            <p>
                "The text of that form is shown only to its author. If that is you, "
                <a href="/login" target="_blank">"sign in from a new tab"</a>
                ", and then come back here and reload."
            </p>
        });
    };
    let fields = fields.into_iter().enumerate().map(|(n, (label, text))| {
        view! {
            <div class="field">
                <label for=format!("typed-{n}")>{label}</label>
                <textarea id=format!("typed-{n}") readonly inner_html=textarea_html(&text)></textarea>
            </div>
        }
    });
    Either::Right(view! { <p>"Here is what you typed, to copy."</p> {fields.collect_view()} })
}
