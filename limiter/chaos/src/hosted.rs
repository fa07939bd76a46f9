//! Stand-ins for hosted services: a proxy before a real Redis, which refuses what they refuse.

use std::{io, net::SocketAddr};

use redis_protocol::{
    redis_keyslot,
    resp2::{decode::decode, types::OwnedFrame},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

/// How a hosted service differs from Redis, by its vendor's documentation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    /// It looks like one server, but a script's keys must share a slot. Sharded Redis Enterprise does this.
    OneSlotPerScript,
    /// A script call must name a key. ElastiCache Serverless does this.
    ScriptNeedsAKey,
}

/// A Redis with a [`Quirk`].
#[derive(Debug)]
pub struct Hosted {
    address: SocketAddr,
    _task: JoinSet<()>,
}

impl Hosted {
    pub async fn start(redis: SocketAddr, quirk: Quirk) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(serve(client, redis, quirk));
            }
        });
        Ok(Self { address, _task: task })
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }
}

async fn serve(mut client: TcpStream, redis: SocketAddr, quirk: Quirk) -> io::Result<()> {
    let mut redis = TcpStream::connect(redis).await?;
    client.set_nodelay(true)?;
    redis.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_redis, mut to_redis) = redis.split();
    let commands = async {
        let mut buffer = Vec::new();
        while from_client.read_buf(&mut buffer).await? > 0 {
            while let Ok(Some((command, length))) = decode(&buffer) {
                let sent: Vec<u8> = buffer.drain(..length).collect();
                to_redis.write_all(&quirk.refusal(&command).map_or(sent, failing_with)).await?;
            }
        }
        Ok(())
    };
    tokio::select! {
        result = commands => result,
        result = copy(&mut from_redis, &mut to_client) => result.map(drop),
    }
}

impl Quirk {
    fn refusal(self, command: &OwnedFrame) -> Option<&'static str> {
        let slots: Vec<_> = keys_of_a_script(command)?.into_iter().map(redis_keyslot).collect();
        match self {
            Self::OneSlotPerScript if slots.windows(2).any(|pair| pair[0] != pair[1]) => {
                Some("CROSSSLOT Keys in request don't hash to the same slot")
            }
            Self::ScriptNeedsAKey if slots.is_empty() => {
                Some("ERR Lua scripts without any input keys are not supported.")
            }
            _ => None,
        }
    }
}

/// The command's name, and then its arguments.
pub(crate) fn words_of(command: &OwnedFrame) -> Vec<&[u8]> {
    let OwnedFrame::Array(frames) = command else { return Vec::new() };
    let words = frames.iter().map(|frame| match frame {
        OwnedFrame::BulkString(word) => word.as_slice(),
        _ => &[],
    });
    words.collect()
}

/// `None` for any other command than `EVAL` and `EVALSHA`.
fn keys_of_a_script(command: &OwnedFrame) -> Option<Vec<&[u8]>> {
    let words = words_of(command);
    let [b"EVAL" | b"EVALSHA", _script, count, rest @ ..] = &words[..] else { return None };
    Some(rest.get(..str::from_utf8(count).ok()?.parse().ok()?)?.to_vec())
}

/// A command to which Redis replies with this error. The error then keeps its place among the replies.
fn failing_with(error: &str) -> Vec<u8> {
    format!("EVAL \"return redis.error_reply(ARGV[1])\" 0 \"{error}\"\r\n").into()
}
