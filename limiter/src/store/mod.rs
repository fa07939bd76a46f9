//! What the limiter needs of a store that processes share, and the parts that every such store has.
//!
//! A store does three things. It runs batches of calls on records, it swaps a record's locks, and it
//! answers a [`Probe`]. For a call it returns no verdict, but the record as it was before. The
//! [rules](crate::rules) replay the call on that, to work the answer out.

mod breaker;
mod deadline;
mod lock_table;
mod probe;
mod queue;
mod status;

use std::{fmt::Debug, sync::Arc};

use futures_util::future::BoxFuture;

pub(crate) use self::{
    deadline::within,
    lock_table::{LockRow, LockTable},
    probe::{Marker, Probe, watch},
    queue::{Batches, Queue},
    status::ShardStatus,
};
use crate::{
    Policy, Source, StoreError,
    rules::{Answer, Call, Moment, Record, Rules, Swap},
};

pub(crate) trait SharedStore: Debug + Send + Sync {
    /// The records of one policy. This does not wait, and sends nothing yet.
    fn open(self: Arc<Self>, policy: &Policy, rules: &Rules, on_reply: OnReply)
    -> Box<dyn Records>;

    /// The parts of the store that can fail apart.
    fn shards(&self) -> Vec<Arc<ShardStatus>>;

    /// Closes its connections for good, if it matters how they end.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// One policy's records in a [`SharedStore`]. Each call waits no longer than the store's timeout, and fails at
/// once if the breaker of the key's shard is open.
pub(crate) trait Records: Send + Sync {
    fn shard(&self, id: &str) -> Arc<ShardStatus>;

    /// Changes the record as [`Record::apply`] would, and returns what [`OnReply`] made of the reply.
    fn call<'a>(&'a self, id: &'a str, call: &'a Call) -> BoxFuture<'a, Result<Answer, Failure>>;

    fn read<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Reply, Failure>>;

    /// Changes the record as [`Record::swap`] would.
    fn swap<'a>(&'a self, id: &'a str, swap: Swap) -> BoxFuture<'a, Result<Reply, Failure>>;

    /// Waits until the records can be used, or the store is found to be down.
    fn ready(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// Turns the reply to a call on one key into its answer. A store calls this on the limiter's own thread,
/// in the order of a batch, and even if the caller has gone.
pub(crate) type OnReply = Box<dyn Fn(&str, &Call, Reply) -> Answer + Send + Sync>;

/// What a store says of one key.
#[derive(Debug)]
pub(crate) struct Reply {
    /// The record as it was *before* the store changed it.
    pub found: Record,
    /// The time by the store's clock.
    pub now: Moment,
    pub source: Source,
}

/// A call that got no reply.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub error: StoreError,
    /// Whether it was sent, so that only its reply may be lost.
    pub may_have_run: bool,
}

/// The error of a call that is known not to have run.
impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self { error, may_have_run: false }
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}
