use std::io;

use crate::{Redis, Setup, until};

const SERVICE: &str = "main";
const DATA_PASSWORD: &str = "data-secret";
const SENTINEL_PASSWORD: &str = "sentinel-secret";

/// A primary, its replica and three sentinels, with a different password on each side.
#[derive(Debug)]
pub struct Sentinel {
    /// The primary at start-up.
    pub first: Redis,
    /// The replica at start-up.
    pub second: Redis,
    pub sentinels: Vec<Redis>,
}

impl Sentinel {
    /// Returns once a failover could succeed.
    pub async fn start() -> io::Result<Self> {
        let data =
            Setup::default().password(DATA_PASSWORD).config(format!("masterauth {DATA_PASSWORD}"));
        let first = data.clone().start().await?;
        let primary = format!("127.0.0.1 {}", first.address().port());
        let second = data.config(format!("replicaof {primary}")).start().await?;
        let in_sync = async || second.says(&["ROLE"], "connected").await;
        until("the replica is in sync", in_sync).await?;

        let setup = Setup::default()
            .sentinel()
            .password(SENTINEL_PASSWORD)
            .config(format!("sentinel monitor {SERVICE} {primary} 2"))
            .config(format!("sentinel auth-pass {SERVICE} {DATA_PASSWORD}"))
            .config(format!("sentinel down-after-milliseconds {SERVICE} 1000"))
            .config(format!("sentinel failover-timeout {SERVICE} 2000"));
        let mut sentinels = Vec::new();
        for _ in 0..3 {
            sentinels.push(setup.clone().start().await?);
        }
        for sentinel in &sentinels {
            let sees_all = async || {
                let view = ["SENTINEL", "MASTER", SERVICE];
                let all = "num-slaves\n1\nnum-other-sentinels\n2";
                sentinel.says(&view, all).await
            };
            until("every sentinel sees the others", sees_all).await?;
        }
        Ok(Self { first, second, sentinels })
    }

    pub fn url(&self) -> String {
        let [a, b, c] = [0, 1, 2].map(|n| self.sentinels[n].address());
        format!(
            "redis-sentinel://:{DATA_PASSWORD}@{a}/0?node={b}&node={c}\
             &sentinelServiceName={SERVICE}&sentinelPassword={SENTINEL_PASSWORD}"
        )
    }

    /// Waits until every sentinel names `second` as the primary.
    pub async fn failed_over(&self) -> io::Result<()> {
        let port = self.second.address().port().to_string();
        for sentinel in &self.sentinels {
            let ask = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE];
            let agrees = async || sentinel.says(&ask, &port).await;
            until("the replica is promoted", agrees).await?;
        }
        Ok(())
    }
}
