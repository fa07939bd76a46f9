//! What [`Limiter::check`](crate::Limiter::check) does.

use futures_util::future::try_join_all;

use super::{Redis, ServerInfo, probe::Probe};
use crate::StoreError;

/// Probes every shard once, on the connection that decisions use.
pub(super) async fn run(redis: &Redis) -> Result<ServerInfo, StoreError> {
    redis.shards.wait_for_a_layout().await?;
    let shards = redis.shards.with_slots();
    let probes =
        shards.iter().map(async |shard| Probe::new(redis, shard).run(&shard.link, true).await);
    let servers = try_join_all(probes).await?;
    Ok(servers.into_iter().max_by_key(|server| server.evicts.is_some()).unwrap_or_default())
}
