//! One policy's records for one algorithm: in Redis, and this process's copy of them.

mod breaker;
mod deadline;

use std::sync::Arc;

pub(crate) use self::{breaker::Breaker, deadline::within};
use crate::{
    memory::{Backlog, Memory, Records, Setup},
    redis::{Keyspace, PerShard, Redis, Router, Script, Swap},
    report::Registration,
    rules::{Answer, Call, Reply, Wire},
};

#[derive(Debug)]
pub(crate) struct Store {
    pub memory: Arc<dyn Memory>,
    /// `None` if the limiter has no Redis.
    pub remote: Option<Remote>,
}

/// The ways to a store's keys in Redis.
#[derive(Debug)]
pub(crate) struct Remote {
    /// Runs the algorithm's script, and has the memory learn from each reply.
    pub decisions: Router<Call, Answer>,
    /// Reads and replaces whole values, for repairs.
    pub swaps: Router<Swap, Reply>,
    /// The memory's backlog, once a repair has sorted it by shard.
    pub backlogs: PerShard<Arc<Backlog>>,
}

impl Store {
    pub fn new<A: Wire>(
        policy: &str,
        setup: &Setup,
        report: &Registration,
        redis: Option<&Arc<Redis>>,
    ) -> Arc<Self> {
        let memory = Arc::new(Records::<A>::new(setup.clone(), report.clone()));
        let remote = redis.map(|redis| {
            let keyspace = |lua| Keyspace {
                redis: Arc::clone(redis),
                name: format!("{}:{policy}", A::format(&setup.rules)),
                script: Script::new(lua, &setup.rules),
            };
            let memory = Arc::clone(&memory);
            let learn = move |id: &str, call: &Call, reply| memory.learn(id, *call, &reply);
            Remote {
                decisions: Router::new(keyspace(A::SCRIPT), Arc::new(learn)),
                swaps: Router::new(keyspace(Swap::SCRIPT), Arc::new(|_, _, reply| Ok(reply))),
                backlogs: PerShard::new(),
            }
        });
        Arc::new(Self { memory, remote })
    }

    pub fn has_a_backlog(&self) -> bool {
        let is_waiting = |remote: &Remote| remote.backlogs.any(|backlog| !backlog.is_empty());
        !self.memory.backlog().is_empty() || self.remote.as_ref().is_some_and(is_waiting)
    }
}
