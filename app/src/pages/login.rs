use leptos::prelude::*;

use super::Message;
use crate::{
    Page,
    widgets::{Banner, EmailField, Field, PostForm, with_next},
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
                <PostForm action="/login">
                    <EmailField value=email message=message.clone() />
                    <Field label="Password" name="password" kind="password" autocomplete="current-password" message />
                    <button class="primary">"Sign in"</button>
                </PostForm>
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
