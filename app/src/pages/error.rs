use leptos::prelude::*;

use crate::Page;

pub struct ErrorPage {
    pub status: u16,
    pub detail: String,
}

impl Page for ErrorPage {
    fn title(&self) -> String {
        match self.status {
            404 => "Page not found",
            413 => "That was too much to send",
            503 => "Please try again in a moment",
            500.. => "Something went wrong on our side",
            _ => "That request was refused",
        }
        .into()
    }

    fn view(self) -> AnyView {
        view! {
            <section class="card narrow">
                <p>{self.detail}</p>
                <p class="hint">"Error " {self.status}</p>
                <a class="button" href="/">"Go to the home page"</a>
            </section>
        }
        .into_any()
    }
}
