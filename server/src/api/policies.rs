use std::time::Duration;

use axum::{
    body::Bytes,
    extract::State,
    http::{HeaderValue, header::CONTENT_TYPE},
    response::IntoResponse,
};
use limiter::Ladder;
use serde::Serialize;
use utoipa::ToSchema;

use crate::policies::Limits;

#[derive(Serialize, ToSchema)]
pub(super) struct Policies<'a> {
    /// The three surfaces, then the counters that support sign-in.
    policies: Vec<Policy<'a>>,
}

#[derive(Serialize, ToSchema)]
struct Policy<'a> {
    /// As in `violated-policies`.
    name: &'a str,
    /// How many there are for each window.
    limit: u32,
    /// With neither `burst` nor `calendar`, a window is fixed, and starts at its first hit.
    window_seconds: u64,
    /// If present, the rate is smooth: points come back one by one, and this many can be saved up.
    #[serde(skip_serializing_if = "Option::is_none")]
    burst: Option<u32>,
    /// If present, each window is an `hour`, a `day`, a `week` from Monday or a `month` of the calendar.
    /// `window_seconds` is then its usual length, with 31 days for a month.
    #[serde(skip_serializing_if = "Option::is_none")]
    calendar: Option<&'static str>,
    /// The time zone of `calendar`, such as `UTC` or `America/Sao_Paulo`.
    #[serde(skip_serializing_if = "Option::is_none")]
    time_zone: Option<&'static str>,
    /// What it is counted by.
    key: &'static str,
    /// `allow`, `limit_locally`, `share` or `refuse`.
    redis_down: String,
    /// How long the first lock lasts, the second, and so on. Empty if it never locks.
    lock_seconds: Vec<u64>,
}

/// Lists the limits in force.
///
/// Open to anyone.
#[utoipa::path(
    get, path = "/api/v1/policies", operation_id = "listPolicies",
    responses((status = OK, description = "The limits.", body = Policies)),
)]
pub(super) async fn list(State(json): State<Bytes>) -> impl IntoResponse {
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], json)
}

/// The answer never changes, so it is written once.
pub(super) fn json(limits: &Limits) -> Bytes {
    let seconds = |length: &Duration| length.as_secs_f64().ceil() as u64;
    let policies = limits.list().into_iter().map(|(policy, key, ladder)| Policy {
        name: policy.name(),
        limit: policy.rate().limit(),
        window_seconds: seconds(&policy.rate().window()),
        burst: policy.rate().burst(),
        calendar: policy.rate().calendar().map(|(unit, _)| unit),
        time_zone: policy.rate().calendar().map(|(_, zone)| zone),
        key,
        redis_down: policy.outage().to_string(),
        lock_seconds: ladder.into_iter().flat_map(Ladder::steps).map(seconds).collect(),
    });
    serde_json::json!(Policies { policies: policies.collect() }).to_string().into()
}
