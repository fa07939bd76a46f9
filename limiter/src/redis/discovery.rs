//! Keeps asking for the [`Layout`], and gives it to [`Shards`]. This is the only file in which one
//! server, Sentinel and Cluster differ.

use std::time::Duration;

use futures_util::{FutureExt, future::select_ok};
use tokio::time::{sleep, timeout};

use super::{
    address::Address, connection::Connection, deadline::within, dialer::Dialer, layout::Layout,
    redis_url::Deployment, shards::Shards,
};
use crate::{StoreError, StoreErrorKind};

/// A primary that has been replaced can go on taking writes, so no error need show a failover.
const ASK_EVERY: Duration = Duration::from_secs(1);
const ASK_AT_MOST_EVERY: Duration = Duration::from_millis(100);

/// How long one node has to answer before the next is asked as well. A frozen node costs only this.
const HEAD_START: Duration = Duration::from_millis(50);

/// How many nodes of a Cluster are remembered, since those of the URL may never come back.
const MOST_LEARNED_NODES: usize = 16;

pub(super) struct Discovery {
    deployment: Deployment,
    dialer: Dialer,
    hosts_of_the_url: Vec<Address>,
    /// The last answer, or the last failure if there has been no answer yet.
    layout: Layout,
    has_had_an_answer: bool,
    /// How many nodes to pass over, so that each search begins with another one.
    searches: usize,
}

impl Discovery {
    pub fn new(deployment: Deployment, hosts_of_the_url: Vec<Address>, dialer: &Dialer) -> Self {
        let dialer = match &deployment {
            Deployment::Sentinel { username, password, .. } => {
                dialer.for_sentinels(username.clone(), password.clone())
            }
            _ => dialer.clone(),
        };
        let layout = Layout::default();
        Self { deployment, dialer, hosts_of_the_url, layout, has_had_an_answer: false, searches: 0 }
    }

    pub async fn run(mut self, shards: &Shards) {
        loop {
            match self.find_a_node().await {
                Ok((node, layout)) => self.follow(node, layout, shards).await,
                // A known layout stays in use while nobody answers.
                Err(_) if self.has_had_an_answer => {}
                Err(error) => drop(self.publish(Layout::of_one_shard(Err(error)), shards)),
            }
            self.searches = self.searches.wrapping_add(1);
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
        let first = self.searches % nodes.len();
        nodes.rotate_left(first);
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
        let node = match self.deployment {
            Deployment::Sentinel { .. } => self.dialer.open(address).await?,
            _ => self.dialer.dial(address).await?,
        };
        let layout = self.ask(&node).await?;
        Ok((node, layout))
    }

    /// Goes on asking one node, until it is time to try another.
    async fn follow(&mut self, node: Connection, layout: Layout, shards: &Shards) {
        self.has_had_an_answer = true;
        self.publish(layout, shards);
        if self.is_one_server(&node) {
            // Its layout cannot change, unless a redirect shows that it is part of a Cluster after all.
            drop(node);
            shards.slot_moved.notified().await;
            self.deployment = Deployment::Cluster;
            return;
        }
        loop {
            sleep(ASK_AT_MOST_EVERY).await;
            let _ = timeout(ASK_EVERY - ASK_AT_MOST_EVERY, shards.slot_moved.notified()).await;
            let Ok(layout) = self.ask(&node).await else { return };
            // A node that is cut off from the others would never hear of a failover.
            if !self.publish(layout, shards) && shards.any_is_down() {
                return;
            }
        }
    }

    async fn ask(&self, node: &Connection) -> Result<Layout, StoreError> {
        if self.is_one_server(node) {
            return Ok(Layout::of_one_shard(Ok(node.address.clone())));
        }
        let Deployment::Sentinel { service, .. } = &self.deployment else {
            let reply = within(self.dialer.timeout, node.send("CLUSTER", &["SLOTS"])).await?;
            return Layout::of_a_cluster(reply, &node.address);
        };
        let question = ["GET-MASTER-ADDR-BY-NAME", service];
        let primary: Option<(String, u16)> =
            within(self.dialer.timeout, node.send("SENTINEL", &question)).await?;
        let (host, port) = primary.ok_or_else(|| StoreErrorKind::UnknownService.error(service))?;
        Ok(Layout::of_one_shard(Ok(Address::new(&host, port))))
    }

    /// Hosted Clusters are given out as plain `redis://` URLs, so the server's own word counts too.
    fn is_one_server(&self, node: &Connection) -> bool {
        matches!(self.deployment, Deployment::Plain) && !node.server.is_cluster
    }

    /// Returns whether any slot's primary has changed.
    fn publish(&mut self, layout: Layout, shards: &Shards) -> bool {
        let has_changed = layout.ranges != self.layout.ranges;
        if has_changed {
            shards.assign(&layout);
        }
        shards.retire_the_idle();
        self.layout = layout;
        has_changed
    }
}
