use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use super::caller::Caller;
use crate::accounts::Actor;

#[derive(Serialize, ToSchema)]
pub(super) struct Me {
    /// The user's id. The `api` limit counts the user's calls under this id.
    #[schema(format = "uuid")]
    id: String,
    /// The user's email address, in lower case.
    email: String,
}

/// Returns the user who owns the token.
#[utoipa::path(
    get, path = "/api/v1/me", operation_id = "showMe", security(("token" = [])),
    responses((status = OK, description = "The caller.", body = Me)),
)]
pub(super) async fn show(Caller(Actor { user, .. }): Caller) -> Json<Me> {
    Json(Me { id: user.id.to_string(), email: user.email.to_string() })
}
