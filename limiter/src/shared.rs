use std::{num::NonZeroU32, sync::Arc, time::Duration};

use tokio_util::sync::DropGuard;

use crate::{background::Background, clock::Clock, redis::Redis, report::Reporter};

/// What all the policies of one limiter have in common. Its background work ends with it.
#[derive(Debug)]
pub(crate) struct Shared {
    pub redis: Option<Arc<Redis>>,
    pub background: Background,
    pub clock: Arc<Clock>,
    pub reporter: Arc<Reporter>,
    pub max_local_keys: usize,
    pub instances: Option<NonZeroU32>,
    /// How long a place lasts in Redis unless it is renewed.
    pub lease: Duration,
    pub _stop: DropGuard,
}
