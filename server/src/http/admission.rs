//! Load shedding: which requests are let in, and for how long.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use limiter::per_request;
use tokio::{sync::Semaphore, time::timeout};

use super::{Problem, body};
use crate::error::Fault;

const MOST_IN_FLIGHT: usize = 1024;
const MOST_BYTES_OF_UNFINISHED_BODIES: usize = 16 * 1024 * 1024;

/// Longer than all the waits of a sign-in together, so only a database that hangs meets it.
const DEADLINE: Duration = Duration::from_secs(45);

pub struct Room {
    places: Semaphore,
    bytes: Semaphore,
}

impl Default for Room {
    fn default() -> Self {
        let bytes = Semaphore::new(MOST_BYTES_OF_UNFINISHED_BODIES);
        Self { places: Semaphore::new(MOST_IN_FLIGHT), bytes }
    }
}

/// A request takes a place only once its body is in, so slow senders hold none.
pub async fn admit(
    State(room): State<Arc<Room>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let request = body::receive(request, &room.bytes).await;
    let _place = room.places.try_acquire().map_err(|_| Fault::Busy)?;
    Ok(timeout(DEADLINE, per_request(next.run(request))).await.map_err(|_| Fault::Busy)?)
}
