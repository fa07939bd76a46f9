use leptos::prelude::*;

use super::Message;
use crate::{
    Page,
    widgets::{Banner, Field, ForUser, NewPasswordField, PostForm, Username, list_or, older},
};

#[derive(Default)]
pub struct Account {
    pub email: String,
    pub message: Option<Message>,
    pub sessions: Vec<SessionRow>,
    pub tokens: Vec<TokenRow>,
    /// The URLs of the next page of sessions and of tokens, if there are more.
    pub older_sessions: Option<String>,
    pub older_tokens: Option<String>,
    /// The token name that was typed, to show again when the form is refused.
    pub token_name: String,
}

pub struct SessionRow {
    pub id: String,
    pub browser: String,
    pub address: String,
    pub since: String,
    pub is_current: bool,
}

pub struct TokenRow {
    pub id: String,
    pub name: String,
    pub since: String,
}

impl Page for Account {
    fn title(&self) -> String {
        "Account".into()
    }

    fn view(self) -> AnyView {
        let Self { email, message, sessions, tokens, token_name, .. } = self;
        view! {
            <p class="lead">{email.clone()}</p>
            <Banner message=message.clone() />
            <div class="columns">
                <section class="card">
                    <h2>"Password"</h2>
                    <PostForm action="/account/password" clone:message>
                        <ForUser />
                        <Username email />
                        <Field
                            label="Current password"
                            name="current_password"
                            kind="password"
                            autocomplete="current-password"
                            message=message.clone()
                        />
                        <NewPasswordField message=message.clone() />
                        <button class="primary">"Change the password"</button>
                    </PostForm>
                    <p class="hint">"A change signs out your other browsers. API tokens keep working."</p>
                </section>
                <section class="card" aria-labelledby="tokens">
                    <h2 id="tokens">"API tokens"</h2>
                    <PostForm action="/account/tokens">
                        <ForUser />
                        <Field label="Token name" name="name" value=token_name message />
                        <button>"Make a token"</button>
                    </PostForm>
                    {list_or("No tokens.", tokens.into_iter().map(token))}
                    {older("Older tokens", self.older_tokens)}
                </section>
            </div>
            <section class="card" aria-labelledby="browsers">
                <h2 id="browsers">"Signed-in browsers"</h2>
                {list_or("None.", sessions.into_iter().map(session))}
                {older("Older browsers", self.older_sessions)}
            </section>
        }
        .into_any()
    }
}

fn token(token: TokenRow) -> impl IntoView {
    let label = format!("Revoke {}", token.name);
    view! {
        <li>
            <div>
                <h3>{token.name}</h3>
                <p class="hint">"Made " {token.since}</p>
            </div>
            <a class="button danger right-column" href=format!("/account/tokens/{}/revoke", token.id) aria-label=label>"Revoke"</a>
        </li>
    }
}

fn session(session: SessionRow) -> impl IntoView {
    let action = if session.is_current {
        view! { <span class="badge sent">"this browser"</span> }.into_any()
    } else {
        let label = format!("End the session of {} at {}", session.browser, session.address);
        let href = format!("/account/sessions/{}/end", session.id);
        view! { <a class="button danger right-column" href=href aria-label=label>"End"</a> }
            .into_any()
    };
    view! {
        <li>
            <div>
                <h3>{session.browser}</h3>
                <p class="hint">{session.address} " · since " {session.since}</p>
            </div>
            {action}
        </li>
    }
}
