use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use super::caller::Caller;
use crate::accounts::Actor;

#[derive(Serialize, ToSchema)]
pub(super) struct Me {
    /// What the `api` limit is keyed by.
    #[schema(format = "uuid")]
    id: String,
    /// In lower case.
    email: String,
}

/// Tells whose token this is.
#[utoipa::path(
    get, path = "/api/v1/me", operation_id = "showMe", security(("token" = [])),
    responses((status = OK, description = "The caller.", body = Me)),
)]
pub(super) async fn show(Caller(Actor { user, .. }): Caller) -> Json<Me> {
    Json(Me { id: user.id.to_string(), email: user.email.to_string() })
}
