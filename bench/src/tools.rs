use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use chaos::Redis;
use tokio::process::Command;

pub const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");

pub const OUR_KEYS: &str = "catraca:w1:api:";
pub const PEER_KEYS: &str = "rlflx:";

/// So high that nothing is refused.
pub const NO_LIMIT: &str = "1000000000/1h";

/// The `n`th of a walk that visits each of `keys` addresses once before it repeats, in an order
/// that no cache can follow. The peers walk the same way.
pub fn address(n: u64, keys: u64) -> Ipv4Addr {
    Ipv4Addr::from_bits(0x0a00_0000 + (n * 7919 % keys) as u32)
}

/// Runs a program to its end, and returns its last line.
pub async fn last_line(command: &mut Command) -> Result<String> {
    let output =
        command.kill_on_drop(true).output().await.with_context(|| format!("{command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.lines().last().unwrap_or_default().into())
}

pub async fn empty(redis: &Redis) -> Result<()> {
    redis.expect_ok(&["FLUSHALL", "SYNC"]).await?;
    Ok(redis.expect_ok(&["CONFIG", "RESETSTAT"]).await?)
}

/// The sum of the counters whose keys start with `prefix`.
pub async fn counted(redis: &Redis, prefix: &str) -> Result<u64> {
    const SUM: &str = "
        local sum = 0
        for _, key in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do sum = sum + redis.call('GET', key) end
        return sum";
    Ok(redis.cli(&["EVAL", SUM, "0", prefix]).await?.parse()?)
}

/// A number from `INFO`.
pub async fn info(redis: &Redis, field: &str) -> Result<f64> {
    let info = redis.cli(&["INFO"]).await?;
    let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Ok(value.with_context(|| format!("INFO has no {field}"))?.parse()?)
}
