//! One policy's records for one algorithm: in Redis, and this process's copy of them.

use std::sync::Arc;

use crate::{
    memory::{Memory, Records, Setup},
    redis::{Keyspace, Queue, Redis, Script, Swap},
    report::Registration,
    rules::{Answer, Call, Reply, Wire},
};

#[derive(Debug)]
pub(crate) struct Store {
    pub memory: Arc<dyn Memory>,
    /// `None` if the limiter has no Redis.
    pub remote: Option<Remote>,
}

/// The two ways to a store's keys in Redis.
#[derive(Debug)]
pub(crate) struct Remote {
    pub redis: Arc<Redis>,
    /// Runs the algorithm's script, and has the memory learn from each reply.
    pub decisions: Queue<Call, Answer>,
    /// Reads and replaces whole values, for repairs.
    pub swaps: Queue<Swap, Reply>,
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
                redis: Arc::clone(redis),
                decisions: Queue::start(keyspace(A::SCRIPT), Box::new(learn)),
                swaps: Queue::start(keyspace(Swap::SCRIPT), Box::new(|_, _, reply| Ok(reply))),
            }
        });
        Arc::new(Self { memory, remote })
    }
}
