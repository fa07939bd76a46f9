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
    routing::{any, get},
};
use utoipa_axum::{router::OpenApiRouter, routes};

pub use self::caller::identify;
use crate::{http::Problem, services::App, web::Screen};

fn operations() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(openapi::outline())
        .routes(routes!(tokens::create))
        .routes(routes!(policies::list))
        .routes(routes!(me::show))
        .routes(routes!(notifications::list, notifications::send_note))
        .routes(routes!(notifications::send_report))
}

pub fn routes() -> Router<App> {
    let mut routes = Router::from(operations()).method_not_allowed_fallback(Problem::wrong_method);
    for unknown in ["/api/v1", "/api/v1/", "/api/v1/{*rest}"] {
        routes = routes.route(unknown, any(Problem::not_found));
    }
    routes
}

pub fn documentation() -> Router<App> {
    let document = Arc::new(openapi::complete(&operations().into_openapi()));
    Router::new().route("/api/openapi.json", get(Json((*document).clone()))).route(
        "/api/docs",
        get(async move |app: axum::extract::State<App>, screen: Screen| {
            screen.show(viewer::page(&document, &app.site))
        }),
    )
}
