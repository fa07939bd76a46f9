use leptos::{
    prelude::*,
    server_fn::{codec::JsonEncoding, error::ServerFnErrorErr},
};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum CallError {
    Refused { wait: Option<std::time::Duration> },
    Failed(ServerFnErrorErr),
}

impl FromServerFnError for CallError {
    type Encoder = JsonEncoding;

    fn from_server_fn_error(error: ServerFnErrorErr) -> Self {
        Self::Failed(error)
    }
}

#[server]
pub async fn greet() -> Result<String, CallError> {
    use axum::{Extension, http::header::CONTENT_TYPE, response::IntoResponse};
    use leptos_axum::{ResponseOptions, ResponseParts, extract};
    use limiter::{Quota, http::ClientIp};

    let (Extension(quota), Extension(client)): (Extension<Quota>, Extension<ClientIp>) =
        extract().await.map_err(CallError::Failed)?;
    if let Err(refusal) = quota.claim(&client.key()).spend().await {
        let wait = refusal.retry_after();
        // Leptos would answer an error with a 500. Use the refusal's status and headers instead.
        let (mut parts, _) = refusal.into_response().into_parts();
        parts.headers.remove(CONTENT_TYPE);
        let response = ResponseParts { status: Some(parts.status), headers: parts.headers };
        expect_context::<ResponseOptions>().overwrite(response);
        return Err(CallError::Refused { wait });
    }
    Ok("hello".into())
}
