//! The lab's page, its state and its buttons.

use std::{sync::Arc, time::Duration};

use app::{Main, context::use_site};
use axum::{
    Extension, Router,
    extract::{Path, Request, State},
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use leptos::{prelude::*, server_fn::ServerFn};
use leptos_axum::handle_server_fns_with_context;
use leptos_meta::Stylesheet;
use limiter::http::ClientIp;
use tokio::time::timeout;

use crate::{
    island::Lab,
    lab::{Action, LazyLab},
    poll::PollLab,
    state::LabState,
};

/// A post is answered after this long at the latest. Its action goes on, and the page shows that.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub(crate) fn routes(lab: LazyLab) -> Router {
    Router::new()
        .route("/lab", get(page))
        .route(PollLab::PATH, get(server_function))
        .route("/lab/{*action}", post(press))
        .with_state(Arc::new(lab))
}

async fn page(State(lab): State<Arc<LazyLab>>, request: Parts) -> Response {
    let host = &lab.setup.host;
    match lab.state().await {
        Ok(initial) => host.show(request, (move || view! { <LabPage initial /> }).into()).await,
        Err(error) => host.error(StatusCode::INTERNAL_SERVER_ERROR, &format!("{error:#}")),
    }
}

#[component]
fn LabPage(initial: LabState) -> impl IntoView {
    view! {
        <Stylesheet href=format!("/{}/demo.css", use_site().assets) />
        <Main title="Break Redis, and see who suffers"><Lab initial /></Main>
    }
}

async fn server_function(State(lab): State<Arc<LazyLab>>, request: Request) -> impl IntoResponse {
    handle_server_fns_with_context(move || provide_context(Arc::clone(&lab)), request).await
}

async fn press(
    State(lab): State<Arc<LazyLab>>,
    Extension(visitor): Extension<ClientIp>,
    Path(path): Path<String>,
) -> Response {
    let host = Arc::clone(&lab.setup.host);
    let Some(action) = Action::parse(&path) else {
        return host.error(StatusCode::NOT_FOUND, "The lab has no such button.");
    };
    // The action has a task of its own, so that it runs to its end even if the answer is sent first.
    let pressed = tokio::spawn(async move { lab.press(action, visitor).await });
    match timeout(LONGEST_WAIT, async { pressed.await? }).await {
        Ok(Err(error)) => host.error(StatusCode::CONFLICT, &format!("{error:#}")),
        _ => Redirect::to("/lab").into_response(),
    }
}
