use leptos::prelude::*;

use crate::{
    Main,
    widgets::{ForUser, PostForm},
};

/// Asks the user to confirm an action that cannot be undone. Its form posts to the page's own URL.
/// A link to this page needs the class `right-column`, so that a double click on it cannot press the button.
#[component]
pub fn Confirm(
    question: &'static str,
    /// What the action would remove, such as a token's name.
    thing: String,
    effect: &'static str,
    button: &'static str,
) -> impl IntoView {
    view! {
        <Main title=question>
            <section class="card narrow">
                <h2>{thing}</h2>
                <p>{effect}</p>
                <p>"This cannot be undone."</p>
                <PostForm><ForUser /><button class="danger left-column">{button}</button></PostForm>
                <a href="/account">"Cancel"</a>
            </section>
        </Main>
    }
}
