//! One algorithm's records for one policy: in Redis, and this instance's copy of them.

use std::sync::Arc;

use crate::{
    StoreError,
    memory::{Memory, wire},
    redis::{Queue, Redis},
    rules::{Call, Reading, Rules},
};

#[derive(Debug)]
pub(crate) struct Store {
    pub memory: Box<dyn Memory>,
    /// `None` if the limiter has no Redis.
    pub queue: Option<Queue>,
    pub rules: Rules,
}

impl Store {
    pub fn new(
        name: &str,
        rules: Rules,
        memory: Box<dyn Memory>,
        redis: Option<&Arc<Redis>>,
    ) -> Self {
        let format = memory.format();
        let (name, lua) = (format!("{}:{name}", format.name), format.lua.join("\n"));
        let queue = redis.map(|redis| Queue::start(redis, &name, &lua, wire::json(&rules)));
        Self { memory, queue, rules }
    }

    /// Sends the call to Redis along with this instance's copy of the key, which the answer updates.
    pub async fn ask(&self, queue: &Queue, id: &str, call: Call) -> Result<Reading, StoreError> {
        let (command, sent) = self.memory.command(id, call, queue.redis.connection_number());
        let reply = queue.call(id, command).await?;
        self.memory.learn(id, call, sent, reply)
    }
}
