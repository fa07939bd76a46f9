use std::sync::Arc;

use app::pages::LabPage;
use axum::{
    Extension, Json, Router,
    http::StatusCode,
    response::Redirect,
    routing::{get, post},
};

use super::Lab;
use crate::{
    accounts::Visitor,
    http::{Path, Problem},
    services::Services,
    web::Screen,
};

pub fn routes(lab: Lab) -> Router<Services> {
    type Shared = Extension<Arc<Lab>>;
    let page = async |lab: Shared, screen: Screen| screen.show(LabPage(lab.state()));
    let state = async |lab: Shared| Json(lab.state());
    let act = async |lab: Shared, Path(action)| back(lab.act(action).await);
    let tour = async |lab: Shared, Path(step)| back(lab.take_step(step).await);
    let reset = async |lab: Shared, visitor: Visitor| back(lab.reset(&visitor).await);
    Router::new()
        .route("/lab", get(page))
        .route("/lab/state", get(state))
        .route("/lab/reset", post(reset))
        .route("/lab/tour/{step}", post(tour))
        .route("/lab/{action}", post(act))
        .layer(Extension(Arc::new(lab)))
}

fn back(done: anyhow::Result<()>) -> Result<Redirect, Problem> {
    done.map(|()| Redirect::to("/lab"))
        .map_err(|error| Problem::new(StatusCode::CONFLICT, format!("{error:#}")))
}
