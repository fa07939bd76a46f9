//! `GET /api/v1/policies`, which tells clients the limits that this server is configured with.

use std::time::Duration;

use axum::{
    body::Bytes,
    extract::State,
    http::{HeaderValue, header::CONTENT_TYPE},
    response::IntoResponse,
};
use limiter::{Ladder, Store};
use serde::Serialize;
use utoipa::ToSchema;

use crate::policies::Limits;

#[derive(Serialize, ToSchema)]
pub(super) struct Policies<'a> {
    /// First `auth`, `email` and `api`, then the other limits.
    policies: Vec<Policy<'a>>,
}

#[derive(Serialize, ToSchema)]
struct Policy<'a> {
    /// The policy's name, as it appears in the `violated-policies` of a 429 response.
    name: &'a str,
    /// How many requests, mails or wrong passwords the policy allows in each window.
    limit: u32,
    /// The length of a window. If neither `burst` nor `calendar` is present, the window is fixed,
    /// and starts with the first request that is counted.
    window_seconds: u64,
    /// If present, the allowance refills gradually instead of at the end of a window, and a client
    /// can save up at most this many requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    burst: Option<u32>,
    /// If present, each window is a calendar `hour`, `day`, `week` (from Monday) or `month`.
    /// `window_seconds` is then the usual length of that period, with 31 days for a month.
    #[serde(skip_serializing_if = "Option::is_none")]
    calendar: Option<&'static str>,
    /// The time zone of `calendar`, such as `UTC` or `America/Sao_Paulo`.
    #[serde(skip_serializing_if = "Option::is_none")]
    time_zone: Option<&'static str>,
    /// What the policy keeps a separate count for, such as `ip`, `recipient` or `user_or_ip`.
    key: &'static str,
    /// Where the policy counts: `redis`, `database` or `memory`.
    #[schema(value_type = String)]
    store: Option<Store>,
    /// What the policy does while that store is down: `allow`, `limit_locally`, `share` or `refuse`.
    redis_down: String,
    /// The length of the first lock, of the second, and so on. Empty if the policy never locks.
    lock_seconds: Vec<u64>,
}

/// Lists the limits in force.
///
/// This call needs no token.
#[utoipa::path(
    get, path = "/api/v1/policies", operation_id = "listPolicies",
    responses((status = OK, description = "The limits.", body = Policies)),
)]
pub(super) async fn list(State(json): State<Bytes>) -> impl IntoResponse {
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], json)
}

/// Serialises the response of `list`. This is done at start-up and not for each request, because
/// the limits do not change while the server runs.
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
        store: policy.store(),
        redis_down: policy.outage().to_string(),
        lock_seconds: ladder.into_iter().flat_map(Ladder::steps).map(seconds).collect(),
    });
    serde_json::json!(Policies { policies: policies.collect() }).to_string().into()
}
