//! Never limited and never shed, so that a flood does not get a working instance restarted.

use std::time::Duration;

use axum::{Json, Router, extract::State, http::StatusCode, routing::get};
use limiter::Health;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::services::App;

const DATABASE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) fn routes() -> Router<App> {
    let alive = async || Json(json!({ "status": "ok" }));
    Router::new().route("/healthz", get(alive)).route("/readyz", get(ready))
}

async fn ready(State(app): State<App>) -> (StatusCode, Json<Value>) {
    let answer = timeout(DATABASE_TIMEOUT, sqlx::query("SELECT 1").execute(&app.db)).await;
    let database = if matches!(answer, Ok(Ok(_))) { "up" } else { "down" };
    let redis = match app.limiter.health() {
        Health::Memory => "none",
        Health::Up => "up",
        _ => "down",
    };
    // Redis is down for all instances or none, so taking this one out would help nobody.
    let (code, status) = match (database, redis) {
        ("down", _) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        (_, "down") => (StatusCode::OK, "degraded"),
        _ => (StatusCode::OK, "ready"),
    };
    (code, Json(json!({ "status": status, "database": database, "redis": redis })))
}
