use bytes::Bytes;
use fred::{prelude::Value, util::sha1_hash};

use super::connection::Connection;
use crate::{StoreError, clock::Moment, rules::Payload};

const REDIS_CLOCK: &str = "
local time = redis.pcall('TIME')
if time.err then return redis.error_reply('ERR cannot run TIME: ' .. time.err) end
local micros = time[1] * 1e6 + time[2]";

/// With its first line, a full or read-only Redis refuses the script before it starts.
const SINCE_REDIS_7: &str = "#!lua
local function expiry(call, key) return call('PEXPIRETIME', key) end";

/// The time to live is exact only if no millisecond ends while it is read.
const REDIS_6: &str = "
local function expiry(call, key)
  local function millis()
    local time = call('TIME')
    return time[1] * 1000 + math.floor(time[2] / 1000)
  end
  while true do
    local before, left = millis(), call('PTTL', key)
    if left < 0 then return left end
    if millis() == before then return before + left end
  end
end";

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

/// Applies a Lua function `step(key, command)` to many keys in one atomic call.
#[derive(Debug)]
pub(super) struct Script {
    since_redis_7: Source,
    redis_6: Source,
    rules: Value,
}

#[derive(Debug)]
struct Source {
    text: Value,
    sha: Value,
}

impl Script {
    /// `step` may read the time as `now` in milliseconds and as `micros`, and `rules`, which is given
    /// here as JSON. `expiry(redis.call, key)` is `PEXPIRETIME`, on any version.
    pub fn new(step: &str, rules: String) -> Self {
        Self::with_clock(REDIS_CLOCK, step, rules)
    }

    fn with_clock(clock: &str, step: &str, rules: String) -> Self {
        let [since_redis_7, redis_6] = [SINCE_REDIS_7, REDIS_6].map(|header| {
            let text = [header, clock, PRELUDE, step, include_str!("each_key.lua")].join("\n");
            Source { sha: sha1_hash(&text).into(), text: text.into() }
        });
        Self { since_redis_7, redis_6, rules: rules.into() }
    }

    /// Sends the script's text, with no keys. A decision must be able to, once Redis has forgotten it.
    pub async fn load(&self, connection: &Connection) -> Result<(), StoreError> {
        let arguments =
            vec![self.source(connection).text.clone(), Value::Integer(0), self.rules.clone()];
        connection.send::<Value>("EVAL", 0, arguments).await.map(drop)
    }

    fn source(&self, connection: &Connection) -> &Source {
        if connection.is_redis_6() { &self.redis_6 } else { &self.since_redis_7 }
    }

    /// The keys must share a slot. `commands` go to the first keys; the rest get none.
    pub async fn run(
        &self,
        connection: &Connection,
        keys: Vec<Bytes>,
        commands: Vec<String>,
    ) -> Result<Vec<Result<Reply, StoreError>>, StoreError> {
        let slot = keys.first().map_or(0, |key| connection.slot(key));
        let source = self.source(connection);
        let arguments = |script: &Value| {
            let mut arguments = Vec::with_capacity(3 + keys.len() + commands.len());
            arguments.extend([script.clone(), Value::Integer(keys.len() as i64)]);
            arguments.extend(keys.iter().cloned().map(Value::Bytes));
            arguments.push(self.rules.clone());
            arguments.extend(commands.iter().map(Value::from));
            arguments
        };
        let answer = match connection.send("EVALSHA", slot, arguments(&source.sha)).await {
            // Nothing ran, so this is no replay. `EVAL` also loads the script for next time.
            Err(StoreError::Refused(why)) if why.starts_with("NOSCRIPT") => {
                connection.send("EVAL", slot, arguments(&source.text)).await
            }
            answer => answer,
        };
        let replies = read(answer?, keys.len())
            .ok_or_else(|| StoreError::Refused("the script's reply has the wrong shape".into()))?;
        // Redis 6.2 runs a script until its first write, so a fault of the server shows on a key.
        for reply in &replies {
            match reply {
                Err(StoreError::BadKey(why)) if why.contains("READONLY") => {
                    return Err(StoreError::Unreachable(why.clone()));
                }
                Err(StoreError::BadKey(why)) if why.contains("OOM ") => {
                    return Err(StoreError::Refused(why.clone()));
                }
                _ => {}
            }
        }
        Ok(replies)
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
            text => Payload::Bytes(text.into_bytes()?),
        };
        replies.push(match (number, payload) {
            (Some(number), payload) => Ok(Reply { now, number, payload }),
            (None, Payload::Bytes(why)) => {
                Err(StoreError::BadKey(String::from_utf8_lossy(&why).into()))
            }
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
            let (mut target, _) = Target::parse(url, None, Duration::from_secs(30)).unwrap();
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
            let expiry = Script::new(
                "local function step(key) return 0, tostring(expiry(redis.call, key)) end",
                "{}".into(),
            );
            let replies =
                expiry.run(&self.connection, vec![key.to_owned().into()], Vec::new()).await;
            let Payload::Bytes(expiry) = replies.unwrap().remove(0).unwrap().payload else {
                unreachable!()
            };
            (reply, str::from_utf8(&expiry).unwrap().parse().unwrap())
        }
    }
}
