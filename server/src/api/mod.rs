//! The JSON API. `http::routes` puts all of it, unknown paths too, behind the `api` limit.

mod caller;
mod me;
mod notifications;
mod openapi;
mod policies;
mod tokens;
mod viewer;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    routing::{any, get},
};
use serde_json::Value;
use utoipa_axum::{router::OpenApiRouter, routes};

pub use self::caller::identify;
use crate::{http::Problem, policies::Limits, services::App, web::Screen};

fn operations(limits: &Limits) -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(openapi::outline())
        .routes(routes!(policies::list))
        .with_state(policies::json(limits))
        .routes(routes!(tokens::create))
        .routes(routes!(me::show))
        .routes(routes!(notifications::list, notifications::send_note))
        .routes(routes!(notifications::send_report))
}

pub fn routes(app: &App) -> Router<App> {
    let mut routes =
        Router::from(operations(&app.limits)).method_not_allowed_fallback(Problem::wrong_method);
    for unknown in ["/api/v1", "/api/v1/", "/api/v1/{*rest}"] {
        routes = routes.route(unknown, any(Problem::not_found));
    }
    routes
}

pub fn documentation(app: &App) -> Router<App> {
    let document = Arc::new(openapi::complete(&operations(&app.limits).into_openapi()));
    let json = Json(Value::clone(&document));
    let page = async move |State(app): State<App>, screen: Screen| {
        screen.show(viewer::page(&document, &app.site))
    };
    Router::new().route("/api/openapi.json", get(json)).route("/api/docs", get(page))
}
