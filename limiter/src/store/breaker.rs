use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Release},
};

use parking_lot::Mutex;

use crate::StoreError;

/// Says whether a shard is worth asking. Only the probe moves it, so that a flood of slow requests
/// cannot switch the limits off.
#[derive(Debug, Default)]
pub(crate) struct Breaker {
    /// How often it has opened or closed. That is odd while it is open.
    moves: AtomicU64,
    cause: Mutex<Option<StoreError>>,
}

impl Breaker {
    pub fn is_open(&self) -> bool {
        !self.moves.load(Acquire).is_multiple_of(2)
    }

    /// Fails with the cause of the outage while it is open.
    pub fn check(&self) -> Result<(), StoreError> {
        if !self.is_open() {
            return Ok(());
        }
        // `open` sets the cause first, so there is one.
        self.cause.lock().clone().map_or(Ok(()), Err)
    }

    /// How many times it has opened.
    pub fn outages(&self) -> u64 {
        self.moves.load(Acquire).div_ceil(2)
    }

    pub fn open(&self, cause: StoreError) {
        *self.cause.lock() = Some(cause);
        self.moves.fetch_add(1, Release);
    }

    pub fn close(&self) {
        self.moves.fetch_add(1, Release);
    }
}
