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

use super::deadline::within;
use crate::StoreError;

/// After this many timeouts in a row, the socket is presumed dead.
const TIMEOUTS_TO_BREAK: u32 = 2;

/// Ends when the client does. Dropping it closes the sockets, and discards what was not yet sent.
pub(super) type ClientTask = AbortOnDropHandle<Result<(), Error>>;

/// One client, used until its first sign of trouble.
#[derive(Debug)]
pub(super) struct Connection {
    client: Client,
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
            timeouts: AtomicU32::new(0),
            broken: Notify::new(),
            closed: CancellationToken::new(),
        };
        Ok((connection, task))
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

    /// The primaries of a cluster; none otherwise.
    pub fn shards(&self) -> Vec<Server> {
        let routing = self.client.cached_cluster_state();
        routing.map_or_else(Vec::new, |routing| routing.unique_primary_nodes())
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

    /// The `maxmemory-policy`, if it evicts. Read from `INFO`, as hosted servers forbid `CONFIG`.
    pub async fn eviction_policy(&self) -> Result<Option<String>, StoreError> {
        let info: String = self.send("INFO", 0, vec!["memory".into()]).await?;
        let mut lines = info.lines();
        let policy = lines.find_map(|line| line.strip_prefix("maxmemory_policy:"));
        Ok(policy.filter(|p| *p != "noeviction").map(str::to_owned))
    }
}
