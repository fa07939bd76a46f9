use leptos::prelude::*;

use crate::{
    Page,
    widgets::{ForUser, PostForm},
};

/// Asks the user to confirm an action that cannot be undone. Its form posts to the page's own URL.
/// A link to this page needs the class `right-column`, so that a double click on it cannot press the button.
pub struct Confirm {
    pub question: &'static str,
    /// What the action would remove, such as a token's name.
    pub thing: String,
    pub effect: &'static str,
    pub button: &'static str,
}

impl Page for Confirm {
    fn title(&self) -> String {
        self.question.into()
    }

    fn view(self) -> AnyView {
        view! {
            <section class="card narrow">
                <h2>{self.thing}</h2>
                <p>{self.effect}</p>
                <p>"This cannot be undone."</p>
                <PostForm><ForUser /><button class="danger left-column">{self.button}</button></PostForm>
                <a href="/account">"Cancel"</a>
            </section>
        }
        .into_any()
    }
}
