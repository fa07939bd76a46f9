//! What [`Limiter::check`](crate::Limiter::check) does.

use fred::prelude::Value;
use futures_util::future::try_join_all;

use super::{
    Redis, ServerInfo, Shard, batching::keeps_keys_together, connection::Connection,
    probe::RedisProbe,
};
use crate::{StoreError, StoreErrorKind, store::within};

/// Probes every shard once, on the connection that decisions use, and asks how it is set up.
///
/// It first waits for the attempts to connect, each of which has its own timeout. The probe then gets
/// the same time as a decision does on a running limiter.
pub(super) async fn run(redis: &Redis) -> Result<ServerInfo, StoreError> {
    redis.shards.has_a_layout.wait().await;
    let shards = redis.shards.with_slots();
    let servers = shards.iter().map(async |shard| {
        let server = check_shard(redis, shard).await;
        server.map_err(|error| if shards.len() > 1 { with_shard_name(shard, error) } else { error })
    });
    Ok(try_join_all(servers).await?.into_iter().reduce(ServerInfo::combine).unwrap_or_default())
}

async fn check_shard(redis: &Redis, shard: &Shard) -> Result<ServerInfo, StoreError> {
    let connection = shard.link.connection().await?;
    RedisProbe::new(redis, shard).run_on(&shard.link, true).await?;
    within(redis.connect_timeout, describe(redis, &connection)).await
}

/// A shard that fails need not be a host of the URL, so its error says which it is.
fn with_shard_name(shard: &Shard, mut error: StoreError) -> StoreError {
    if let StoreError::Unreachable(cause) | StoreError::Refused(cause) = &mut error {
        let separator = if cause.details.is_empty() { "" } else { ": " };
        cause.details += &format!("{separator}on shard {}", shard.status.name.lock());
    }
    error
}

async fn describe(redis: &Redis, connection: &Connection) -> Result<ServerInfo, StoreError> {
    let mut server = connection.server.clone();
    let untagged_prefix = format!("{}:", redis.keys.namespace);
    server.is_sharded =
        server.is_cluster || !keeps_keys_together(connection, &untagged_prefix).await?;
    server.splits_buckets = redis.keys.has_buckets() && connection.can_batch.get() == Some(&false);
    let scan = connection.send::<Value>("SCAN", &["0", "COUNT", "1"]).await;
    server.forbids_scan = matches!(scan, Err(StoreError::Refused(_)));
    if server.is_cluster {
        let after_asking = connection.call("TIME", Vec::new(), true).await;
        server.forbids_asking =
            after_asking.is_err_and(|error| error.kind() == StoreErrorKind::Permission);
        // Hosted services forbid `CONFIG`, and the setting then stays unknown.
        let setting = connection
            .send::<Vec<String>>("CONFIG", &["GET", "cluster-require-full-coverage"])
            .await;
        server.requires_full_coverage =
            setting.is_ok_and(|setting| setting.contains(&"yes".into()));
    }
    Ok(server)
}
