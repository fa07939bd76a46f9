use std::sync::Arc;

use app::pages::{Inbox, InboxMail, Span};
use axum::{
    Extension, Router,
    extract::State,
    http::header::CONTENT_SECURITY_POLICY,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use leptos::view;
use linkify::{LinkFinder, LinkKind};
use sink::{Mail, Sink};

use crate::{
    http::{Path, Problem},
    services::Services,
    web::PageContext,
};

const MAILS_SHOWN: usize = 50;

pub(super) fn routes(sink: Arc<Sink>) -> Router<Services> {
    Router::new()
        .route("/inbox", get(list))
        .route("/inbox/{number}", get(html))
        .layer(Extension(sink))
}

async fn list(
    State(services): State<Services>,
    context: PageContext,
    Extension(sink): Extension<Arc<Sink>>,
) -> Response {
    let ours = services.site.link("/");
    let mails = sink.mails().into_iter().rev().take(MAILS_SHOWN);
    let mails = mails.map(|mail| with_links(mail, &ours)).collect();
    context.show(move || view! { <Inbox mails /> }).await
}

fn with_links(Mail { number, to, subject, text, .. }: Mail, ours: &str) -> InboxMail {
    let mut finder = LinkFinder::new();
    let spans =
        finder.kinds(&[LinkKind::Url]).spans(text.trim_end()).map(|span| match span.as_str() {
            url if span.kind().is_some() && url.starts_with(ours) => Span::Link(url.into()),
            text => Span::Text(text.into()),
        });
    InboxMail { number, to, subject, text: spans.collect() }
}

async fn html(Extension(sink): Extension<Arc<Sink>>, Path(number): Path<u64>) -> Response {
    let policy = [(
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; frame-ancestors 'none'",
    )];
    match sink.mails().into_iter().find(|mail| mail.number == number) {
        Some(mail) => (policy, Html(mail.html)).into_response(),
        None => Problem::not_found().await.into_response(),
    }
}
