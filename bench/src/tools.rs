use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use chaos::Redis;
use tokio::process::Command;

pub const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");

/// The keys that hold counts, as patterns.
pub const OUR_KEYS: &str = "catraca:*r2:api:*";
pub const NODE_KEYS: &str = "rlflx:*";

/// So many an hour that nothing is refused.
pub const NO_LIMIT: u32 = 1_000_000_000;

pub fn no_limit() -> String {
    format!("{NO_LIMIT}/1h")
}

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

/// The resident memory of a process.
pub async fn megabytes(process: u32) -> Result<f64> {
    let kilobytes =
        last_line(Command::new("ps").args(["-o", "rss=", "-p", &process.to_string()])).await?;
    Ok(kilobytes.trim().parse::<f64>()? * 1024.0 / 1e6)
}

pub async fn empty(redis: &Redis) -> Result<()> {
    redis.expect_ok(&["FLUSHALL", "SYNC"]).await?;
    Ok(redis.expect_ok(&["CONFIG", "RESETSTAT"]).await?)
}

/// The sum of the counters whose keys match `pattern`.
pub async fn counted(redis: &Redis, pattern: &str) -> Result<u64> {
    Ok(redis.cli(&["EVAL", include_str!("counted.lua"), "0", pattern]).await?.parse()?)
}

/// A number from `INFO`.
pub async fn info(redis: &Redis, field: &str) -> Result<f64> {
    let info = redis.cli(&["INFO"]).await?;
    let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Ok(value.with_context(|| format!("INFO has no {field}"))?.parse()?)
}
