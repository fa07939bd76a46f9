use std::{
    fmt, mem,
    sync::Arc,
    task::{Context, Poll},
};

use axum::{
    http::{Request, StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::future::{BoxFuture, OptionFuture};
use tower::{Layer, Service};

use super::{client_ip::client_key, problem, write_headers};
use crate::{Charge, Claim, Quota, Refusal, per_request};

type Choose = dyn Fn(&Parts) -> Result<Option<Claim>, NoClientKey> + Send + Sync;
type Refuse = dyn Fn(&Refusal, &Parts) -> Response + Send + Sync;

/// Spends a claim for each request, adds the [rate-limit headers](write_headers), and answers a
/// [refusal](Refusal#impl-IntoResponse-for-Refusal) itself. A refused gRPC call gets
/// `RESOURCE_EXHAUSTED`, or `UNAVAILABLE` if the store is down.
///
/// It wraps any service that answers with an HTTP response: an axum router, or a tonic server.
#[derive(Clone)]
pub struct QuotaLayer {
    choose: Arc<Choose>,
    refuse: Option<Arc<Refuse>>,
}

impl QuotaLayer {
    /// Spends one point of `quota` for each request, under its [`client_key`]. A request that has
    /// none is a mistake in the set-up, and gets a 500 that names the fix.
    pub fn new(quota: Quota) -> Self {
        let choose = move |head: &_| Ok(Some(quota.claim(&client_key(head).ok_or(NoClientKey)?)));
        Self { choose: Arc::new(choose), refuse: None }
    }

    /// Spends whatever `choose` makes of each request: any key, cost, rate or set of limits. For
    /// `None`, the request passes with no limit.
    ///
    /// ```
    /// # fn layer(calls: limiter::Quota) -> limiter::http::QuotaLayer {
    /// use limiter::{Key, http::{QuotaLayer, client_key}};
    ///
    /// QuotaLayer::from_fn(move |request| {
    ///     let key = client_key(request).unwrap_or_else(|| Key::new("unknown"));
    ///     match request.uri.path() {
    ///         "/healthz" => None,
    ///         "/export" => Some(calls.claim(&key).cost(40)),
    ///         _ => Some(calls.claim(&key)),
    ///     }
    /// })
    /// # }
    /// ```
    pub fn from_fn(choose: impl Fn(&Parts) -> Option<Claim> + Send + Sync + 'static) -> Self {
        Self { choose: Arc::new(move |head| Ok(choose(head))), refuse: None }
    }

    /// Answers refusals with whatever `refuse` makes of them. The layer adds the rate-limit
    /// headers, but the status and `Retry-After` are yours to set.
    #[must_use]
    pub fn on_refusal<R: IntoResponse>(
        self,
        refuse: impl Fn(&Refusal, &Parts) -> R + Send + Sync + 'static,
    ) -> Self {
        let refuse = move |refusal: &_, request: &_| refuse(refusal, request).into_response();
        Self { refuse: Some(Arc::new(refuse)), ..self }
    }

    fn refuse(&self, refusal: &Refusal, request: &Parts) -> Response {
        let mut response = match &self.refuse {
            Some(refuse) => refuse(refusal, request),
            None if problem::is_grpc(&request.headers) => problem::grpc_status(refusal),
            None => problem::document(refusal),
        };
        write_headers(refusal.decisions(), response.headers_mut());
        response
    }
}

impl fmt::Debug for QuotaLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QuotaLayer").finish_non_exhaustive()
    }
}

impl<S> Layer<S> for QuotaLayer {
    type Service = QuotaService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        QuotaService { inner, layer: self.clone() }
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
    S: Service<Request<B>, Response: IntoResponse> + Clone + Send + 'static,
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
        let clone = self.clone();
        let Self { mut inner, layer } = mem::replace(self, clone);
        Box::pin(per_request(async move {
            let (head, body) = request.into_parts();
            let Ok(claim) = (layer.choose)(&head) else { return Ok(no_key()) };
            let charge = match OptionFuture::from(claim.map(Claim::spend)).await.transpose() {
                Ok(charge) => charge,
                Err(refusal) => return Ok(layer.refuse(&refusal, &head)),
            };
            let mut response = inner.call(Request::from_parts(head, body)).await?.into_response();
            write_headers(charge.iter().flat_map(Charge::decisions), response.headers_mut());
            Ok(response)
        }))
    }
}

/// A mistake in the set-up, which must not pass for a working limit.
struct NoClientKey;

fn no_key() -> Response {
    let fix = "QuotaLayer found no client address: serve the router with \
               into_make_service_with_connect_info::<SocketAddr>(), or choose the key with \
               QuotaLayer::from_fn";
    tracing::error!(fix);
    (StatusCode::INTERNAL_SERVER_ERROR, fix).into_response()
}
