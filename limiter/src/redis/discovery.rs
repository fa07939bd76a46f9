//! Keeps asking for the [`Layout`], and gives it to [`Shards`]. One server, Sentinel and Cluster differ
//! only in how that is done. Sentinel's way is in `sentinels.rs`.

use std::time::Duration;

use futures_util::{FutureExt, future::select_ok};
use tokio::time::{sleep, timeout};

use super::{
    address::Address, connection::Connection, dialer::Dialer, layout::Layout,
    redis_url::Deployment, sentinels, shards::Shards,
};
use crate::{StoreError, StoreErrorKind, store::within};

/// We ask even while no call fails, since a primary that has been replaced can go on taking writes.
pub(super) const ASK_EVERY: Duration = Duration::from_secs(1);
pub(super) const ASK_AT_MOST_EVERY: Duration = Duration::from_millis(100);

/// How long one node has to answer before the next is asked as well. A frozen node costs only this.
const HEAD_START: Duration = Duration::from_millis(50);

/// How many nodes of a Cluster are remembered, since those of the URL may never come back.
const MOST_LEARNED_NODES: usize = 16;

/// Runs for ever.
pub(super) async fn run(
    deployment: Deployment,
    hosts_of_the_url: Vec<Address>,
    dialer: &Dialer,
    shards: &Shards,
) {
    if let Deployment::Sentinel { service, username, password } = deployment {
        let dialer = dialer.for_sentinels(username, password);
        return sentinels::follow(&hosts_of_the_url, &service, &dialer, shards).await;
    }
    let is_cluster = matches!(deployment, Deployment::Cluster);
    Discovery { is_cluster, dialer, hosts_of_the_url, layout: Layout::default() }.run(shards).await
}

/// Asks the servers themselves for the layout.
struct Discovery<'a> {
    /// Whether the URL or a redirect has shown that the servers are a Cluster.
    is_cluster: bool,
    dialer: &'a Dialer,
    hosts_of_the_url: Vec<Address>,
    /// The last answer, or the last failure while no primary is known.
    layout: Layout,
}

impl Discovery<'_> {
    async fn run(mut self, shards: &Shards) {
        loop {
            match self.find_a_node().await {
                Ok((node, layout)) => self.keep_asking(node, layout, shards).await,
                // A known layout stays in use while nobody answers.
                Err(_) if self.layout.has_a_primary() => {}
                Err(error) => self.publish(Layout::of_one_shard(Err(error)), shards),
            }
            sleep(ASK_AT_MOST_EVERY).await;
        }
    }

    /// Returns the first node to tell the layout.
    async fn find_a_node(&self) -> Result<(Connection, Layout), StoreError> {
        let mut nodes = self.hosts_of_the_url.clone();
        for node in &self.layout.nodes {
            if !nodes.contains(node)
                && nodes.len() < self.hosts_of_the_url.len() + MOST_LEARNED_NODES
            {
                nodes.push(node.clone());
            }
        }
        let attempts =
            (0..).zip(&nodes).map(|(place, node)| self.try_node(node, HEAD_START * place).boxed());
        Ok(select_ok(attempts).await?.0)
    }

    async fn try_node(
        &self,
        address: &Address,
        delay: Duration,
    ) -> Result<(Connection, Layout), StoreError> {
        sleep(delay).await;
        let node = self.dialer.dial_and_greet(address).await?;
        let layout = self.ask(&node).await?;
        Ok((node, layout))
    }

    /// Goes on asking one node, until it fails.
    async fn keep_asking(&mut self, node: Connection, layout: Layout, shards: &Shards) {
        self.publish(layout, shards);
        if self.is_one_server(&node) {
            // Its layout cannot change, unless a redirect shows that it is part of a Cluster after all.
            drop(node);
            shards.slot_moved.notified().await;
            self.is_cluster = true;
            return;
        }
        loop {
            sleep(ASK_AT_MOST_EVERY).await;
            let _ = timeout(ASK_EVERY - ASK_AT_MOST_EVERY, shards.slot_moved.notified()).await;
            let Ok(layout) = self.ask(&node).await else { return };
            self.publish(layout, shards);
        }
    }

    async fn ask(&self, node: &Connection) -> Result<Layout, StoreError> {
        if self.is_one_server(node) {
            return Ok(Layout::of_one_shard(Ok(node.address.clone())));
        }
        within(self.dialer.timeout, ask_a_cluster(node)).await
    }

    /// Hosted Clusters are given out as plain `redis://` URLs, so the server's own word counts too.
    fn is_one_server(&self, node: &Connection) -> bool {
        !self.is_cluster && !node.server.is_cluster
    }

    fn publish(&mut self, layout: Layout, shards: &Shards) {
        if layout.ranges != self.layout.ranges {
            shards.assign(&layout);
        }
        shards.retire_the_idle();
        self.layout = layout;
    }
}

async fn ask_a_cluster(node: &Connection) -> Result<Layout, StoreError> {
    // A node that is cut off from the majority hears of no failover. It then reports that the Cluster is
    // down, so we do not use its layout, and ask another node.
    let info: String = node.send("CLUSTER", &["INFO"]).await?;
    if !info.contains("cluster_state:ok") {
        return Err(StoreErrorKind::ClusterDown.error(&format!("so says {}", node.address)));
    }
    Layout::of_a_cluster(node.send("CLUSTER", &["SLOTS"]).await?, &node.address)
}
