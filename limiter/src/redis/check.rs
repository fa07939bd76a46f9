//! What [`Limiter::check`](crate::Limiter::check) does.

use futures_util::future::try_join_all;

use super::{
    Redis, Script, ServerInfo, Shard,
    connection::Connection,
    errors::CallError,
    probe::{self, Probe},
};
use crate::{StoreError, StoreErrorKind};

/// Probes every shard once, on the connection that decisions use, and asks how it is set up.
pub(super) async fn run(redis: &Redis) -> Result<ServerInfo, StoreError> {
    redis.shards.wait_for_a_layout().await?;
    let shards = redis.shards.with_slots();
    let servers = shards.iter().map(async |shard| {
        let probe = Probe::new(redis, shard).run(&shard.link, true).await;
        probe.map_err(
            |error| if shards.len() > 1 { with_shard_name(shard, error) } else { error },
        )?;
        shard.link.call(async |connection| describe(redis, connection).await).await
    });
    Ok(try_join_all(servers).await?.into_iter().reduce(ServerInfo::combine).unwrap_or_default())
}

/// A shard that fails need not be a host of the URL, so its error says which it is.
fn with_shard_name(shard: &Shard, error: StoreError) -> StoreError {
    let name = shard.name.lock();
    match error {
        StoreError::Unreachable(why) => StoreError::Unreachable(format!("{why}: on shard {name}")),
        StoreError::Refused(why) => StoreError::Refused(format!("{why}: on shard {name}")),
        error => error,
    }
}

async fn describe(redis: &Redis, connection: &Connection) -> Result<ServerInfo, StoreError> {
    let mut server = connection.server.clone();
    server.is_sharded = server.is_cluster || refuses_keys_of_two_slots(redis, connection).await?;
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

async fn refuses_keys_of_two_slots(
    redis: &Redis,
    connection: &Connection,
) -> Result<bool, StoreError> {
    let keys = [0, 1].map(|number| probe::key(redis, number));
    let keys = keys.each_ref().map(|key| (key, &()));
    let replies = Script::new(probe::LUA, &()).run(redis, connection, 0, false, &keys).await?;
    Ok(matches!(replies[0], Err(CallError::Redirect(_))))
}
