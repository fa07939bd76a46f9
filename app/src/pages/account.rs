use leptos::{either::Either, prelude::*};

use super::Message;
use crate::{
    Main,
    widgets::{Banner, Field, ForUser, List, NewPasswordField, NextPage, PostForm, Username},
};

/// What is stored of a user's account.
pub struct AccountDetails {
    pub email: String,
    pub sessions: Vec<SessionRow>,
    pub tokens: Vec<TokenRow>,
    /// The URLs of the next page of sessions and of tokens, if there are more.
    pub older_sessions: Option<String>,
    pub older_tokens: Option<String>,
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

#[component]
pub fn Account(
    details: AccountDetails,
    #[prop(optional_no_strip)] message: Option<Message>,
    /// The token name that was typed, to show again when the form is refused.
    #[prop(optional)]
    token_name: String,
) -> impl IntoView {
    let AccountDetails { email, sessions, tokens, older_sessions, older_tokens } = details;
    let tokens = tokens.into_iter().map(|token| view! { <Token token /> }).collect();
    let sessions = sessions.into_iter().map(|session| view! { <Session session /> }).collect();
    view! {
        <Main title="Account">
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
                    <List empty="No tokens." rows=tokens />
                    <NextPage label="Older tokens" href=older_tokens />
                </section>
            </div>
            <section class="card" aria-labelledby="browsers">
                <h2 id="browsers">"Signed-in browsers"</h2>
                <List empty="None." rows=sessions />
                <NextPage label="Older browsers" href=older_sessions />
            </section>
        </Main>
    }
}

#[component]
fn Token(token: TokenRow) -> impl IntoView {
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

#[component]
fn Session(session: SessionRow) -> impl IntoView {
    let action = if session.is_current {
        Either::Left(view! { <span class="badge sent">"this browser"</span> })
    } else {
        let label = format!("End the session of {} at {}", session.browser, session.address);
        let href = format!("/account/sessions/{}/end", session.id);
        Either::Right(
            view! { <a class="button danger right-column" href=href aria-label=label>"End"</a> },
        )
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
