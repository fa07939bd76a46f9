//! What every request goes through first. It gets an id, its body is received, and it is let in only
//! if the server has room for it. This is one middleware, since each costs every request some copying.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{
        HeaderValue, Method,
        header::{CACHE_CONTROL, STRICT_TRANSPORT_SECURITY, X_CONTENT_TYPE_OPTIONS},
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use limiter::{http::TrustedProxies, per_request};
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::{Problem, body, request_id};
use crate::{error::Fault, services::Services};

const MOST_IN_FLIGHT: usize = 1024;
const MOST_BYTES_OF_UNFINISHED_BODIES: usize = 16 * 1024 * 1024;

/// Each wait of a request has a deadline of its own. This one bounds their sum.
const DEADLINE: Duration = Duration::from_secs(45);

pub struct Entrance {
    proxies: TrustedProxies,
    is_https: bool,
    places: Arc<Semaphore>,
    bytes: Semaphore,
    tasks: TaskTracker,
}

impl Entrance {
    pub fn new(proxies: TrustedProxies, services: &Services) -> Arc<Self> {
        Arc::new(Self {
            proxies,
            is_https: services.site.is_https(),
            places: Semaphore::new(MOST_IN_FLIGHT).into(),
            bytes: Semaphore::new(MOST_BYTES_OF_UNFINISHED_BODIES),
            tasks: services.tasks.clone(),
        })
    }

    /// A request takes a place only once its body is in, so slow senders hold none.
    async fn admit(&self, request: Request, next: Next) -> Result<Response, Fault> {
        let request = body::receive(request, &self.bytes).await;
        let place = Arc::clone(&self.places).try_acquire_owned().map_err(|_| Fault::Busy)?;
        let is_post = request.method() == Method::POST;
        let answer = async move {
            let _place = place;
            timeout(DEADLINE, per_request(next.run(request))).await.map_err(|_| Fault::Busy)
        };
        // hyper drops a request whose client hangs up, so a post gets a task of its own. Otherwise a
        // guesser could leave before the failure is counted, and the second click of a double click
        // could stop the first between spending a point and doing the work.
        if is_post { self.tasks.spawn(answer.in_current_span()).await? } else { answer.await }
    }
}

pub async fn enter(
    State(entrance): State<Arc<Entrance>>,
    request: Request,
    next: Next,
) -> Response {
    let admit =
        async |request| entrance.admit(request, next).await.map_err(Problem::from).into_response();
    let mut response = request_id::trace(&entrance.proxies, request, admit).await;

    let mut unless_set = |name, value| {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    };
    unless_set(CACHE_CONTROL, "no-store");
    unless_set(X_CONTENT_TYPE_OPTIONS, "nosniff");
    if entrance.is_https {
        unless_set(STRICT_TRANSPORT_SECURITY, "max-age=31536000");
    }
    response
}

/// For the health checks, which get an id but are never turned away.
pub async fn only_trace(
    State(entrance): State<Arc<Entrance>>,
    request: Request,
    next: Next,
) -> Response {
    request_id::trace(&entrance.proxies, request, |request| next.run(request)).await
}
