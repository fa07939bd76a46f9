use leptos::prelude::*;

use crate::{Page, widgets::list_or};

/// What the demo's SMTP server has received, newest first.
pub struct Inbox(pub Vec<InboxMail>);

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

impl Page for Inbox {
    fn title(&self) -> String {
        "Inbox".into()
    }

    fn view(self) -> AnyView {
        view! {
            <p class="lead">
                "The demo sends over real SMTP to a server of its own. Everyone's mail lands here. "
                <a href="/inbox">"Check for more"</a>
            </p>
            <section class="card">
                {list_or("No mail yet. Sign in, or ask for a reset link.", self.0.into_iter().map(mail))}
            </section>
        }
        .into_any()
    }
}

fn mail(mail: InboxMail) -> impl IntoView {
    let text = mail.text.into_iter().map(|span| match span {
        Span::Text(text) => text.into_any(),
        Span::Link(url) => view! { <a href=url.clone()>{url.clone()}</a> }.into_any(),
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
