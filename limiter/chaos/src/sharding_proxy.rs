//! A stand-in for Envoy's Redis proxy, in front of several real servers.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io,
    net::SocketAddr,
};

use redis_protocol::resp2::{decode::decode, types::OwnedFrame};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::hosted::words_of;

/// Sends a script, `GET` or `DEL` to the server of its first key, and any other command to the first
/// server. Unlike a Cluster, it does not refuse a script whose other keys belong to other servers.
#[derive(Debug)]
pub struct ShardingProxy {
    address: SocketAddr,
    _task: JoinSet<()>,
}

/// How a [`ShardingProxy`] is set up.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShardingOptions {
    /// Places a key by the text in its first braces, as Envoy's `enable_hashtagging` does.
    pub hash_tags: bool,
    /// Makes `INFO` say `cluster_enabled:1`, as Envoy 1.40 does. Otherwise its reply is a list, as in 1.36.
    pub claims_to_be_a_cluster: bool,
}

impl ShardingProxy {
    pub async fn start(servers: Vec<SocketAddr>, options: ShardingOptions) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(serve(client, servers.clone(), options));
            }
        });
        Ok(Self { address, _task: task })
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }
}

async fn serve(
    client: TcpStream,
    addresses: Vec<SocketAddr>,
    options: ShardingOptions,
) -> io::Result<()> {
    let mut client = Peer::new(client)?;
    let mut servers = Vec::new();
    for address in addresses {
        servers.push(Peer::new(TcpStream::connect(address).await?)?);
    }
    loop {
        let (command, bytes) = client.read().await?;
        let words = words_of(&command);
        let index = match words[..] {
            [b"EVAL" | b"EVALSHA", _, _, key, ..] | [b"GET" | b"DEL", key] => {
                options.hash(key) % servers.len()
            }
            _ => 0,
        };
        servers[index].stream.write_all(&bytes).await?;
        let (_, mut reply) = servers[index].read().await?;
        if matches!(words[..], [b"INFO", ..]) {
            let info = String::from_utf8_lossy(&reply);
            reply = match options.claims_to_be_a_cluster {
                true => info.replace("cluster_enabled:0", "cluster_enabled:1").into(),
                false => format!("*{}\r\n{}", servers.len(), info.repeat(servers.len())).into(),
            };
        }
        client.stream.write_all(&reply).await?;
    }
}

impl ShardingOptions {
    fn hash(self, key: &[u8]) -> usize {
        let tag = key.split(|byte| b"{}".contains(byte)).nth(1).filter(|_| self.hash_tags);
        let mut hasher = DefaultHasher::new();
        tag.unwrap_or(key).hash(&mut hasher);
        hasher.finish() as usize
    }
}

/// A connection to the client, or to one server.
struct Peer {
    stream: TcpStream,
    unread: Vec<u8>,
}

impl Peer {
    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, unread: Vec::new() })
    }

    /// The next command or reply, and its bytes.
    async fn read(&mut self) -> io::Result<(OwnedFrame, Vec<u8>)> {
        loop {
            if let Ok(Some((frame, length))) = decode(&self.unread) {
                return Ok((frame, self.unread.drain(..length).collect()));
            }
            if self.stream.read_buf(&mut self.unread).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}
