use leptos::{either::Either, prelude::*};

use crate::{Main, widgets::List};

pub struct InboxMail {
    pub number: u64,
    pub to: String,
    pub subject: String,
    pub text: Vec<Span>,
}

pub enum Span {
    Text(String),
    Link(String),
}

/// What the demo's SMTP server has received, newest first.
#[component]
pub fn Inbox(mails: Vec<InboxMail>) -> impl IntoView {
    let rows = mails.into_iter().map(|mail| view! { <Mail mail /> }).collect();
    view! {
        <Main title="Inbox">
            <p class="lead">
                "The demo sends over real SMTP to a server of its own. Everyone's mail lands here. "
                <a href="/inbox">"Check for more"</a>
            </p>
            <section class="card">
                <List empty="No mail yet. Sign in, or ask for a reset link." rows />
            </section>
        </Main>
    }
}

#[component]
fn Mail(mail: InboxMail) -> impl IntoView {
    let text = mail.text.into_iter().map(|span| match span {
        Span::Text(text) => Either::Left(text),
        Span::Link(url) => Either::Right(view! { <a href=url.clone()>{url.clone()}</a> }),
    });
    view! {
        <li>
            <div>
                <h2>{mail.subject}</h2>
                <p class="hint">
                    "To " {mail.to} " · " <a href=format!("/inbox/{}", mail.number)>"HTML version"</a>
                </p>
                <p class="text">{text.collect_view()}</p>
            </div>
        </li>
    }
}
