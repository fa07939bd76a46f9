use std::io;

use crate::{Port, Redis, Setup, until};

/// A Redis Cluster of three shards with no replicas, so a dead shard stays lost.
#[derive(Debug)]
pub struct Cluster {
    pub shards: Vec<Redis>,
    _bus_ports: Vec<Port>,
}

impl Cluster {
    pub async fn start() -> io::Result<Self> {
        let (mut shards, mut bus_ports) = (Vec::new(), Vec::new());
        for (first, last) in [("0", "5460"), ("5461", "10922"), ("10923", "16383")] {
            let bus = Port::claim()?;
            let setup = Setup::default()
                .config("cluster-enabled yes")
                .config(format!("cluster-port {bus}"));
            let shard = setup.start().await?;
            let own_slots = ["CLUSTER", "ADDSLOTSRANGE", first, last];
            shard.expect_ok(&own_slots).await?;
            let (port, bus_port) = (shard.address().port().to_string(), bus.to_string());
            for earlier in &shards {
                let meet = ["CLUSTER", "MEET", "127.0.0.1", &port, &bus_port];
                Redis::expect_ok(earlier, &meet).await?;
            }
            shards.push(shard);
            bus_ports.push(bus);
        }
        let cluster = Self { shards, _bus_ports: bus_ports };
        cluster.whole().await?;
        Ok(cluster)
    }

    /// Names the first shard only; a client must find the others.
    pub fn url(&self) -> String {
        format!("redis-cluster://{}", self.shards[0].address())
    }

    /// Waits until every shard accepts writes.
    pub async fn whole(&self) -> io::Result<()> {
        for shard in &self.shards {
            let ok = async || shard.says(&["CLUSTER", "INFO"], "cluster_state:ok").await;
            until("the cluster is whole", ok).await?;
        }
        Ok(())
    }
}
