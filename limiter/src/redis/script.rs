//! Runs one Lua script on many keys: what is sent, and how the reply is read. `prelude.lua` is the
//! other end of both.

use bytes::{BufMut, Bytes};
use fred::{prelude::Value, util::sha1_hash};

use super::{
    Redis,
    connection::Connection,
    errors::{self, CallError},
};
use crate::{
    StoreError, StoreErrorKind,
    rules::{Call, Epoch, Moment, Op, Receipt, Reply, Stored},
};

const PRELUDE: &str = include_str!("prelude.lua");

/// With this first line, a full or read-only Redis refuses a script before it starts. Redis 6.2
/// cannot parse it.
const FIRST_LINE_SINCE_REDIS_7: &str = "#!lua\n";

/// What a script is told about one key, in the binary layout that it gives to `each_key`.
pub(crate) trait Arguments: PartialEq + Send + Sync + 'static {
    fn pack(&self, packed: &mut Vec<u8>);
}

impl Arguments for () {
    fn pack(&self, _: &mut Vec<u8>) {}
}

/// The layout of `each_call`: the operation's name, and nine doubles.
impl Arguments for Call {
    fn pack(&self, packed: &mut Vec<u8>) {
        let hold = self.op.hold().map_or(-1.0, |hold| hold.0 as f64);
        let (name, amount) = match self.op {
            Op::Peek(points) => ("peek", points.into()),
            Op::Show => ("show", 0.0),
            Op::Spend(points) => ("spend", points.into()),
            Op::Overrun(points) => ("overrun", points.into()),
            Op::Refund(points, _) => ("refund", points.into()),
            Op::Reserve(_) => ("reserve", hold),
            Op::Renew(_) => ("renew", hold),
            Op::Release(_) => ("release", hold),
            Op::Fail(_) => ("fail", hold),
        };
        let receipt =
            if let Op::Refund(_, receipt) = self.op { receipt } else { Receipt::default() };
        packed.put_slice(name.as_bytes());
        packed.put_u8(0);
        packed.put_f64_le(amount);
        packed.put_f64_le(self.rate.limit().into());
        packed.put_f64_le(self.rate.window_millis() as f64);
        packed.put_f64_le(self.rate.capacity().into());
        packed.put_f64_le(receipt.began as f64);
        receipt.marks.into_iter().for_each(|mark| packed.put_f64_le(mark));
        packed.put_f64_le(self.rate.period().begins as f64);
        packed.put_f64_le(self.rate.period().ends as f64);
    }
}

/// The name of each key of a script call, with its arguments.
type Keys<'a, A> = [(&'a Bytes, &'a A)];

#[derive(Debug)]
pub(crate) struct Script {
    since_redis_7: Text,
    redis_6: Text,
    rules: Value,
}

#[derive(Debug)]
struct Text {
    lua: Value,
    sha: Value,
}

impl Script {
    /// The script runs after the prelude, which gives it `rules`.
    pub fn new(lua: &str, rules: &impl serde::Serialize) -> Self {
        let text = |first_line| {
            let lua = [first_line, PRELUDE, lua].concat();
            Text { sha: sha1_hash(&lua).into(), lua: lua.into() }
        };
        let rules = serde_json::json!(rules).to_string().into();
        Self { since_redis_7: text(FIRST_LINE_SINCE_REDIS_7), redis_6: text(""), rules }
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

    /// Runs the script once, on keys of one `slot`, and after `ASKING` if so told. Each key has its own
    /// result, unless the server has failed.
    pub(super) async fn run(
        &self,
        redis: &Redis,
        connection: &Connection,
        slot: u16,
        asking: bool,
        keys: &Keys<'_, impl Arguments>,
    ) -> Result<Vec<Result<Reply, CallError>>, StoreError> {
        let epoch = redis.shards.epoch_of_slot(slot);
        let text = self.text(connection);
        let reply = match connection.call("EVALSHA", self.command(&text.sha, keys), asking).await {
            // Nothing ran, so this is no replay. `EVAL` also loads the script for next time.
            Err(error) if errors::lacks_the_script(&error) => {
                connection.call("EVAL", self.command(&text.lua, keys), asking).await
            }
            reply => reply,
        };
        let classify = |error| match errors::redirect(&error, &connection.address, keys.len()) {
            Some(redirect) => CallError::Redirect(redirect),
            None => CallError::Failed(error),
        };
        let reply = match reply.map_err(classify) {
            Ok(reply) => reply,
            Err(CallError::Failed(error)) => return Err(error),
            Err(redirect) => return Ok(keys.iter().map(|_| Err(redirect.clone())).collect()),
        };

        let replies = read(reply, keys.len(), epoch)
            .ok_or_else(|| StoreErrorKind::Other.error("the script's reply has the wrong shape"))?;
        if let Some(reply) = replies.iter().flatten().next() {
            redis.clock.set(reply.now);
        }
        match replies.iter().find_map(fault_of_the_server) {
            Some(error) => Err(error),
            None => Ok(replies.into_iter().map(|reply| reply.map_err(classify)).collect()),
        }
    }

    fn command(&self, script: &Value, keys: &Keys<'_, impl Arguments>) -> Vec<Value> {
        let mut command = Vec::with_capacity(keys.len() + 4);
        command.extend([script.clone(), Value::Integer(keys.len() as i64)]);
        command.extend(keys.iter().map(|(key, _)| Value::Bytes(Bytes::clone(key))));
        command.push(self.rules.clone());
        // Neighbours with equal arguments share them, which is the usual case.
        for neighbours in keys.chunk_by(|(_, a), (_, b)| a == b) {
            let mut packed = Vec::with_capacity(96);
            packed.put_u32_le(neighbours.len() as u32);
            neighbours[0].1.pack(&mut packed);
            command.push(Value::Bytes(packed.into()));
        }
        command
    }

    fn text(&self, connection: &Connection) -> &Text {
        if connection.is_redis_6 { &self.redis_6 } else { &self.since_redis_7 }
    }
}

fn read(reply: Value, keys: usize, epoch: Epoch) -> Option<Vec<Result<Reply, StoreError>>> {
    let mut values = reply.into_array().into_iter();
    let now = Moment { micros: values.next()?.as_u64()? };
    let mut replies = Vec::with_capacity(keys);
    for _ in 0..keys {
        let value = match values.next()? {
            Value::Null => Bytes::new(),
            Value::Integer(number) => number.to_string().into(),
            text => text.into_bytes()?,
        };
        replies.push(match values.next()? {
            Value::Integer(expires) => {
                let stored = Stored { value, expires: expires.try_into().unwrap_or(0) };
                Ok(Reply { stored, now, epoch })
            }
            _ => Err(StoreError::BadKey(String::from_utf8_lossy(&value).into())),
        });
    }
    Some(replies)
}

/// Redis 6.2 runs a script until its first write, so a fault of the whole server shows on a key.
fn fault_of_the_server(result: &Result<Reply, StoreError>) -> Option<StoreError> {
    let Err(StoreError::BadKey(why)) = result else { return None };
    let error = errors::from_reply(why);
    matches!(error.kind(), StoreErrorKind::ReadOnly | StoreErrorKind::OutOfMemory).then_some(error)
}
