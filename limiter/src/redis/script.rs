use bytes::Bytes;
use fred::{prelude::Value, util::sha1_hash};

use super::connection::Connection;
use crate::{StoreError, clock::Moment};

const REDIS_CLOCK: &str = "
local time = redis.call('TIME')
local micros = time[1] * 1e6 + time[2]";

const PRELUDE: &str = "
local now = math.floor(micros / 1000)
local rules = cjson.decode(ARGV[1])";

/// The answer for one key: the two values that its `step` returned.
#[derive(Debug)]
pub(crate) struct Reply {
    pub now: Moment,
    pub number: u64,
    pub payload: Payload,
}

#[derive(Debug)]
pub(crate) enum Payload {
    Number(u64),
    Text(String),
}

/// Applies a Lua function `step(key, command)` to many keys in one atomic call.
#[derive(Debug)]
pub(super) struct Script {
    source: Value,
    sha: Value,
    rules: Value,
}

impl Script {
    /// `step` may read the time as `now` in milliseconds and as `micros`, and `rules`, which is given
    /// here as JSON.
    pub fn new(step: &str, rules: String) -> Self {
        Self::with_clock(REDIS_CLOCK, step, rules)
    }

    fn with_clock(clock: &str, step: &str, rules: String) -> Self {
        // With the first line, a full or read-only Redis refuses the script before it starts.
        let source = ["#!lua", clock, PRELUDE, step, include_str!("each_key.lua")].join("\n");
        Self { sha: sha1_hash(&source).into(), source: source.into(), rules: rules.into() }
    }

    /// The keys must share a slot. `commands` go to the first keys; the rest get none.
    pub async fn run(
        &self,
        connection: &Connection,
        keys: Vec<Bytes>,
        commands: Vec<String>,
    ) -> Result<Vec<Result<Reply, StoreError>>, StoreError> {
        let slot = keys.first().map_or(0, |key| connection.slot(key));
        let arguments = |script: &Value| {
            let mut arguments = Vec::with_capacity(3 + keys.len() + commands.len());
            arguments.extend([script.clone(), Value::Integer(keys.len() as i64)]);
            arguments.extend(keys.iter().cloned().map(Value::Bytes));
            arguments.push(self.rules.clone());
            arguments.extend(commands.iter().map(Value::from));
            arguments
        };
        let answer = match connection.send("EVALSHA", slot, arguments(&self.sha)).await {
            // Nothing ran, so this is no replay. `EVAL` also loads the script for next time.
            Err(StoreError::Refused(why)) if why.starts_with("NOSCRIPT") => {
                connection.send("EVAL", slot, arguments(&self.source)).await
            }
            answer => answer,
        };
        read(answer?, keys.len())
            .ok_or_else(|| StoreError::Refused("the script's reply has the wrong shape".into()))
    }
}

fn read(answer: Value, keys: usize) -> Option<Vec<Result<Reply, StoreError>>> {
    let mut values = answer.into_array().into_iter();
    let now = Moment { micros: values.next()?.as_u64()? };
    let mut replies = Vec::with_capacity(keys);
    for _ in 0..keys {
        let number = values.next()?.as_u64();
        let payload = match values.next()? {
            Value::Integer(number) => Payload::Number(number.try_into().ok()?),
            text => Payload::Text(text.into_string()?),
        };
        replies.push(match (number, payload) {
            (Some(number), payload) => Ok(Reply { now, number, payload }),
            (None, Payload::Text(why)) => Err(StoreError::BadKey(why)),
            (None, Payload::Number(_)) => Err(StoreError::BadKey("its count is negative".into())),
        });
    }
    Some(replies)
}

#[cfg(test)]
pub(super) mod tests {
    use std::time::Duration;

    use super::*;
    use crate::redis::{connection::ClientTask, target::Target};

    /// Runs the real Lua on a real Redis, at a time of the test's choosing.
    pub(crate) struct TimeMachine {
        connection: Connection,
        _task: ClientTask,
    }

    impl TimeMachine {
        pub async fn connect(url: &str) -> Self {
            let (mut target, _) = Target::parse(url, Duration::from_secs(30)).unwrap();
            let (connection, _task) = target.dial().await.unwrap();
            Self { connection, _task }
        }

        /// Also returns the key's expiry. `now` must be in the future, so that Redis expires nothing.
        pub async fn step(
            &self,
            (step, rules): (&str, String),
            key: &str,
            command: Option<String>,
            now: Moment,
        ) -> (Reply, i64) {
            let clock = "local micros = cjson.decode(ARGV[1]).micros";
            let rules = rules.replacen('{', &format!(r#"{{"micros":{},"#, now.micros), 1);
            let script = Script::with_clock(clock, step, rules);
            let keys = vec![key.to_owned().into()];
            let replies = script.run(&self.connection, keys, Vec::from_iter(command));
            let reply = replies.await.unwrap().remove(0).unwrap();
            let expiry = self.connection.send("PEXPIRETIME", 0, vec![key.into()]);
            (reply, expiry.await.unwrap())
        }
    }
}
