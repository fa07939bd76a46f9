//! What the pages and the API share: the order of the middleware, errors, cookies and extractors.

mod body;
pub mod cookies;
mod envelope;
mod extract;
mod health;
mod listen;
mod problem;

use std::sync::Arc;

use anyhow::Context;
use axum::{
    Router,
    http::StatusCode,
    middleware::{from_fn, from_fn_with_state},
    response::IntoResponse,
};
use limiter::http::{ClientIpLayer, QuotaLayer};
use tower::ServiceBuilder;
use tower_http::csrf::CsrfLayer;

use self::envelope::Envelope;
pub use self::{
    extract::{Form, Json, Path, Query, current_session},
    listen::{bind, serve},
    problem::Problem,
};
use crate::{api, services::App, web};

/// Layers are listed in the order in which a request meets them.
pub fn routes(
    app: &App,
    client_ip: ClientIpLayer,
    more_pages: Router<App>,
) -> anyhow::Result<Router> {
    let envelope = from_fn_with_state(Envelope::new(&app.site), envelope::wrap);
    let same_origin = CsrfLayer::new()
        .add_trusted_origin(app.site.link(""))
        .context("PUBLIC_URL")?
        .with_rejection_response(|_| {
            Problem::new(StatusCode::FORBIDDEN, "This request came from another site.")
                .into_response()
        });

    let api = api::routes(app).layer(
        ServiceBuilder::new()
            .layer(envelope.clone())
            .layer(client_ip.clone())
            .layer(from_fn_with_state(Arc::clone(app), api::identify))
            .layer(QuotaLayer::new(app.limits.api.clone()))
            .layer(same_origin.clone())
            .layer(from_fn(body::read_within_limits)),
    );
    let pages = web::routes().merge(api::documentation(app)).merge(more_pages);
    let pages =
        pages.fallback(Problem::not_found).method_not_allowed_fallback(Problem::wrong_method);
    let pages = pages.layer(
        ServiceBuilder::new()
            .layer(from_fn_with_state(Arc::clone(app), web::show_problems))
            .layer(envelope)
            .layer(client_ip)
            .layer(same_origin)
            .layer(from_fn(body::read_within_limits)),
    );
    Ok(api.merge(pages).merge(health::routes()).with_state(Arc::clone(app)))
}
