//! One policy's records for one algorithm: in Redis, and this process's copy of them.

use std::sync::Arc;

use crate::{
    memory::{Memory, Records, Setup},
    redis::{Keyspace, Queue, Redis},
    report::Registration,
    rules::Wire,
};

#[derive(Debug)]
pub(crate) struct Store {
    pub memory: Arc<dyn Memory>,
    /// `None` if the limiter has no Redis.
    pub queue: Option<Queue>,
}

impl Store {
    pub fn new<A: Wire>(
        policy: &str,
        setup: &Setup,
        report: &Registration,
        redis: Option<&Arc<Redis>>,
    ) -> Arc<Self> {
        let memory = Arc::new(Records::<A>::new(setup.clone(), report.dropped_counts()));
        let queue = redis.map(|redis| {
            let name = format!("{}:{policy}", A::format(&setup.rules));
            let keyspace = Keyspace::new(Arc::clone(redis), name, A::SCRIPT, &setup.rules);
            let memory = Arc::clone(&memory);
            Queue::start(keyspace, move |id, call, reply| memory.learn(id, call, reply))
        });
        Arc::new(Self { memory, queue })
    }
}
