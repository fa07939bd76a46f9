use std::{
    fmt, mem,
    sync::Arc,
    task::{Context, Poll},
};

use axum::{
    http::{Request, StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, OptionFuture, ready},
};
use tower::{Layer, Service};

use super::{
    Settlement, Usage,
    bill::{OnSettled, SharedBill},
    client_ip::client_key,
    problem, write_headers,
};
use crate::{Claim, Key, Quota, Refusal, per_request};

type Choose = dyn Fn(&Parts) -> BoxFuture<'static, Result<Option<Claim>, Response>> + Send + Sync;
type Refuse = dyn Fn(&Refusal, &Parts) -> Response + Send + Sync;

/// Spends a claim for each request, adds the [rate-limit headers](write_headers), and answers a
/// [refusal](Refusal#impl-IntoResponse-for-Refusal) itself. A refused gRPC call gets
/// `RESOURCE_EXHAUSTED`, or `PERMISSION_DENIED` if its plan does not include it, or `UNAVAILABLE` if the
/// store is down.
///
/// A claim's [cost](Claim::cost) is an estimate, and the handler reports the real cost through [`Usage`].
/// For a limit of which it reports nothing, the response decides:
///
/// | The claim gave the limit | A success is charged | An error is charged |
/// |---|---|---|
/// | a cost | that cost | nothing |
/// | no cost | one point | one point |
///
/// An error is a status of 400 or more, or a gRPC method that returns `Err`. A body that fails half way is
/// no error here. Nor is a request that is dropped unanswered, so put any timeout layer inside this one.
///
/// The headers show the figures after settling, unless the body or a task still holds the `Usage`.
/// A place for [work in flight](crate::Rate::in_flight) is held until the response's body ends.
///
/// It wraps any service that answers with an HTTP response: an axum router, or a tonic server.
#[derive(Clone)]
pub struct QuotaLayer {
    choose: Arc<Choose>,
    refuse: Option<Arc<Refuse>>,
    on_settled: Option<Arc<OnSettled>>,
}

impl QuotaLayer {
    /// Spends one point of `quota` for each request, under its [`client_key`]. A request that has
    /// none is a mistake in the set-up, and gets a 500 that names the fix.
    pub fn new(quota: Quota) -> Self {
        Self::by_client(move |_, client| Some(quota.claim(&client)))
    }

    /// Spends whatever `choose` makes of each request and its [`client_key`]: any key, cost, rate or set of
    /// limits. For `None`, the request passes with no limit. A request without a client key gets the same
    /// 500 as from [`new`](Self::new).
    ///
    /// ```
    /// # fn layer(calls: limiter::Quota) -> limiter::http::QuotaLayer {
    /// use limiter::http::QuotaLayer;
    ///
    /// QuotaLayer::by_client(move |request, client| match request.uri.path() {
    ///     "/healthz" => None,
    ///     "/export" => Some(calls.claim(&client).cost(40)),
    ///     _ => Some(calls.claim(&client)),
    /// })
    /// # }
    /// ```
    pub fn by_client(
        choose: impl Fn(&Parts, Key) -> Option<Claim> + Send + Sync + 'static,
    ) -> Self {
        Self::choosing_with(Arc::new(move |head| {
            let claim = client_key(head).map(|client| choose(head, client));
            ready(claim.ok_or_else(no_key)).boxed()
        }))
    }

    /// Like [`by_client`](Self::by_client), for keys that do not need the client's address.
    ///
    /// ```
    /// # fn layer(builds: limiter::Quota) -> limiter::http::QuotaLayer {
    /// use limiter::{Key, http::QuotaLayer};
    ///
    /// // Each project's builds are limited, whoever asks for them.
    /// QuotaLayer::from_fn(move |request| {
    ///     let project = request.uri.path().strip_prefix("/build/")?;
    ///     Some(builds.claim(&Key::new(project)))
    /// })
    /// # }
    /// ```
    pub fn from_fn(choose: impl Fn(&Parts) -> Option<Claim> + Send + Sync + 'static) -> Self {
        Self::choosing_with(Arc::new(move |head| ready(Ok(choose(head))).boxed()))
    }

