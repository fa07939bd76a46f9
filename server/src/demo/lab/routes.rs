use std::{sync::Arc, time::Duration};

use app::{islands::lab::LabState, pages::LabPage};
use axum::{
    Extension, Json, Router,
    extract::State,
    http::StatusCode,
    response::{Redirect, Response},
    routing::{get, post},
};
use leptos::view;
use sink::Sink;
use tokio::{sync::OnceCell, time::timeout};

use super::{Action, Lab, Setup, view};
use crate::{
    accounts::Visitor,
    demo::fresh_start,
    http::{Path, Problem},
    services::Services,
    web::PageContext,
};

/// A post is answered after this long at the latest. Its action goes on, and the page shows that.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The lab's servers start with the first request that needs them.
struct LazyLab {
    setup: Setup,
    lab: OnceCell<Lab>,
}

impl LazyLab {
    async fn get(&self) -> anyhow::Result<&Lab> {
        self.lab.get_or_try_init(|| Lab::start(self.setup.clone())).await
    }

    async fn state(&self) -> Result<LabState, Problem> {
        let observed = async {
            let lab = self.get().await?;
            lab.system().observe().await?;
            anyhow::Ok(view::state(lab))
        };
        observed.await.map_err(|error| problem(StatusCode::INTERNAL_SERVER_ERROR, &error))
    }
}

type Shared = Extension<Arc<LazyLab>>;

pub fn routes(setup: Setup, inbox: Arc<Sink>) -> Router<Services> {
    let lab = Arc::new(LazyLab { setup, lab: OnceCell::new() });
    Router::new()
        .route("/lab", get(page))
        .route("/lab/state", get(async |lab: Shared| lab.state().await.map(Json)))
        .route("/lab/{*action}", post(press))
        .layer((Extension(lab), Extension(inbox)))
}

async fn page(lab: Shared, context: PageContext) -> Result<Response, Problem> {
    let state = lab.state().await?;
    Ok(context.show(move || view! { <LabPage initial=state /> }).await)
}

async fn press(
    State(services): State<Services>,
    Extension(lab): Shared,
    Extension(inbox): Extension<Arc<Sink>>,
    visitor: Visitor,
    Path(path): Path<String>,
) -> Result<Redirect, Problem> {
    let action = Action::parse(&path)
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "The lab has no such button."))?;
    // The action has a task of its own, so that it runs to its end even if the answer is sent first.
    let pressed = tokio::spawn(async move {
        let lab = lab.get().await?;
        let work = async {
            lab.perform(action).await?;
            if action == Action::Reset {
                fresh_start(&services, &inbox, &visitor).await?;
            }
            Ok(())
        };
        lab.turns.take(action, work).await
    });
    match timeout(LONGEST_WAIT, async { pressed.await? }).await {
        Ok(Err(error)) => Err(problem(StatusCode::CONFLICT, &error)),
        _ => Ok(Redirect::to("/lab")),
    }
}

fn problem(status: StatusCode, error: &anyhow::Error) -> Problem {
    Problem::new(status, format!("{error:#}"))
}
