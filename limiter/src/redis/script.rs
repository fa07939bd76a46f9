//! Runs one Lua script on many keys: what is sent, and how the reply is read. `lua/prelude.lua` is the
//! other end of both.

use bytes::{BufMut, Bytes};
use fred::{prelude::Value, util::sha1_hash};

use super::{
    Arguments, Redis,
    connection::Connection,
    errors::{self, Redirect},
};
use crate::{
    StoreError, StoreErrorKind,
    rules::{Millis, Moment},
};

const PRELUDE: &str = include_str!("lua/prelude.lua");

/// With this first line, a full or read-only Redis refuses a script before it starts. Redis 6.2
/// cannot parse it.
const FIRST_LINE_SINCE_REDIS_7: &str = "#!lua\n";

/// What a script found under one key.
#[derive(Clone, Debug)]
pub(super) struct Found {
    pub value: Value,
    /// When the key expires. It is zero unless the script has reported it.
    pub expires: Millis,
    /// The time by Redis's clock.
    pub now: Moment,
}

/// The result for one key of a script call.
type KeyResult = Result<Result<Found, Redirect>, StoreError>;

/// The name of each key of a script call, with its arguments.
type Keys<'a, A> = [(&'a Bytes, &'a A)];

#[derive(Debug)]
pub(super) struct Script {
    since_redis_7: Text,
    redis_6: Text,
    /// The first argument of every call.
    policy: Value,
}

#[derive(Debug)]
struct Text {
    lua: Value,
    sha: Value,
}

impl Script {
    /// The script is the prelude and then its `parts`. It gets `policy` as its first argument.
    pub fn new(parts: &[&str], policy: Vec<u8>) -> Self {
        let text = |first_line| {
            let lua = [&[first_line, PRELUDE], parts].concat().concat();
            Text { sha: sha1_hash(&lua).into(), lua: lua.into() }
        };
        let policy = Value::Bytes(policy.into());
        Self { since_redis_7: text(FIRST_LINE_SINCE_REDIS_7), redis_6: text(""), policy }
    }

    /// Checks that `EVAL` works, which decisions need when Redis lacks their script. It runs the script
    /// on `keys`, since some services refuse a call with none.
    pub(super) async fn load(
        &self,
        connection: &Connection,
        keys: &Keys<'_, impl Arguments>,
    ) -> Result<(), StoreError> {
        match connection.call("EVAL", self.command(&self.text(connection).lua, keys), false).await {
            Err(error) if errors::redirect(&error, &connection.address, keys.len()).is_none() => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Runs the script once, on keys of one slot, and after `ASKING` if so told. Each key has its own
    /// result, unless the server has failed.
    pub(super) async fn run(
        &self,
        redis: &Redis,
        connection: &Connection,
        asking: bool,
        keys: &Keys<'_, impl Arguments>,
    ) -> Result<Vec<KeyResult>, StoreError> {
        let text = self.text(connection);
        let reply = match connection.call("EVALSHA", self.command(&text.sha, keys), asking).await {
            // Nothing ran, so this is no replay. `EVAL` also loads the script for next time.
            Err(error) if errors::lacks_the_script(&error) => {
                connection.call("EVAL", self.command(&text.lua, keys), asking).await
            }
            reply => reply,
        };
        let redirect_in =
            |error| errors::redirect(&error, &connection.address, keys.len()).ok_or(error);
        let reply = match reply {
            Ok(reply) => reply,
            Err(error) => return Ok(vec![Ok(Err(redirect_in(error)?)); keys.len()]),
        };

        let replies = read(reply, keys.len())
            .ok_or_else(|| StoreErrorKind::Other.error("the script's reply has the wrong shape"))?;
        if let Some(found) = replies.iter().flatten().next() {
            redis.clock.set(found.now);
        }
        let results = replies.into_iter().map(|reply| match reply {
            Ok(found) => Ok(Ok(found)),
            Err(error) => redirect_in(error).map(Err).map_err(blame_the_server),
        });
        Ok(results.collect())
    }

    fn command(&self, script: &Value, keys: &Keys<'_, impl Arguments>) -> Vec<Value> {
        let mut command = Vec::with_capacity(keys.len() + 4);
        command.extend([script.clone(), Value::Integer(keys.len() as i64)]);
        command.extend(keys.iter().map(|(key, _)| Value::Bytes(Bytes::clone(key))));
        command.push(self.policy.clone());
        for neighbours in keys.chunk_by(|(_, a), (_, b)| a.packs_like(b)) {
            let mut packed = Vec::with_capacity(160);
            packed.put_u32_le(neighbours.len() as u32);
            neighbours[0].1.pack(&mut packed);
            neighbours.iter().for_each(|(_, arguments)| arguments.pack_the_rest(&mut packed));
            command.push(Value::Bytes(packed.into()));
        }
        command
    }

    fn text(&self, connection: &Connection) -> &Text {
        if connection.is_redis_6 { &self.redis_6 } else { &self.since_redis_7 }
    }
}

fn read(reply: Value, keys: usize) -> Option<Vec<Result<Found, StoreError>>> {
    let mut values = reply.into_array().into_iter();
    let now = Moment { micros: values.next()?.as_u64()? };
    let mut replies = Vec::with_capacity(keys);
    for _ in 0..keys {
        replies.push(match (values.next()?, values.next()?) {
            (value, Value::Integer(expires)) => {
                Ok(Found { value, expires: expires.try_into().unwrap_or(0), now })
            }
            (why, _) => Err(StoreError::BadKey(why.as_str_lossy()?.into())),
        });
    }
    Some(replies)
}

/// Some faults of the whole server show on a key: a command that the ACL lacks, and on Redis 6.2, which
/// runs a script until its first write, a server that is full or read-only.
fn blame_the_server(error: StoreError) -> StoreError {
    use StoreErrorKind::{OutOfMemory, Permission, ReadOnly};
    let StoreError::BadKey(why) = &error else { return error };
    let of_the_server = errors::from_reply(why);
    if matches!(of_the_server.kind(), Permission | OutOfMemory | ReadOnly) {
        of_the_server
    } else {
        error
    }
}
