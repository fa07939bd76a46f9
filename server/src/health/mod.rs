//! `/healthz` and `/readyz`. They are never limited or turned away, so that a flood does not get a
//! working instance restarted.

mod database;

use std::sync::atomic::Ordering::Relaxed;

use axum::{Json, Router, extract::State, http::StatusCode, routing::get};
use limiter::Health;
use serde_json::{Value, json};

pub use self::database::watch_database;
use crate::services::Services;

pub fn routes() -> Router<Services> {
    let alive = async || Json(json!({ "status": "ok" }));
    Router::new().route("/healthz", get(alive)).route("/readyz", get(ready))
}

async fn ready(State(services): State<Services>) -> (StatusCode, Json<Value>) {
    let database = if services.database_is_down.load(Relaxed) { "down" } else { "up" };
    let redis = match services.limiter.health() {
        Health::Memory => "none",
        Health::Up if services.limiter.is_degraded() => "degraded",
        Health::Up => "up",
        _ => "down",
    };
    // Redis is down for all instances or none, so taking this one out would help nobody.
    let (code, status) = match (database, redis) {
        ("down", _) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        (_, "down" | "degraded") => (StatusCode::OK, "degraded"),
        _ => (StatusCode::OK, "ready"),
    };
    (code, Json(json!({ "status": status, "database": database, "redis": redis })))
}
