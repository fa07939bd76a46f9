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

    /// Moves the slot of `key`, with its data, to the next shard, as a resharding does.
    pub async fn move_slot_of(&self, key: &str) -> io::Result<()> {
        let slot = self.shards[0].cli(&["CLUSTER", "KEYSLOT", key]).await?;
        let mut owner = 0;
        while self.shards[owner].says(&["EXISTS", key], "MOVED").await {
            owner += 1;
        }
        let [from, to, other] = [0, 1, 2].map(|n| &self.shards[(owner + n) % 3]);
        let from_id = from.cli(&["CLUSTER", "MYID"]).await?;
        let to_id = to.cli(&["CLUSTER", "MYID"]).await?;

        to.expect_ok(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &from_id]).await?;
        from.expect_ok(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to_id]).await?;
        let port = to.address().port().to_string();
        for key in from.cli(&["CLUSTER", "GETKEYSINSLOT", &slot, "1000"]).await?.lines() {
            from.expect_ok(&["MIGRATE", "127.0.0.1", &port, key, "0", "10000"]).await?;
        }
        for shard in [to, from, other] {
            shard.expect_ok(&["CLUSTER", "SETSLOT", &slot, "NODE", &to_id]).await?;
        }
        Ok(())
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
