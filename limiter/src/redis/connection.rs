use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use fred::{
    error::Error,
    prelude::{Client, ClientLike, Config, ConnectionConfig, FredResult, Value},
    types::{ClusterHash, CustomCommand, FromValue},
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

use super::{ServerInfo, address::Address, errors};
use crate::{StoreError, StoreErrorKind};

/// After this many timeouts in a row, the socket is presumed dead.
const TIMEOUTS_TO_BREAK: u32 = 2;

/// One client of one server, used until its first sign of trouble.
#[derive(Debug)]
pub(super) struct Connection {
    client: Client,
    pub address: Address,
    pub server: ServerInfo,
    pub is_redis_6: bool,
    /// Names the server's process, so it changes with a restart. It is `None` if `INFO` is forbidden.
    pub run_id: Option<String>,
    /// Whether different keys of one bucket may share a script call, once `batching.rs` has found out.
    pub can_batch: OnceLock<bool>,
    timeouts: AtomicU32,
    /// The error that ended the client, if one has.
    ended_with: Arc<OnceLock<Error>>,
    /// Cancelled when the client ends. Cancelling it ends the client, closes the sockets, and
    /// discards what was not yet sent.
    pub closed: CancellationToken,
    _close_on_drop: DropGuard,
}

impl Connection {
    pub async fn open(config: Config, address: Address) -> Result<Self, StoreError> {
        // A second attempt at a command that did run would count twice.
        let mut settings = ConnectionConfig { max_command_attempts: 1, ..Default::default() };
        settings.tcp.nodelay = Some(true);
        let closed = CancellationToken::new();
        let ended_with = Arc::new(OnceLock::new());
        let connection = Self {
            client: Client::new(config, None, Some(settings), None),
            address,
            server: ServerInfo::default(),
            is_redis_6: false,
            run_id: None,
            can_batch: OnceLock::new(),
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
        let connected = connection.unless_closed(connection.client.wait_for_connect()).await;
        connected.map_err(|error| match errors::from_client(&error) {
            StoreError::Refused(why) => StoreError::Unreachable(why),
            error => error,
        })?;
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
        let texts: Vec<_> = match self.send::<Value>("INFO", &[]).await {
            // Envoy's proxy can reply with a list, which has one text for each server.
            Ok(reply) => reply.into_array().into_iter().filter_map(Value::into_string).collect(),
            Err(StoreError::Refused(_)) => Vec::new(),
            Err(error) => return Err(error),
        };
        let servers = texts.iter().map(|info| ServerInfo::parse(info));
        self.server = servers.reduce(ServerInfo::combine).unwrap_or_default();
        let mut lines = texts.iter().flat_map(|info| info.lines());
        self.run_id = lines.find_map(|line| line.strip_prefix("run_id:")).map(Into::into);
        // Envoy's proxy can report `cluster_enabled:1` for servers that have no `CLUSTER` command.
        if self.server.is_cluster
            && let Err(error) = self.send::<String>("CLUSTER", &["INFO"]).await
        {
            self.server.is_cluster = error.kind() != StoreErrorKind::Other;
        }
        self.is_redis_6 = self.server.is_older_than(7, 0);
        match &self.server.version {
            Some(version) if self.server.is_older_than(6, 2) => Err(StoreErrorKind::TooOld
                .error(&format!("Redis {version} is too old: 6.2 or later is needed"))),
            _ => Ok(()),
        }
    }

    /// Sends one command that names no key.
    pub async fn send<R: FromValue>(
        &self,
        command: &'static str,
        arguments: &[&str],
    ) -> Result<R, StoreError> {
        let reply =
            self.call(command, arguments.iter().copied().map(Value::from).collect(), false).await?;
        reply.convert().map_err(|_| StoreErrorKind::Protocol.error(""))
    }

    /// Sends one command. With `asking`, it may use a slot that is still moving to this server.
    pub async fn call(
        &self,
        command: &'static str,
        arguments: Vec<Value>,
        asking: bool,
    ) -> Result<Value, StoreError> {
        let reply = match asking {
            true => self.unless_closed(self.call_after_asking(command, arguments)).await,
            false => {
                self.unless_closed(self.client.custom(client_command(command), arguments)).await
            }
        };
        reply.map_err(|error| errors::from_client(&error))
    }

    /// `ASKING` holds for the next command, so a pipeline keeps other callers' from coming between them.
    async fn call_after_asking(
        &self,
        command: &'static str,
        arguments: Vec<Value>,
    ) -> FredResult<Value> {
        let pipeline = self.client.pipeline();
        pipeline.custom::<(), Value>(client_command("ASKING"), Vec::new()).await?;
        pipeline.custom::<(), Value>(client_command(command), arguments).await?;
        // The first error wins, since a refused `ASKING` is the reason for any error of the command.
        let (_, reply): (Value, Value) = pipeline.all().await?;
        Ok(reply)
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
}

fn client_command(command: &'static str) -> CustomCommand {
    CustomCommand::new_static(command, ClusterHash::Random, false)
}
