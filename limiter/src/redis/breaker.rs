use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Release},
};

use parking_lot::Mutex;

use crate::StoreError;

/// Says whether Redis is worth asking. Only the probe moves it, so that a flood of slow requests
/// cannot switch the limits off.
#[derive(Debug, Default)]
pub(crate) struct Breaker {
    /// How often it has moved; odd while it is open.
    turn: AtomicU64,
    cause: Mutex<Option<StoreError>>,
}

impl Breaker {
    /// The current turn, if the breaker is closed.
    pub fn closed(&self) -> Option<u64> {
        Some(self.turn.load(Acquire)).filter(|turn| turn.is_multiple_of(2))
    }

    pub fn is_open(&self) -> bool {
        self.closed().is_none()
    }

    /// How many times it has opened.
    pub fn openings(&self) -> u64 {
        self.turn.load(Acquire).div_ceil(2)
    }

    /// Why it last opened.
    pub fn last_cause(&self) -> StoreError {
        let cause = self.cause.lock().clone();
        cause.unwrap_or_else(|| StoreError::Unreachable("no answer yet".into()))
    }

    pub(super) fn open(&self, cause: StoreError) {
        *self.cause.lock() = Some(cause);
        self.turn.fetch_add(1, Release);
    }

    pub(super) fn close(&self) {
        self.turn.fetch_add(1, Release);
    }
}
