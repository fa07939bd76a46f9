use leptos::prelude::*;

use super::Message;
use crate::{
    Page,
    widgets::{Banner, EmailField, Field, Once, with_next},
};

pub struct Login {
    pub email: String,
    pub message: Option<Message>,
}

impl Page for Login {
    fn title(&self) -> String {
        "Sign in".into()
    }

    fn view(self) -> AnyView {
        let Self { email, message } = self;
        view! {
            <section class="card narrow">
                <Banner message=message.clone() />
                <form method="post" action=with_next("/login") novalidate>
                    <Once />
                    <EmailField value=email message=message.clone() />
                    <Field label="Password" name="password" kind="password" autocomplete="current-password" message />
                    <button class="primary">"Sign in"</button>
                </form>
                <p class="links">
                    <a href=with_next("/reset")>"Forgot your password?"</a>
                    <a href=with_next("/signup")>"Create an account"</a>
                    <a href=with_next("/unlock/code")>"Enter an unlock code"</a>
                </p>
            </section>
        }
        .into_any()
    }
}
