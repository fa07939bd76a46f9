//! Finds the user who makes an API call. This runs before the `api` limit, because a user's calls
//! are counted under the user's id, and anonymous calls under the IP address.

use axum::{
    Extension,
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, StatusCode, request::Parts},
};
use axum_extra::headers::{Authorization, HeaderMapExt, authorization::Bearer};
use limiter::{Key, Quota, http::ClientIp};

use crate::{
    accounts::{Actor, Secret},
    http::{Problem, current_session},
    policies::UserOrIp,
    services::Services,
};

/// The user whose token or session cookie came with the request. A handler that takes a `Caller`
/// answers 401 if the request has no valid credential.
#[derive(Clone)]
pub struct Caller(pub Actor);

/// The `api` limit at the rate that applies to this request, and the key that the request counts under.
#[derive(Clone)]
pub struct ApiLimit {
    pub quota: Quota,
    pub key: Key,
}

/// Middleware that adds the [`ApiLimit`] to the request's extensions, and the [`Caller`] if the request has
/// a valid credential.
pub async fn identify(
    State(services): State<Services>,
    Extension(client): Extension<ClientIp>,
    mut request: Request,
) -> Request {
    let actor = actor(&services, request.headers()).await.unwrap_or_else(|error| {
        // The database lookup failed. The call goes on and is counted by IP address. The error is
        // kept in the request, and is returned only if later code needs to know the caller.
        request.extensions_mut().insert(Problem::from(error));
        None
    });
    let user = actor.as_ref().map(|actor| &actor.user);
    let (quota, key) = services.limits.api.of(&UserOrIp::new(user, client));
    request.extensions_mut().insert(ApiLimit { quota, key });
    if let Some(actor) = actor {
        request.extensions_mut().insert(Caller(actor));
    }
    request
}

/// Looks up the bearer token or, if none was sent, the session cookie. A request with neither
/// causes no database query.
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
