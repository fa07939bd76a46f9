//! The JSON API. `routes.rs` applies the `api` limit to every path under `/api/v1`, including paths
//! that do not exist.

mod caller;
mod me;
mod notifications;
mod openapi;
mod policies;
mod tokens;

use axum::{Router, routing::any};
use serde_json::Value;
use utoipa_axum::{router::OpenApiRouter, routes};

pub use self::caller::{ApiLimit, Caller, identify};
use crate::{http::Problem, policies::Limits, services::Services};

fn operations(limits: &Limits) -> OpenApiRouter<Services> {
    OpenApiRouter::with_openapi(openapi::outline(limits))
        .routes(routes!(policies::list))
        .routes(routes!(tokens::create))
        .routes(routes!(me::show))
        .routes(routes!(notifications::list, notifications::send_note))
        .routes(routes!(notifications::send_report))
}

pub fn routes(services: &Services) -> Router<Services> {
    let mut routes = Router::from(operations(&services.limits))
        .method_not_allowed_fallback(Problem::wrong_method);
    for unknown in ["/api/v1", "/api/v1/", "/api/v1/{*rest}"] {
        routes = routes.route(unknown, any(Problem::not_found));
    }
    routes
}

/// Builds the OpenAPI document, which is served at `/api/openapi.json`.
pub fn document(limits: &Limits) -> Value {
    openapi::complete(&operations(limits).into_openapi())
}
