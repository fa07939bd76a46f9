//! `GET /api/v1/policies`, which tells a client the limits that apply to it.

use std::time::Duration;

use axum::{
    Extension, Json,
    extract::State,
    response::{IntoResponse, Response},
};
use limiter::{Outage, Store, http::ClientIp};
use serde::Serialize;
use utoipa::ToSchema;

use super::Caller;
use crate::{
    limit::{Enforcer, KeyCounter, Person, Row},
    services::Services,
};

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
    /// If present, it is true: the caller's address is exempt, so this policy does not limit the caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    exempt: Option<bool>,
    /// What the policy keeps a separate count for, such as `ip`, `recipient` or `user_or_ip`.
    key: &'static str,
    /// Where the policy counts: `redis`, `database` or `memory`.
    #[schema(value_type = String)]
    store: Option<Store>,
    /// What the policy does while that store is down: `allow`, `limit_locally`, `share` or `refuse`.
    #[schema(value_type = String)]
    redis_down: Outage,
    /// The length of the first lock, of the second, and so on. Empty if the policy never locks.
    lock_seconds: Vec<u64>,
}

/// Lists the limits that apply to the caller.
///
/// This call needs no token. With one, it has the user's own rates.
#[utoipa::path(
    get, path = "/api/v1/policies", operation_id = "listPolicies",
    responses((status = OK, description = "The limits.", body = Policies)),
)]
pub(super) async fn list(
    State(services): State<Services>,
    Extension(client): Extension<ClientIp>,
    caller: Option<Extension<Caller>>,
) -> Response {
    let user = caller.map(|Extension(Caller(actor))| actor.user);
    let email = user.as_ref().map(|user| user.email.clone());
    let person = Person { ip: Some(client), email, user, ..Person::default() };

    let rows = services.limits.table.rows().iter();
    let policies = rows.map(|row| match row.counters(&person).pop() {
        Some(KeyCounter { enforcer, key }) => describe(row, &enforcer, key.is_exempt()),
        None => describe(row, &row.of_everyone(), false),
    });
    Json(Policies { policies: policies.collect() }).into_response()
}

/// `applied` is the row's limit at the caller's rate.
fn describe<'a>(row: &'a Row, applied: &Enforcer, is_exempt: bool) -> Policy<'a> {
    let policy = applied.policy();
    let locks = match applied {
        Enforcer::Guard(guard) => guard.ladder().steps(),
        Enforcer::Quota(_) => &[],
    };
    let seconds = |length: &Duration| length.as_secs_f64().ceil() as u64;
    Policy {
        name: row.enforcer.policy().name(),
        limit: policy.rate().limit(),
        window_seconds: seconds(&policy.rate().window()),
        burst: policy.rate().burst(),
        calendar: policy.rate().calendar().map(|(unit, _)| unit),
        time_zone: policy.rate().calendar().map(|(_, zone)| zone),
        exempt: is_exempt.then_some(true),
        key: row.key_name,
        store: policy.store(),
        redis_down: policy.outage(),
        lock_seconds: locks.iter().map(seconds).collect(),
    }
}
