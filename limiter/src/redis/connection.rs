use std::{
    collections::HashMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use fred::{
    error::Error,
    prelude::{Client, ClientLike, ClusterInterface, Config, ConnectionConfig, FredResult, Value},
    types::{ClusterHash, CustomCommand, FromValue, config::Server},
    util::redis_keyslot,
};
use futures_util::TryFutureExt;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

use super::{ServerInfo, deadline::within, errors};
use crate::{StoreError, StoreErrorKind};

/// After this many timeouts in a row, the socket is presumed dead.
const TIMEOUTS_TO_BREAK: u32 = 2;

/// One client, used until its first sign of trouble.
#[derive(Debug)]
pub(super) struct Connection {
    client: Client,
    pub server: ServerInfo,
    pub is_redis_6: bool,
    timeouts: AtomicU32,
    /// The error that ended the client, if one has.
    ended_with: Arc<OnceLock<Error>>,
    /// Cancelled when the client ends. Cancelling it ends the client, closes the sockets, and
    /// discards what was not yet sent.
    pub closed: CancellationToken,
    _close_on_drop: DropGuard,
}

impl Connection {
    pub async fn open(config: Config, timeout: Duration) -> Result<Self, StoreError> {
        // A second attempt at a command that did run would count twice.
        let mut settings = ConnectionConfig { max_command_attempts: 1, ..Default::default() };
        settings.tcp.nodelay = Some(true);
        let closed = CancellationToken::new();
        let ended_with = Arc::new(OnceLock::new());
        let connection = Self {
            client: Client::new(config, None, Some(settings), None),
            server: ServerInfo::default(),
            is_redis_6: false,
            timeouts: AtomicU32::new(0),
            ended_with: Arc::clone(&ended_with),
            closed: closed.clone(),
            _close_on_drop: closed.clone().drop_guard(),
        };
        // The client's `init` would leave its task running after a timeout, so we start it ourselves.
        let client_task = AbortOnDropHandle::new(connection.client.connect());
        tokio::spawn(async move {
            if let Some(Ok(Err(error))) = closed.run_until_cancelled(client_task).await {
                ended_with.get_or_init(|| error);
            }
            closed.cancel();
        });
        // The client runs on this same thread, so it cannot connect before this wait has begun.
        let connected = connection.unless_closed(connection.client.wait_for_connect());
        let unreachable = |error| match errors::from_client(&error) {
            StoreError::Refused(why) => StoreError::Unreachable(why),
            error => error,
        };
        within(timeout, connected.map_err(unreachable)).await?;
        Ok(connection)
    }

    /// The client never answers what is under way when it ends, so every wait goes through this.
    async fn unless_closed<T>(&self, wait: impl Future<Output = FredResult<T>>) -> FredResult<T> {
        let closed = || self.ended_with.get().cloned().unwrap_or_else(Error::new_canceled);
        tokio::select! {
            biased;
            result = wait => result,
            () = self.closed.cancelled() => Err(closed()),
        }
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
            Some(version) if self.server.is_older_than(6, 2) => Err(StoreErrorKind::TooOld
                .error(&format!("Redis {version} is too old: 6.2 or later is needed"))),
            _ => Ok(()),
        }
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
        let answer = self.unless_closed(self.client.custom(command, arguments)).await;
        answer.map_err(|error| errors::from_client(&error))
    }

    /// Closes the connection if this result of a call shows that it is broken.
    pub fn close_if_broken<T>(&self, result: &Result<T, StoreError>) {
        match result {
            Err(StoreError::Unreachable(_)) => self.closed.cancel(),
            Err(StoreError::Timeout(_)) => {
                if self.timeouts.fetch_add(1, Relaxed) + 1 >= TIMEOUTS_TO_BREAK {
                    self.closed.cancel();
                }
            }
            _ => self.timeouts.store(0, Relaxed),
        }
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