    /// Like [`from_fn`](Self::from_fn), for a choice that has to wait, as for a database. `choose` gets a
    /// copy of the request's head. If it returns an `Err`, that is the response, and nothing is spent.
    ///
    /// ```
    /// # async fn find_customer(api_key: &str) -> Option<(String, limiter::Rate)> { None }
    /// # fn layer(calls: limiter::Quota) -> limiter::http::QuotaLayer {
    /// use axum::http::{StatusCode, request::Parts};
    /// use limiter::{Claim, Key, Quota, http::QuotaLayer};
    ///
    /// async fn choose(calls: Quota, request: Parts) -> Result<Option<Claim>, StatusCode> {
    ///     let api_key = request.headers.get("x-api-key").and_then(|key| key.to_str().ok());
    ///     let api_key = api_key.ok_or(StatusCode::UNAUTHORIZED)?;
    ///     let (id, plan) = find_customer(api_key).await.ok_or(StatusCode::UNAUTHORIZED)?;
    ///     // The key is the customer's id, so that a new API key gets no new count.
    ///     Ok(Some(calls.claim(&Key::new(id)).rate(plan)))
    /// }
    ///
    /// QuotaLayer::from_async_fn(move |request| choose(calls.clone(), request))
    /// # }
    /// ```
    pub fn from_async_fn<F, R>(choose: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Claim>, R>> + Send + 'static,
        R: IntoResponse + 'static,
    {
        let choose = move |head: &Parts| choose(head.clone()).map_err(R::into_response).boxed();
        Self::choosing_with(Arc::new(choose))
    }

    fn choosing_with(choose: Arc<Choose>) -> Self {
        Self { choose, refuse: None, on_settled: None }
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

    /// Calls `on_settled` when a request's cost is final, once for each limit other than those on work in
    /// flight. For a stream, that is when it ends or the client hangs up.
    ///
    /// It may run on the limiter's own thread, so it must not block. Pass slow work to a channel.
    ///
    /// ```
    /// # fn layer(layer: limiter::http::QuotaLayer) -> limiter::http::QuotaLayer {
    /// layer.on_settled(|settled| {
    ///     let limit = settled.policy.rate().limit();
    ///     if settled.decision.remaining().is_some_and(|left| left <= limit / 5) {
    ///         println!("{} has used 80% of {}", settled.key, settled.policy.name());
    ///     }
    /// })
    /// # }
    /// ```
    #[must_use]
    pub fn on_settled(self, on_settled: impl Fn(Settlement) + Send + Sync + 'static) -> Self {
        Self { on_settled: Some(Arc::new(on_settled)), ..self }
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
            let (mut head, body) = request.into_parts();
            let claim = match (layer.choose)(&head).await {
                Ok(claim) => claim,
                Err(response) => return Ok(response),
            };
            let charge = match OptionFuture::from(claim.map(Claim::spend)).await.transpose() {
                Ok(charge) => charge,
                Err(refusal) => return Ok(layer.refuse(&refusal, &head)),
            };
            let bill = charge.map(|charge| SharedBill::new(charge, layer.on_settled));
            head.extensions.get_or_insert_default::<Usage>().bills.extend(bill.clone());

            let note_the_failure = || bill.iter().for_each(|bill| bill.note_the_failure());
            let call = inner.call(Request::from_parts(head, body));
            let response = call.await.inspect_err(|_| note_the_failure())?.into_response();
            if is_an_error(&response) {
                note_the_failure();
            }
            Ok(match bill {
                Some(bill) => bill.finish(response).await,
                None => response,
            })
        }))
    }
}

/// A gRPC error has the HTTP status 200, and its own status in a header.
fn is_an_error(response: &Response) -> bool {
    let grpc_status = response.headers().get("grpc-status");
    response.status().as_u16() >= 400 || grpc_status.is_some_and(|status| status != "0")
}

/// A mistake in the set-up, which must not pass for a working limit.
fn no_key() -> Response {
    let fix = "QuotaLayer found no client address: serve an axum router with \
               into_make_service_with_connect_info::<SocketAddr>(), turn on the limiter's feature \
               `tonic` for a tonic server, or choose another key with QuotaLayer::from_fn";
    tracing::error!(fix);
    (StatusCode::INTERNAL_SERVER_ERROR, fix).into_response()
}
