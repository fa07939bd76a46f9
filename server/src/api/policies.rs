use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use limiter::{Ladder, Outage};
use serde::Serialize;
use utoipa::ToSchema;

use crate::services::App;

#[derive(Serialize, ToSchema)]
pub(super) struct Policies<'a> {
    /// The three surfaces, then the counters that support sign-in.
    policies: Vec<Policy<'a>>,
}

#[derive(Serialize, ToSchema)]
struct Policy<'a> {
    /// As in `violated-policies`.
    name: &'a str,
    /// How many fit in a window.
    limit: u32,
    /// A window is fixed, and starts at its first hit.
    window_seconds: u64,
    /// What it is counted by.
    key: &'static str,
    /// `allow` or `limit_locally`.
    redis_down: &'static str,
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
pub(super) async fn list(State(app): State<App>) -> Response {
    let seconds = |length: &std::time::Duration| length.as_secs_f64().ceil() as u64;
    let policies = app.limits.list().into_iter().map(|(policy, key, ladder)| Policy {
        name: policy.name(),
        limit: policy.rate().limit(),
        window_seconds: seconds(&policy.rate().window()),
        key,
        redis_down: if policy.outage() == Outage::Allow { "allow" } else { "limit_locally" },
        lock_seconds: ladder.into_iter().flat_map(Ladder::steps).map(seconds).collect(),
    });
    Json(Policies { policies: policies.collect() }).into_response()
}
