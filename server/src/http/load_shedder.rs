//! The middleware that admits requests to the pages and the API. It gives a request an id, reads
//! its body, and answers 503 if its address has too many requests in flight. These steps are one
//! middleware rather than three, because each middleware adds some copying to every request.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{Request, State},
    http::{
        HeaderValue, Method,
        header::{CACHE_CONTROL, STRICT_TRANSPORT_SECURITY, X_CONTENT_TYPE_OPTIONS},
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use limiter::{
    http::{ClientIp, TrustedProxies},
    per_request,
};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::{Problem, body, connections::Idleness, fair_pool::FairPool, request_id};
use crate::{db, error::Fault, services::Services};

const MOST_IN_FLIGHT: usize = 1024;
const MOST_BYTES_OF_UNFINISHED_BODIES: usize = 16 * 1024 * 1024;

/// The longest that a request may take once its body is read. Each step, such as a query or a Redis
/// call, has its own timeout, and this deadline bounds their sum.
const DEADLINE: Duration = Duration::from_secs(45);

pub struct LoadShedder {
    proxies: TrustedProxies,
    is_https: bool,
    /// Each request in flight holds one place.
    places: FairPool,
    /// The bytes of the bodies that are still arriving.
    memory: FairPool,
    tasks: TaskTracker,
}

impl LoadShedder {
    pub fn new(proxies: TrustedProxies, services: &Services) -> Arc<Self> {
        Arc::new(Self {
            proxies,
            is_https: services.site.is_https(),
            places: FairPool::new(MOST_IN_FLIGHT),
            memory: FairPool::new(MOST_BYTES_OF_UNFINISHED_BODIES),
            tasks: services.tasks.clone(),
        })
    }

    /// Runs the request, unless its address can get no place. The body is read first, so that clients that
    /// send slowly hold no places.
    async fn admit(
        &self,
        client: ClientIp,
        request: Request,
        next: Next,
    ) -> Result<Response, Fault> {
        let address = client.key();
        let request = body::receive(request, &self.memory, &address).await;
        let mut place = self.places.empty_share(&address);
        place.grow_to(1)?;
        if let Some(connection) = request.extensions().get::<Idleness>() {
            connection.mark_busy();
        }
        let is_post = request.method() == Method::POST;
        let answer = async move {
            let _place = place;
            let handler = db::on_behalf_of(address, per_request(next.run(request)));
            timeout(DEADLINE, handler).await.map_err(|_| Fault::Busy)
        };
        // hyper cancels a request when its client disconnects, so a POST runs in its own task,
        // which continues. Otherwise an attacker could disconnect before a wrong password is
        // counted. Also, the second click of a double click could cancel the first request after it
        // was counted against a limit but before it did its work.
        if is_post { self.tasks.spawn(answer.in_current_span()).await? } else { answer.await }
    }
}

pub async fn shed_load(
    State(load_shedder): State<Arc<LoadShedder>>,
    Extension(client): Extension<ClientIp>,
    request: Request,
    next: Next,
) -> Response {
    let admit = async |request| {
        load_shedder.admit(client, request, next).await.map_err(Problem::from).into_response()
    };
    let mut response = request_id::trace(&load_shedder.proxies, request, admit).await;

    let mut unless_set = |name, value| {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    };
    unless_set(CACHE_CONTROL, "no-store");
    unless_set(X_CONTENT_TYPE_OPTIONS, "nosniff");
    if load_shedder.is_https {
        unless_set(STRICT_TRANSPORT_SECURITY, "max-age=31536000");
    }
    response
}

/// Replaces [`shed_load`] for the health checks. It gives a request an id, and never refuses it.
pub async fn only_trace(
    State(load_shedder): State<Arc<LoadShedder>>,
    request: Request,
    next: Next,
) -> Response {
    request_id::trace(&load_shedder.proxies, request, |request| next.run(request)).await
}
