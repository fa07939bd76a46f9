//! Combines the API, the pages and the health checks, and puts the middleware in front of each.

use std::sync::Arc;

use anyhow::Context;
use axum::{
    Router,
    http::StatusCode,
    middleware::{from_fn_with_state, map_request, map_request_with_state},
    response::IntoResponse,
};
use limiter::http::{ClientIpLayer, QuotaLayer, TrustedProxies};
use tower::ServiceBuilder;
use tower_http::csrf::CsrfLayer;

use crate::{
    api, health,
    http::{
        Problem, body, identify_form,
        load_shedder::{LoadShedder, only_trace, shed_load},
    },
    services::Services,
    web,
};

/// Builds the site's router. In each `ServiceBuilder`, a request passes the layers from top to
/// bottom. `more_pages` is for the demo's own pages.
pub fn all(
    services: &Services,
    proxies: TrustedProxies,
    more_pages: Router<Services>,
) -> anyhow::Result<Router> {
    // Leptos renders on the Tokio runtime. This fails only if that has been set up already.
    let _ = any_spawner::Executor::init_tokio();

    let load_shedder = LoadShedder::new(proxies.clone(), services);
    let health = health::routes().layer(from_fn_with_state(Arc::clone(&load_shedder), only_trace));
    let client_ip = ClientIpLayer::new(&services.limiter, proxies)
        .setting_name("TRUSTED_PROXIES")
        .header_setting_name("CLIENT_IP_HEADER");
    let load_shedder =
        ServiceBuilder::new().layer(client_ip).layer(from_fn_with_state(load_shedder, shed_load));
    let same_origin = CsrfLayer::new()
        .add_trusted_origin(services.site.link(""))
        .context("PUBLIC_URL")?
        .with_rejection_response(|_| {
            Problem::new(StatusCode::FORBIDDEN, "This request came from another site.")
                .into_response()
        });

    let api_limit = QuotaLayer::from_fn(|request| {
        request.extensions.get().map(|api::ApiLimit { quota, key }| quota.claim(key))
    });
    let api = api::routes(services).layer(
        ServiceBuilder::new()
            .layer(load_shedder.clone())
            .layer(map_request_with_state(Arc::clone(services), api::identify))
            .layer(api_limit)
            .layer(same_origin.clone())
            .layer(map_request(body::refuse_if_not_received)),
    );
    let documentation = web::api_docs::routes(&api::document(&services.limits), &services.site);
    // A request passes the `layer` below first, and then this `route_layer` if its path has a route.
    let pages = web::routes().merge(documentation).merge(more_pages).route_layer(
        ServiceBuilder::new()
            .layer(from_fn_with_state(Arc::clone(services), web::keep_history_true))
            .layer(from_fn_with_state(Arc::clone(services), web::ask_to_sign_in))
            .layer(from_fn_with_state(Arc::clone(services), web::refuse_stale_forms)),
    );
    let pages = pages
        .merge(web::server_functions())
        .fallback(Problem::not_found)
        .method_not_allowed_fallback(Problem::wrong_method);
    let pages = pages.layer(
        ServiceBuilder::new()
            .layer(from_fn_with_state(Arc::clone(services), web::show_problems))
            .layer(load_shedder)
            .layer(from_fn_with_state(Arc::clone(services), web::refuse_forms_from_http))
            .layer(same_origin)
            .layer(map_request(body::refuse_if_not_received))
            .layer(map_request(identify_form)),
    );
    Ok(api.merge(pages).merge(health).with_state(Arc::clone(services)))
}
