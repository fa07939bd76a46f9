//! The page that shows what the demo's SMTP server has received.

use std::sync::Arc;

use app::{List, Main};
use axum::{
    Router,
    extract::{Path, State},
    http::{StatusCode, header::CONTENT_SECURITY_POLICY, request::Parts},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use leptos::{either::Either, prelude::*};
use linkify::{LinkFinder, LinkKind};
use sink::{Mail, Sink};

use crate::host::SharedHost;

const MAILS_SHOWN: usize = 50;

#[derive(Clone)]
struct Inbox {
    host: SharedHost,
    sink: Arc<Sink>,
    /// Only URLs that start with this are shown as links.
    home_page: String,
}

pub(crate) fn routes(host: SharedHost, sink: Arc<Sink>, site: &str) -> Router {
    Router::new().route("/inbox", get(list)).route("/inbox/{number}", get(html)).with_state(Inbox {
        host,
        sink,
        home_page: format!("{site}/"),
    })
}

async fn list(State(Inbox { host, sink, home_page }): State<Inbox>, request: Parts) -> Response {
    let mails = sink.mails().into_iter().rev().take(MAILS_SHOWN).collect();
    let page = move || view! { <InboxPage mails home_page /> };
    host.show(request, page.into()).await
}

async fn html(
    State(Inbox { host, sink, .. }): State<Inbox>,
    Path(number): Path<String>,
) -> Response {
    let policy = [(
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; frame-ancestors 'none'",
    )];
    match sink.mails().into_iter().find(|mail| mail.number.to_string() == number) {
        Some(mail) => (policy, Html(mail.html)).into_response(),
        None => host.error(StatusCode::NOT_FOUND, "The inbox has no such mail."),
    }
}

#[component]
fn InboxPage(mails: Vec<Mail>, home_page: String) -> impl IntoView {
    let row = |mail| view! { <MailRow mail home_page=home_page.clone() /> };
    let rows = mails.into_iter().map(row).collect();
    view! {
        <Main title="Inbox">
            <p class="lead">
                "This site sends over real SMTP to a server of the demo's own, so its mail lands here, whoever it is "
                "for. The lab's servers send elsewhere. " <a href="/inbox">"Check for more"</a>
            </p>
            <section class="card">
                <List empty="No mail yet. Sign in, or ask for a reset link." rows />
            </section>
        </Main>
    }
}

#[component]
fn MailRow(mail: Mail, home_page: String) -> impl IntoView {
    let mut finder = LinkFinder::new();
    let spans = finder.kinds(&[LinkKind::Url]).spans(mail.text.trim_end()).map(|span| {
        let text = span.as_str().to_owned();
        if span.kind().is_some() && text.starts_with(&home_page) {
            Either::Left(view! { <a href=text.clone()>{text.clone()}</a> })
        } else {
            Either::Right(text)
        }
    });
    let text = spans.collect_view();
    view! {
        <li>
            <div>
                <h2>{mail.subject}</h2>
                <p class="hint">
                    "To " {mail.to} " · " <a href=format!("/inbox/{}", mail.number)>"HTML version"</a>
                </p>
                <p class="text">{text}</p>
            </div>
        </li>
    }
}
