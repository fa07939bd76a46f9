//! Gives each request an id, which appears in the `X-Request-Id` response header and in the log
//! lines that are written while the request is handled.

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

/// Calls `answer` inside a tracing span that holds the request's id, and adds the id to the
/// response.
pub async fn trace<F: Future<Output = Response>>(
    proxies: &TrustedProxies,
    request: Request,
    answer: impl FnOnce(Request) -> F,
) -> Response {
    let id = of_the_proxy(proxies, &request)
        .map_or_else(|| hex::encode(rand::random::<[u8; 12]>()), Into::into);
    // The span uses the `EVENTS` target because `RUST_LOG` cannot filter that target out, so the id
    // is logged whatever the filter is.
    let span = tracing::info_span!(target: EVENTS, "request", request_id = id);
    // Log the route's pattern and not the path, which may hold the secret of an emailed link.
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

/// The id that a trusted proxy sent, if any. It must be short and have only harmless characters,
/// because a proxy may pass on a header that the client wrote.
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
