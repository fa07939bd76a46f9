use leptos::prelude::*;

use crate::{Page, widgets::ForUser};

/// Asks before something that cannot be undone. Its form posts to the page's own address.
pub struct Confirm {
    pub question: &'static str,
    /// The name of what would be lost.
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
                <form method="post"><ForUser /><button class="danger confirm">{self.button}</button></form>
                <a href="/account">"Cancel"</a>
            </section>
        }
        .into_any()
    }
}
