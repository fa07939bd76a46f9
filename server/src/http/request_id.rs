//! Gives each request an id, which is in its answer and in every log line that it causes.

use std::{net::SocketAddr, time::Instant};

use axum::{
    extract::{ConnectInfo, MatchedPath, Request},
    http::{HeaderName, HeaderValue},
    response::Response,
};
use limiter::http::TrustedProxies;
use tracing::Instrument;

use crate::telemetry::{EVENTS, REQUESTS};

const X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MOST_BYTES: usize = 200;

/// Has `answer` answer the request, within a span that holds the id.
pub async fn trace<F: Future<Output = Response>>(
    proxies: &TrustedProxies,
    request: Request,
    answer: impl FnOnce(Request) -> F,
) -> Response {
    let id = of_the_proxy(proxies, &request)
        .map_or_else(|| hex::encode(rand::random::<[u8; 12]>()), Into::into);
    // With the events' target, since `RUST_LOG` cannot switch that off.
    let span = tracing::info_span!(target: EVENTS, "request", request_id = id);
    // The route's pattern and not its path, which may hold a link's secret.
    let route = request.extensions().get::<MatchedPath>().cloned();
    let method = request.method().clone();
    let start = Instant::now();

    let mut response = answer(request).instrument(span.clone()).await;
    tracing::debug!(
        target: REQUESTS,
        parent: &span,
        %method,
        route = route.as_ref().map_or("(none)", MatchedPath::as_str),
        status = response.status().as_u16(),
        micros = start.elapsed().as_micros() as u64,
        "a request was answered",
    );
    response.headers_mut().extend(HeaderValue::try_from(id).ok().map(|id| (X_REQUEST_ID, id)));
    response
}

/// Only plain text, since a proxy may pass on what a client wrote.
fn of_the_proxy<'a>(proxies: &TrustedProxies, request: &'a Request) -> Option<&'a str> {
    let ConnectInfo::<SocketAddr>(peer) = request.extensions().get()?;
    let id = request
        .headers()
        .get(X_REQUEST_ID)
        .filter(|_| proxies.contains(peer.ip()))?
        .to_str()
        .ok()?;
    let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:+/=".contains(c));
    (is_plain && (1..=MOST_BYTES).contains(&id.len())).then_some(id)
}
