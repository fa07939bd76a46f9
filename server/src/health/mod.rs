//! Never limited and never shed, so that a flood does not get a working instance restarted.

use std::{sync::Arc, time::Duration};

use axum::{Extension, Json, Router, extract::State, http::StatusCode, routing::get};
use limiter::Health;
use serde_json::{Value, json};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::services::Services;

const DATABASE_TIMEOUT: Duration = Duration::from_secs(2);

pub fn routes() -> Router<Services> {
    let alive = async || Json(json!({ "status": "ok" }));
    Router::new()
        .route("/healthz", get(alive))
        .route("/readyz", get(ready).layer(Extension(LastProbe::default())))
}

/// When the database was last seen to answer or not, and which.
type LastProbe = Arc<Mutex<Option<(Instant, bool)>>>;

/// Callers who arrive during a query share its answer, so a flood takes one connection at most.
async fn database_answers(services: &Services, last: &LastProbe) -> bool {
    let (arrived, mut last) = (Instant::now(), last.lock().await);
    if let Some((_, answered)) = last.filter(|(at, _)| *at >= arrived) {
        return answered;
    }
    let answer = timeout(DATABASE_TIMEOUT, sqlx::query("SELECT 1").execute(&services.db)).await;
    last.insert((Instant::now(), matches!(answer, Ok(Ok(_))))).1
}

async fn ready(
    State(services): State<Services>,
    Extension(last): Extension<LastProbe>,
) -> (StatusCode, Json<Value>) {
    let database = if database_answers(&services, &last).await { "up" } else { "down" };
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
