use leptos::prelude::*;

use crate::Main;

#[component]
pub fn ErrorPage(status: u16, detail: String) -> impl IntoView {
    let title = match status {
        404 => "Page not found",
        413 => "That was too much to send",
        503 => "Please try again in a moment",
        500.. => "Something went wrong on our side",
        _ => "That request was refused",
    };
    view! {
        <Main title>
            <section class="card narrow">
                <p>{detail}</p>
                <p class="hint">"Error " {status}</p>
                <a class="button" href="/">"Go to the home page"</a>
            </section>
        </Main>
    }
}
