//! Who is calling. It is settled before the limit is asked, because it chooses the key.

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, StatusCode, request::Parts},
};
use axum_extra::headers::{Authorization, HeaderMapExt, authorization::Bearer};

use crate::{
    accounts::{Actor, Secret},
    http::{Problem, current_session},
    services::Services,
};

/// The user behind a valid token or session. Anyone else gets a 401.
#[derive(Clone)]
pub struct Caller(pub Actor);

/// With no credential or a bad one, it leaves no key, and the limit uses the client's address.
pub async fn identify(State(services): State<Services>, mut request: Request) -> Request {
    match actor(&services, request.headers()).await {
        Ok(None) => {}
        Ok(Some(actor)) => {
            request.extensions_mut().insert(actor.user.api_key());
            request.extensions_mut().insert(Caller(actor));
        }
        // The call is still counted, and fails only if it needs a caller.
        Err(error) => drop(request.extensions_mut().insert(Problem::from(error))),
    }
    request
}

/// One query at most, and none without a credential.
async fn actor(services: &Services, headers: &HeaderMap) -> sqlx::Result<Option<Actor>> {
    if let Some(bearer) = headers.typed_get::<Authorization<Bearer>>() {
        let Some(token) = Secret::parse(bearer.token()) else { return Ok(None) };
        return services.token_owners.find(&token).await;
    }
    Ok(current_session(services, headers).await?.map(|session| session.actor))
}

impl FromRequestParts<Services> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Services) -> Result<Self, Problem> {
        let detail = "Send a valid token as `Authorization: Bearer TOKEN`.";
        parts.extensions.remove().ok_or_else(|| {
            parts.extensions.remove().unwrap_or_else(|| {
                let mut problem = Problem::new(StatusCode::UNAUTHORIZED, detail);
                problem.is_bad_token = parts.headers.typed_get::<Authorization<Bearer>>().is_some();
                problem
            })
        })
    }
}
