//! Every body is read whole before any handler runs, so that all routes have the same bounds.

use std::{error::Error, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::StatusCode,
    middleware::Next,
    response::Response,
};
use http_body_util::BodyExt;
use tokio::{sync::Semaphore, time::timeout};
use tower_http::timeout::TimeoutError;

use super::Problem;
use crate::error::Fault;

pub const DEADLINE: Duration = Duration::from_secs(10);
const MOST_KIB: usize = 64;
const DISCARD_FOR: Duration = Duration::from_secs(2);

/// Why the body was not received. It is told later, so that the API's limit counts the request.
#[derive(Clone)]
struct NotReceived(Problem);

/// `room` has a permit for each byte that may be held while the rest of its body is awaited. A body
/// that arrives in one piece needs none, so slow senders can crowd out only each other.
pub(super) async fn receive(request: Request, room: &Semaphore) -> Request {
    if request.body().is_end_stream() {
        return request;
    }
    let (mut parts, mut body) = request.into_parts();
    match read(&mut body, MOST_KIB, room).await {
        Ok(bytes) => Request::from_parts(parts, bytes.into()),
        Err(problem) => {
            // Closing a socket with unread data resets it, and the sender would never see the
            // refusal. That is why tower-http's own limit on bodies is of no use here.
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            tokio::spawn(timeout(DISCARD_FOR, discard));
            parts.extensions.insert(NotReceived(problem));
            Request::from_parts(parts, Body::empty())
        }
    }
}

pub async fn refuse_if_not_received(mut request: Request, next: Next) -> Result<Response, Problem> {
    match request.extensions_mut().remove() {
        Some(NotReceived(problem)) => Err(problem),
        None => Ok(next.run(request).await),
    }
}

async fn read(body: &mut Body, most_kib: usize, room: &Semaphore) -> Result<Vec<u8>, Problem> {
    let take = |bytes: usize| room.try_acquire_many(bytes as u32).map_err(|_| Fault::Busy);
    let (mut bytes, mut held) = (Vec::new(), take(0)?);
    while bytes.len() as u64 + body.size_hint().lower() <= most_kib as u64 * 1024 {
        if body.is_end_stream() {
            return Ok(bytes);
        }
        held.merge(take(bytes.len() - held.num_permits())?);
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

fn cut_short(error: axum::Error) -> Problem {
    match error.source().is_some_and(|source| source.is::<TimeoutError>()) {
        true => Problem::new(StatusCode::REQUEST_TIMEOUT, "The body took over 10 seconds."),
        false => Problem::new(StatusCode::BAD_REQUEST, "The body was cut short."),
    }
}
