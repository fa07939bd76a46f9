//! How a refusal is answered: as a problem document of RFC 9457, or as a gRPC status.

use std::time::Duration;

use axum::{
    http::{
        HeaderMap, StatusCode,
        header::{CONTENT_TYPE, RETRY_AFTER},
    },
    response::{IntoResponse, Response},
};
use serde_json::json;

use super::write_headers;
use crate::{Reason, Refusal, decision::whole_seconds};

/// The whole answer, rate-limit headers included.
///
/// | [`Reason`] | Status | `Retry-After` |
/// |---|---|---|
/// | `Wait` | 429 | the wait, rounded up to seconds |
/// | `NeverFits` | 429 | none |
/// | `NotIncluded` | 403 | none |
/// | `StoreDown` | 503 | 5 |
///
/// The body is an `application/problem+json` document, whose `violated-policies` names each limit
/// that caused a 429 or a 403.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = document(&self);
        write_headers(self.decisions(), response.headers_mut());
        response
    }
}

/// The same 429 for a refusal that is no [`Refusal`], such as a guard's lock.
pub fn too_many_requests(policy: &str, wait: Duration, detail: &str) -> Response {
    problem(StatusCode::TOO_MANY_REQUESTS, &[policy], Some(wait), detail)
}

pub(super) fn document(refusal: &Refusal) -> Response {
    let (status, policies) = match refusal.reason() {
        Reason::StoreDown(_) => (StatusCode::SERVICE_UNAVAILABLE, Vec::new()),
        Reason::NotIncluded => (StatusCode::FORBIDDEN, refusal.policies().collect()),
        _ => (StatusCode::TOO_MANY_REQUESTS, refusal.policies().collect()),
    };
    problem(status, &policies, refusal.retry_after(), &refusal.to_string())
}

fn problem(
    status: StatusCode,
    policies: &[&str],
    wait: Option<Duration>,
    detail: &str,
) -> Response {
    let mut problem = json!({
        "type": "about:blank",
        "title": status.canonical_reason(),
        "status": status.as_u16(),
        "detail": detail,
    });
    if !policies.is_empty() {
        problem["type"] = json!("https://iana.org/assignments/http-problem-types#quota-exceeded");
        problem["violated-policies"] = json!(policies);
    }
    let seconds = wait.map(|wait| whole_seconds(wait).as_secs());
    if let Some(seconds) = seconds {
        problem["retry_after"] = json!(seconds);
    }
    let content_type = [(CONTENT_TYPE, "application/problem+json")];
    let retry_after = seconds.map(|seconds| [(RETRY_AFTER, seconds)]);
    (status, content_type, retry_after, problem.to_string()).into_response()
}

pub(super) fn is_grpc(request: &HeaderMap) -> bool {
    request.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

/// A gRPC client would take a 429 for `UNAVAILABLE`, so the status goes in gRPC's own headers.
pub(super) fn grpc_status(refusal: &Refusal) -> Response {
    const PERMISSION_DENIED: u8 = 7;
    const RESOURCE_EXHAUSTED: u8 = 8;
    const UNAVAILABLE: u8 = 14;
    let status = match refusal.reason() {
        Reason::NotIncluded => PERMISSION_DENIED,
        Reason::StoreDown(_) => UNAVAILABLE,
        _ => RESOURCE_EXHAUSTED,
    };
    // A negative pushback tells a client not to retry.
    let pushback = refusal.retry_after().map_or(-1, |wait| wait.as_millis() as i64);
    let headers = [
        ("content-type", "application/grpc".into()),
        ("grpc-status", status.to_string()),
        ("grpc-message", refusal.to_string().replace(' ', "%20")),
        ("grpc-retry-pushback-ms", pushback.to_string()),
    ];
    headers.into_response()
}
