//! Around every request: load shedding, a deadline, and the headers that all answers carry.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{HeaderName, HeaderValue, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use limiter::per_request;
use tokio::{sync::Semaphore, time::timeout};

use super::Problem;
use crate::{error::Fault, services::Site};

const MOST_IN_FLIGHT: usize = 1024;

/// Longer than all the waits of a sign-in together, so only a database that hangs meets it.
const DEADLINE: Duration = Duration::from_secs(45);

pub(super) struct Envelope {
    places: Semaphore,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Envelope {
    pub fn new(site: &Site) -> Arc<Self> {
        let hsts =
            site.is_https().then_some((header::STRICT_TRANSPORT_SECURITY, "max-age=31536000"));
        let always =
            [(header::CACHE_CONTROL, "no-store"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
        let headers = always.into_iter().chain(hsts);
        let headers =
            headers.map(|(name, value)| (name, HeaderValue::from_static(value))).collect();
        Arc::new(Self { places: Semaphore::new(MOST_IN_FLIGHT), headers })
    }
}

pub(super) async fn wrap(
    State(envelope): State<Arc<Envelope>>,
    request: Request,
    next: Next,
) -> Response {
    let answer = match envelope.places.try_acquire() {
        Ok(_place) => timeout(DEADLINE, per_request(next.run(request))).await.ok(),
        Err(_) => None,
    };
    let mut response = answer.unwrap_or_else(|| Problem::from(Fault::Busy).into_response());
    for (name, value) in &envelope.headers {
        response.headers_mut().entry(name).or_insert_with(|| value.clone());
    }
    response
}
