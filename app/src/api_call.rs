//! A server function with a rate limit. The button on the home page calls it.

use leptos::{
    prelude::*,
    server_fn::{codec::JsonEncoding, error::ServerFnErrorErr},
};
use serde::{Deserialize, Serialize};

use crate::Budget;

/// Who is calling. The server provides this as context for each call.
#[cfg(feature = "ssr")]
#[derive(Clone)]
pub struct Caller {
    /// The id of the signed-in user.
    pub user: Option<String>,
    /// The `api` quota, at this caller's rate.
    pub quota: limiter::Quota,
    pub key: limiter::Key,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CallError {
    /// The limit refused the call.
    Refused { wait_seconds: u64, budget: Option<Budget> },
    /// Somebody has signed in or out since the page was opened, so the call would spend another's budget.
    StaleTab,
    /// The call or its answer was lost or malformed.
    Failed(ServerFnErrorErr),
}

impl FromServerFnError for CallError {
    type Encoder = JsonEncoding;

    fn from_server_fn_error(error: ServerFnErrorErr) -> Self {
        Self::Failed(error)
    }
}

/// Spends a point of the caller's `api` quota. Returns what is left, or `None` if the caller is exempt.
/// `expected_user` is the id of the user for whom the page was rendered.
#[server(prefix = "/fn", endpoint = "make-a-call")]
pub async fn make_a_call(expected_user: Option<String>) -> Result<Option<Budget>, CallError> {
    use axum::{
        http::{StatusCode, header::CONTENT_TYPE},
        response::IntoResponse,
    };
    use leptos_axum::{ResponseOptions, ResponseParts};

    let (Some(caller), Some(response)) =
        (use_context::<Caller>(), use_context::<ResponseOptions>())
    else {
        return Err(CallError::Failed(ServerFnErrorErr::ServerError("no context".into())));
    };
    if caller.user != expected_user {
        response.set_status(StatusCode::CONFLICT);
        return Err(CallError::StaleTab);
    }

    let budget = |(policy, decision)| Budget::after(&policy, decision);
    match caller.quota.claim(&caller.key).spend().await {
        Ok(charge) => Ok(charge.decisions().find_map(budget)),
        Err(refusal) => {
            let wait_seconds =
                refusal.retry_after().unwrap_or_default().as_secs_f64().ceil() as u64;
            let error =
                CallError::Refused { wait_seconds, budget: refusal.decisions().find_map(budget) };
            // Leptos would answer an error with a 500. Use the refusal's own status and headers instead, such as
            // a 429 with `Retry-After`. The body is the error, so it keeps its own content type.
            let (mut parts, _) = refusal.into_response().into_parts();
            parts.headers.remove(CONTENT_TYPE);
            response
                .overwrite(ResponseParts { status: Some(parts.status), headers: parts.headers });
            Err(error)
        }
    }
}
