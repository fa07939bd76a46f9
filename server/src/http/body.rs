//! Reads a request's whole body before its handler runs, so that the limits on a body's size and
//! time are enforced in one place for the pages and the API.

use std::time::Duration;

use axum::{
    body::{Body, Bytes, HttpBody, to_bytes},
    extract::Request,
    http::StatusCode,
};
use http_body_util::BodyExt;
use limiter::Key;
use tokio::time::timeout;

use super::{
    Problem,
    fair_pool::{FairPool, Share},
};

const DEADLINE: Duration = Duration::from_secs(10);
const MOST_KIB: usize = 64;
/// A note can have 10,000 characters, and one character can take 12 bytes when it is escaped in a
/// form or in JSON.
const MOST_KIB_OF_A_NOTE: usize = 128;
const DISCARD_FOR: Duration = Duration::from_secs(2);

/// The reason why a body was refused. It stays in the request until [`refuse_if_not_received`]
/// returns it, which is after the `api` limit has counted the request.
#[derive(Clone)]
struct NotReceived(Problem);

/// Reads the body into memory. If that fails, the request gets an empty body and a `NotReceived`.
///
/// `memory` bounds all unfinished bodies. While the rest of a body is awaited, its bytes so far count against
/// that pool. A body that arrives in one piece counts for nothing.
pub(super) async fn receive(request: Request, memory: &FairPool, address: &Key) -> Request {
    if request.body().is_end_stream() {
        return request;
    }
    let (mut parts, mut body) = request.into_parts();
    let is_note = matches!(parts.uri.path(), "/notifications" | "/api/v1/notifications");
    let most_kib = if is_note { MOST_KIB_OF_A_NOTE } else { MOST_KIB };
    let too_slow =
        |_| Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "The body took over 10 seconds."));
    let reading = read(&mut body, most_kib, memory.empty_share(address));
    match timeout(DEADLINE, reading).await.unwrap_or_else(too_slow) {
        Ok(bytes) => Request::from_parts(parts, bytes.into()),
        Err(problem) => {
            // Read and discard the rest for a short time. Closing a socket with unread data resets
            // the connection, and the client might not see the error response. tower-http's body
            // limit is not used for that reason.
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            tokio::spawn(timeout(DISCARD_FOR, discard));
            parts.extensions.insert(NotReceived(problem));
            Request::from_parts(parts, Body::empty())
        }
    }
}

pub async fn refuse_if_not_received(mut request: Request) -> Result<Request, Problem> {
    match request.extensions_mut().remove() {
        Some(NotReceived(problem)) => Err(problem),
        None => Ok(request),
    }
}

/// Returns the request and a copy of its body. Call it only after `receive`, since it has no size
/// limit of its own.
pub async fn copy(request: Request) -> (Request, Bytes) {
    let (parts, body) = request.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.unwrap_or_default();
    (Request::from_parts(parts, bytes.clone().into()), bytes)
}

/// The first value of the field `name` in a URL-encoded form or query.
pub fn field(form: &[u8], name: &str) -> Option<String> {
    url::form_urlencoded::parse(form)
        .find(|(found, _)| found == name)
        .map(|(_, value)| value.into())
}

async fn read(body: &mut Body, most_kib: usize, mut memory: Share) -> Result<Vec<u8>, Problem> {
    let cut_short = |_| Problem::new(StatusCode::BAD_REQUEST, "The body was cut short.");
    let mut bytes = Vec::new();
    while bytes.len() as u64 + body.size_hint().lower() <= most_kib as u64 * 1024 {
        if body.is_end_stream() {
            return Ok(bytes);
        }
        memory.grow_to(bytes.len())?;
        match body.frame().await.transpose().map_err(cut_short)? {
            Some(frame) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
            None => return Ok(bytes),
        }
    }
    let detail = format!(
        "The request's body is over {most_kib} KiB. Nothing was stored: go back and shorten it."
    );
    Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail))
}
