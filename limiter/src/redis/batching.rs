//! Finds out whether several keys may share one script call on a connection.
//!
//! A proxy such as Envoy's sends a script to the server of its first key, and reports no error. The
//! other keys are then counted on a server that is not theirs, so each server grants them the whole limit. Only
//! a test shows this: keys that were written in one call must each be found when named alone.

use std::time::Duration;

use fred::prelude::Value;
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::{KeyNames, connection::Connection, errors};
use crate::{StoreError, store::within};

/// With two servers, the chance that all of these keys belong to the same one is 1 in 2^31.
const TEST_KEYS: usize = 32;
const WRITE_ALL_KEYS: &str =
    "for _, key in ipairs(KEYS) do redis.call('SET', key, 1, 'EX', 60) end";
const TEST_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// Runs the test, and records the result in the connection. If Redis fails, as when it is full, there
/// is no result, and the connection goes on sending each key alone.
pub(super) async fn test(connection: &Connection, keys: &KeyNames, timeout: Duration) {
    let result = match connection.server.is_cluster {
        // A Cluster keeps the keys of a bucket together, and refuses a call that mixes slots.
        true => Ok(keys.has_buckets()),
        false => within(timeout, keeps_keys_together(connection, keys.first_prefix())).await,
    };
    if let Ok(can_batch) = result {
        connection.can_batch.get_or_init(|| can_batch);
    }
}

pub(super) async fn test_until_known(connection: &Connection, keys: &KeyNames, timeout: Duration) {
    while connection.can_batch.get().is_none() {
        sleep(TEST_AGAIN_AFTER).await;
        test(connection, keys, timeout).await;
    }
}

/// Whether keys that start with `prefix` can be written in one call, and then each be found alone.
pub(super) async fn keeps_keys_together(
    connection: &Connection,
    prefix: &str,
) -> Result<bool, StoreError> {
    let random_key = |_| Value::from(format!("{prefix}probe-batch:{:x}", fastrand::u64(..)));
    let keys: Vec<_> = (0..TEST_KEYS).map(random_key).collect();
    let script = vec![WRITE_ALL_KEYS.into(), Value::Integer(TEST_KEYS as i64)];
    if let Err(error) = connection.call("EVAL", [script, keys.clone()].concat(), false).await {
        // A sharded service may refuse the call openly, with `CROSSSLOT`.
        let is_sharded = errors::redirect(&error, &connection.address, TEST_KEYS).is_some();
        return if is_sharded { Ok(false) } else { Err(error) };
    }
    // `DEL` says whether the key was there, and cleans up. Unlike `GET`, no proxy sends it to a replica.
    let deletions = keys.into_iter().map(|key| connection.call("DEL", vec![key], false));
    Ok(try_join_all(deletions).await?.iter().all(|deleted| deleted.as_u64() == Some(1)))
}
