use std::{sync::Arc, time::Duration};

use app::pages::LabPage;
use axum::{
    Extension, Json, Router,
    extract::State,
    http::StatusCode,
    response::Redirect,
    routing::{get, post},
};
use sink::Sink;
use tokio::time::timeout;

use super::{Action, Lab};
use crate::{
    accounts::Visitor,
    demo::fresh_start,
    http::{Path, Problem},
    services::Services,
    web::Screen,
};

/// An action that takes longer goes on, and the page shows that it does.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

type Shared = Extension<Arc<Lab>>;

pub fn routes(lab: Lab, inbox: Arc<Sink>) -> Router<Services> {
    let page = async |lab: Shared, screen: Screen| screen.show(LabPage(lab.state()));
    Router::new()
        .route("/lab", get(page))
        .route("/lab/state", get(async |lab: Shared| Json(lab.state())))
        .route("/lab/{*action}", post(press))
        .layer((Extension(Arc::new(lab)), Extension(inbox)))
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
    // Spawned, so that a reload does not cut it short.
    let pressed = tokio::spawn(async move {
        lab.press(action).await?;
        if action == Action::Reset {
            fresh_start(&services, &inbox, &visitor).await?;
        }
        anyhow::Ok(())
    });
    match timeout(LONGEST_WAIT, async { pressed.await? }).await {
        Ok(Err(error)) => Err(Problem::new(StatusCode::CONFLICT, format!("{error:#}"))),
        _ => Ok(Redirect::to("/lab")),
    }
}
