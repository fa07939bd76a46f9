//! The health checks, `/healthz` and `/readyz`. No rate limit or load shedding applies to them,
//! because a check that failed during a flood of requests could get a working instance restarted.

mod database;

use std::sync::atomic::Ordering::Relaxed;

use axum::{Json, Router, extract::State, http::StatusCode, routing::get};
use limiter::{Health, Limiter, Store};
use serde_json::{Value, json};

pub use self::database::watch_database;
use crate::services::Services;

pub fn routes() -> Router<Services> {
    let alive = async || Json(json!({ "status": "ok" }));
    // HAProxy's health check sends `OPTIONS` by default.
    Router::new()
        .route("/healthz", get(alive).options(alive))
        .route("/readyz", get(ready).options(ready))
}

async fn ready(State(services): State<Services>) -> (StatusCode, Json<Value>) {
    let redis = state(&services.limiter, Store::Redis);
    // The limiter's view of the database is that of its own connections, so it fails no instance.
    let database = match state(&services.limiter, Store::Database) {
        _ if services.database_is_down.load(Relaxed) => "down",
        "down" | "degraded" => "degraded",
        _ => "up",
    };
    // A Redis outage still gives a 200. It usually affects all instances at once, so a 503 would
    // make the load balancer stop sending requests to all of them.
    let (code, status) = match (database, redis) {
        ("down", _) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        ("degraded", _) | (_, "down" | "degraded") => (StatusCode::OK, "degraded"),
        _ => (StatusCode::OK, "ready"),
    };
    (code, Json(json!({ "status": status, "database": database, "redis": redis })))
}

fn state(limiter: &Limiter, store: Store) -> &'static str {
    match limiter.health_of(store) {
        Health::Memory => "none",
        Health::Up if limiter.is_degraded_on(store) => "degraded",
        Health::Up => "up",
        _ => "down",
    }
}
