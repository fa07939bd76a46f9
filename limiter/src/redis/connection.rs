use std::{
    collections::HashMap,
    pin::pin,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use fred::{
    error::{Error, ErrorKind},
    prelude::{Client, ClientLike, ClusterInterface, Config, ConnectionConfig, Value},
    types::{ClusterHash, CustomCommand, FromValue, config::Server},
    util::redis_keyslot,
};
use tokio::sync::Notify;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{ServerInfo, deadline::within};
use crate::StoreError;

/// After this many timeouts in a row, the socket is presumed dead.
const TIMEOUTS_TO_BREAK: u32 = 2;

/// Ends when the client does. Dropping it closes the sockets, and discards what was not yet sent.
pub(super) type ClientTask = AbortOnDropHandle<Result<(), Error>>;

/// One client, used until its first sign of trouble.
#[derive(Debug)]
pub(super) struct Connection {
    client: Client,
    pub server: ServerInfo,
    is_redis_6: bool,
    timeouts: AtomicU32,
    broken: Notify,
    /// Cancelled once it is given up. The client may never answer the calls that are under way then.
    pub closed: CancellationToken,
}

impl Connection {
    pub async fn open(config: Config, timeout: Duration) -> Result<(Self, ClientTask), StoreError> {
        let mut settings = ConnectionConfig {
            // A second attempt at a command that did run would count twice.
            max_command_attempts: 1,
            ..ConnectionConfig::default()
        };
        settings.tcp.nodelay = Some(true);
        let client = Client::new(config, None, Some(settings), None);

        // Not `init`, which leaves its task running if the timeout drops it. The wait is polled
        // first so that it cannot miss the news.
        let task = {
            let mut connected = pin!(client.wait_for_connect());
            let _ = futures_util::poll!(&mut connected);
            let task = AbortOnDropHandle::new(client.connect());
            let unreachable = |error: Error| StoreError::Unreachable(error.details().into());
            within(timeout, async { connected.await.map_err(unreachable) }).await?;
            task
        };
        let connection = Self {
            client,
            server: ServerInfo::default(),
            is_redis_6: false,
            timeouts: AtomicU32::new(0),
            broken: Notify::new(),
            closed: CancellationToken::new(),
        };
        Ok((connection, task))
    }

    /// Finds out what the server is.
    pub async fn greet(&mut self) -> Result<(), StoreError> {
        self.server = match self.send::<String>("INFO", 0, Vec::new()).await {
            Ok(info) => ServerInfo::parse(&info),
            Err(StoreError::Refused(_)) => ServerInfo::default(),
            Err(error) => return Err(error),
        };
        self.is_redis_6 = self.server.is_older_than(7, 0);
        match &self.server.version {
            Some(version) if self.server.is_older_than(6, 2) => Err(StoreError::Refused(format!(
                "Redis {version} is too old: 6.2 or later is needed"
            ))),
            _ => Ok(()),
        }
    }

    pub fn is_redis_6(&self) -> bool {
        self.is_redis_6
    }

    pub fn is_clustered(&self) -> bool {
        self.client.is_clustered()
    }

    /// Sends one command, to the shard that holds `slot`.
    pub async fn send<R: FromValue>(
        &self,
        command: &'static str,
        slot: u16,
        arguments: Vec<Value>,
    ) -> Result<R, StoreError> {
        let command = CustomCommand::new_static(command, ClusterHash::Custom(slot), false);
        let answer = tokio::select! {
            biased;
            answer = self.client.custom(command, arguments) => answer,
            () = self.closed.cancelled() => Err(Error::new(ErrorKind::IO, "the connection was lost")),
        };
        answer.map_err(|error| match error.kind() {
            // Behind the same address there may be a primary again, but not behind this socket.
            _ if error.details().starts_with("READONLY") => {
                StoreError::Unreachable(error.details().into())
            }
            ErrorKind::Unknown | ErrorKind::InvalidArgument => {
                StoreError::Refused(error.details().into())
            }
            _ => StoreError::Unreachable(error.details().into()),
        })
    }

    /// Takes note of how a call went.
    pub fn note(&self, error: Option<&StoreError>) {
        let broken = match error {
            Some(StoreError::Unreachable(_)) => true,
            Some(StoreError::Timeout(_)) => {
                self.timeouts.fetch_add(1, Relaxed) + 1 >= TIMEOUTS_TO_BREAK
            }
            _ => {
                self.timeouts.store(0, Relaxed);
                false
            }
        };
        if broken {
            self.broken.notify_one();
        }
    }

    pub async fn broken(&self) {
        self.broken.notified().await;
    }

    /// Keys of one slot can share a script call. Outside a cluster, all keys can.
    pub fn slot(&self, key: &[u8]) -> u16 {
        if self.is_clustered() { redis_keyslot(key) } else { 0 }
    }

    /// The primaries and replicas of a cluster.
    pub async fn nodes(&self) -> Result<Vec<Server>, StoreError> {
        let ranges: Value = self.send("CLUSTER", 0, vec!["SLOTS".into()]).await?;
        // A range is its first slot, its last, and then its nodes, each a host, a port and more.
        let nodes = ranges
            .into_array()
            .into_iter()
            .flat_map(|range| range.into_array().into_iter().skip(2));
        let servers = nodes.filter_map(|node| {
            let node = node.into_array();
            let host = node.first()?.as_string().filter(|host| !host.is_empty() && host != "?")?;
            Some(Server::new(host, node.get(1)?.as_u64()?.try_into().ok()?))
        });
        Ok(servers.collect())
    }

    pub fn key_on_each_shard(&self, prefix: &str) -> Vec<Bytes> {
        let Some(routing) = self.client.cached_cluster_state() else {
            return vec![prefix.to_owned().into()];
        };
        let shards = routing.unique_primary_nodes().len();
        let mut keys = HashMap::new();
        // Enough candidates to find a shard that holds a single slot.
        for key in (0..1 << 18).map(|n| format!("{prefix}:{n}")) {
            if let Some(shard) = routing.get_server(redis_keyslot(key.as_bytes())) {
                keys.entry(shard).or_insert_with(|| key.into());
            }
            if keys.len() == shards {
                break;
            }
        }
        keys.into_values().collect()
    }
}
