use std::io;

use crate::{Port, Redis, Setup, until};

const SLOTS: usize = 16_384;

/// A Redis Cluster, of three shards by default. It starts with no replicas, so a dead shard stays lost.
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
        Self::of(3, setup).await
    }

    /// So many shards, with equal ranges of slots.
    pub async fn of(shards: usize, setup: Setup) -> io::Result<Self> {
        let setup = setup.config("cluster-enabled yes");
        let mut cluster = Self { shards: Vec::new(), setup, bus_ports: Vec::new() };
        for index in 0..shards {
            let slots = index * SLOTS / shards..(index + 1) * SLOTS / shards;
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
        until("it knows all slots", async || is_whole(&replica).await).await?;
        Ok(replica)
    }

    /// Adds a primary with no slots, and returns once it can be given one.
    pub async fn add_empty_shard(&mut self) -> io::Result<Redis> {
        let node = self.add_node().await?;
        let id = node.cli(&["CLUSTER", "MYID"]).await?;
        for shard in &self.shards {
            until("all know of it", async || shard.says(&["CLUSTER", "NODES"], &id).await).await?;
        }
        until("it knows all slots", async || is_whole(&node).await).await?;
        Ok(node)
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

    /// The index of the shard that holds the slot of `key`, while no slot is moving.
    pub async fn shard_of(&self, key: &str) -> usize {
        let mut owner = 0;
        while self.shards[owner].says(&["EXISTS", key], "MOVED").await {
            owner += 1;
        }
        owner
    }

    /// Begins to move the slot of `key` to the node `to`, as a resharding does.
    pub async fn begin_move<'a>(&'a self, key: &str, to: &'a Redis) -> io::Result<SlotMove<'a>> {
        let slot = to.cli(&["CLUSTER", "KEYSLOT", key]).await?;
        let from = &self.shards[self.shard_of(key).await];
        let from_id = from.cli(&["CLUSTER", "MYID"]).await?;
        let to_id = to.cli(&["CLUSTER", "MYID"]).await?;
        to.expect_ok(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &from_id]).await?;
        from.expect_ok(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to_id]).await?;
        Ok(SlotMove { slot, from, to, to_id })
    }

    /// Waits until every shard accepts writes.
    pub async fn whole(&self) -> io::Result<()> {
        for shard in &self.shards {
            until("the cluster is whole", async || is_whole(shard).await).await?;
        }
        Ok(())
    }
}

async fn is_whole(node: &Redis) -> bool {
    node.says(&["CLUSTER", "INFO"], "cluster_state:ok\r\ncluster_slots_assigned:16384").await
}

/// A slot on its way from one node to another. It stays half moved until it is finished.
#[derive(Debug)]
pub struct SlotMove<'a> {
    slot: String,
    from: &'a Redis,
    to: &'a Redis,
    to_id: String,
}

impl SlotMove<'_> {
    /// Moves up to so many of the slot's keys.
    pub async fn move_keys(&self, most: u32) -> io::Result<()> {
        let keys = ["CLUSTER", "GETKEYSINSLOT", &self.slot, &most.to_string()];
        let keys = self.from.cli(&keys).await?;
        if keys.is_empty() {
            return Ok(());
        }
        let port = self.to.address().port().to_string();
        let migrate = ["MIGRATE", "127.0.0.1", &port, "", "0", "10000", "KEYS"];
        self.from.expect_ok(&migrate.into_iter().chain(keys.lines()).collect::<Vec<_>>()).await
    }

    /// Moves the remaining keys, and hands the slot over. The other nodes hear of it by gossip.
    pub async fn finish(self) -> io::Result<()> {
        self.move_keys(100_000).await?;
        for node in [self.to, self.from] {
            node.expect_ok(&["CLUSTER", "SETSLOT", &self.slot, "NODE", &self.to_id]).await?;
        }
        Ok(())
    }
}
