use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::StatusCode,
    middleware::Next,
    response::Response,
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::timeout;

use super::Problem;

const MOST_BYTES: usize = 64 * 1024;
const DEADLINE: Duration = Duration::from_secs(10);
const DISCARD_FOR: Duration = Duration::from_secs(2);

/// Reads the whole body before any handler runs, so every route has the same limits.
pub(super) async fn read_within_limits(request: Request, next: Next) -> Result<Response, Problem> {
    if request.body().is_end_stream() {
        return Ok(next.run(request).await);
    }
    let (parts, mut body) = request.into_parts();
    if body.size_hint().lower() > MOST_BYTES as u64 {
        return Err(too_large(body));
    }
    let bytes = match timeout(DEADLINE, Limited::new(&mut body, MOST_BYTES).collect()).await {
        Ok(Ok(collected)) => collected.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large(body)),
        Ok(Err(_)) => return Err(Problem::new(StatusCode::BAD_REQUEST, "The body was cut short.")),
        Err(_) => {
            return Err(Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                "The body took over 10 seconds.",
            ));
        }
    };
    Ok(next.run(Request::from_parts(parts, bytes.into())).await)
}

fn too_large(mut body: Body) -> Problem {
    // Closing a socket with unread data resets it, and the sender would never see the refusal.
    tokio::spawn(timeout(
        DISCARD_FOR,
        async move { while let Some(Ok(_)) = body.frame().await {} },
    ));
    let detail = "The request's body is over 64 KiB. Nothing was stored: go back and shorten it.";
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}
