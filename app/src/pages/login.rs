use leptos::prelude::*;

use super::Message;
use crate::{
    Main,
    context::with_next,
    widgets::{Banner, EmailField, Field, PostForm},
};

#[component]
pub fn Login(email: String, message: Option<Message>) -> impl IntoView {
    view! {
        <Main title="Sign in">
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
        </Main>
    }
}
