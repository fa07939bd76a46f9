use std::{
    mem,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    http::{
        Extensions, Request, StatusCode,
        header::{CONTENT_TYPE, RETRY_AFTER},
    },
    response::{IntoResponse, Response},
};
use futures_util::future::BoxFuture;
use serde_json::json;
use tower::{Layer, Service};

use super::{ClientIp, headers::Headers, peer};
use crate::{Key, Policy, Quota, per_request};

/// Spends from a quota for each request, and answers 429 once it is spent.
///
/// The key is the [`Key`] that an outer layer left in the request's extensions, such as a user's
/// id; else the [`ClientIp`]; else the peer's address. The request's [`Decision`](crate::Decision)
/// shows in these headers, of which an unmetered one gets only the first two:
///
/// ```text
/// RateLimit-Policy: "api";q=100;w=60
/// X-RateLimit-Limit: 100
/// RateLimit: "api";r=42;t=17
/// X-RateLimit-Remaining: 42
/// X-RateLimit-Reset: 1800000017
/// ```
///
/// A refusal adds `Retry-After`, and is an `application/problem+json` document that names the
/// policy in `violated-policies`.
#[derive(Clone, Debug)]
pub struct QuotaLayer(Arc<(Quota, Headers)>);

impl QuotaLayer {
    /// Limits everything that the layer wraps by `quota`.
    pub fn new(quota: Quota) -> Self {
        let headers = Headers::new(quota.policy());
        Self(Arc::new((quota, headers)))
    }
}

impl<S> Layer<S> for QuotaLayer {
    type Service = QuotaService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        QuotaService { inner, layer }
    }
}

/// The service that [`QuotaLayer`] makes.
#[derive(Clone, Debug)]
pub struct QuotaService<S> {
    inner: S,
    layer: QuotaLayer,
}

impl<S, B> Service<Request<B>> for QuotaService<S>
where
    S: Service<Request<B>, Response = Response> + Clone + Send + 'static,
    S::Future: Send,
    B: Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // Take the service that was polled ready, and leave its clone.
        let clone = self.inner.clone();
        let mut inner = mem::replace(&mut self.inner, clone);
        let layer = self.layer.clone();
        Box::pin(per_request(async move {
            let (quota, headers) = &*layer.0;
            let Some(key) = key(request.extensions()) else {
                return Ok(no_key());
            };
            let decision = quota.consume(&key).await;
            let mut response = match decision.retry_after() {
                None => inner.call(request).await?,
                Some(wait) => too_many(quota.policy(), wait),
            };
            headers.write(&decision, response.headers_mut());
            Ok(response)
        }))
    }
}

fn key(extensions: &Extensions) -> Option<Key> {
    let address = || extensions.get().map(|ClientIp(ip)| *ip).or_else(|| peer(extensions));
    extensions.get().cloned().or_else(|| address().map(Key::ip))
}

fn too_many(policy: &Policy, wait: Duration) -> Response {
    let (name, rate, seconds) = (policy.name(), policy.rate(), wait.as_secs());
    let problem = json!({
        "type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
        "title": "Too Many Requests",
        "status": 429,
        "detail": format!("The {name} limit of {rate} is spent. Try again in {seconds} s."),
        "violated-policies": [name],
        "retry_after": seconds,
    });
    let content_type = [(CONTENT_TYPE, "application/problem+json")];
    let retry_after = [(RETRY_AFTER, seconds)];
    (StatusCode::TOO_MANY_REQUESTS, content_type, retry_after, problem.to_string()).into_response()
}

/// A mistake in the set-up, which must not pass for a working limit.
fn no_key() -> Response {
    let fix = "QuotaLayer found no client address: serve the router with \
               into_make_service_with_connect_info::<SocketAddr>()";
    tracing::error!(fix);
    (StatusCode::INTERNAL_SERVER_ERROR, fix).into_response()
}
