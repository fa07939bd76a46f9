use std::{sync::Arc, time::Duration};

use anyhow::Result;
use app::Main;
use axum::{
    Extension, Json, Router,
    extract::{Path, State},
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use leptos::prelude::*;
use leptos_meta::Stylesheet;
use limiter::http::ClientIp;
use sink::Sink;
use tokio::{sync::OnceCell, time::timeout};

use super::{Action, Lab, Setup, view};
use crate::island::{self, LabState};

/// A post is answered after this long at the latest. Its action goes on, and the page shows that.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The lab's servers start with the first request that needs them.
struct LazyLab {
    setup: Setup,
    /// The demo's inbox, which a reset empties.
    inbox: Arc<Sink>,
    lab: OnceCell<Lab>,
}

impl LazyLab {
    async fn get(&self) -> Result<&Lab> {
        self.lab.get_or_try_init(|| Lab::start(self.setup.clone())).await
    }

    async fn state(&self) -> Result<LabState> {
        let lab = self.get().await?;
        lab.system().observe().await?;
        Ok(view::state(lab))
    }

    async fn press(&self, action: Action, visitor: ClientIp) -> Result<()> {
        let lab = self.get().await?;
        let work = async {
            lab.perform(action).await?;
            // Locks are kept in the database too, so emptying Redis has lifted none.
            if action == Action::Reset {
                self.setup.host.unlock(visitor).await?;
                self.inbox.clear();
            }
            Ok(())
        };
        lab.turns.take(action, work).await
    }
}

pub fn routes(setup: Setup, inbox: Arc<Sink>) -> Router {
    Router::new()
        .route("/lab", get(page))
        .route(
            "/lab/state",
            get(async |State(lab): State<Arc<LazyLab>>| Json(lab.state().await.ok())),
        )
        .route("/lab/{*action}", post(press))
        .with_state(Arc::new(LazyLab { setup, inbox, lab: OnceCell::new() }))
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
        <Stylesheet href=format!("/{}/demo.css", app::context::use_site().assets) />
        <Main title="Break Redis, and see who suffers"><island::Lab initial /></Main>
    }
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
