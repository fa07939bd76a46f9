use std::io;

use crate::{Port, Redis, Setup, until};

/// A Redis Cluster of three shards. It starts with no replicas, so a dead shard stays lost.
#[derive(Debug)]
pub struct Cluster {
    pub shards: Vec<Redis>,
    setup: Setup,
    bus_ports: Vec<Port>,
}

impl Cluster {
    pub async fn start() -> io::Result<Self> {
        Self::start_with(Setup::default()).await
    }

    pub async fn start_with(setup: Setup) -> io::Result<Self> {
        let setup = setup.config("cluster-enabled yes");
        let mut cluster = Self { shards: Vec::new(), setup, bus_ports: Vec::new() };
        for slots in [0..5461, 5461..10923, 10923..16384] {
            let shard = cluster.add_node().await?;
            let slots: Vec<_> = slots.map(|slot| slot.to_string()).collect();
            let own_slots =
                ["CLUSTER", "ADDSLOTS"].into_iter().chain(slots.iter().map(String::as_str));
            shard.expect_ok(&own_slots.collect::<Vec<_>>()).await?;
            cluster.shards.push(shard);
        }
        cluster.whole().await?;
        Ok(cluster)
    }

    /// Returns once it could take over from that shard.
    pub async fn add_replica(&mut self, shard: usize) -> io::Result<Redis> {
        let replica = self.add_node().await?;
        let id = self.shards[shard].cli(&["CLUSTER", "MYID"]).await?;
        until("it has met its primary", async || {
            replica.says(&["CLUSTER", "REPLICATE", &id], "OK").await
        })
        .await?;
        until("it is in sync", async || replica.says(&["ROLE"], "connected").await).await?;
        for node in &self.shards {
            until("all know of it", async || {
                node.says(&["CLUSTER", "REPLICAS", &id], "slave").await
            })
            .await?;
        }
        Ok(replica)
    }

    async fn add_node(&mut self) -> io::Result<Redis> {
        let (port, bus) = Port::claim_with_bus()?;
        let node = self.setup.clone().start_on(port).await?;
        self.bus_ports.push(bus);
        for earlier in &self.shards {
            earlier
                .expect_ok(&["CLUSTER", "MEET", "127.0.0.1", &node.address().port().to_string()])
                .await?;
        }
        Ok(node)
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
