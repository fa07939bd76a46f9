use std::{num::NonZeroU32, sync::Arc, time::Duration};

use tokio::runtime::Handle;
use tokio_util::sync::DropGuard;

use crate::{
    background::Background, clock::Clock, report::Reporter, store::SharedStore,
    write_back::WriteBacks,
};

/// What all the policies of one limiter have in common. Its background work ends with it.
#[derive(Debug)]
pub(crate) struct Shared {
    /// `None` if the limiter counts in memory.
    pub backend: Option<Backend>,
    pub background: Background,
    pub clock: Arc<Clock>,
    pub reporter: Arc<Reporter>,
    pub max_local_keys: usize,
    pub instances: Option<NonZeroU32>,
    /// How long the hold of work in flight lasts in the store, unless it is renewed.
    pub hold_jobs_for: Duration,
    pub _stop: DropGuard,
}

/// A store, and the work that runs for it.
#[derive(Debug)]
pub(crate) struct Backend {
    pub store: Arc<dyn SharedStore>,
    pub write_backs: Arc<WriteBacks>,
    /// The limiter's own thread.
    pub thread: Handle,
}
