use std::{collections::VecDeque, sync::Arc};

use fred::types::config::Server;
use parking_lot::Mutex;

/// How many nodes are remembered beyond those of the URL.
const MOST_LEARNED: usize = 16;

/// The nodes of a Cluster that can be asked for the rest. Clones share them, so what the probe finds
/// out about a dead node spares the decisions.
///
/// The client is given one at a time. It sorts any list, and a frozen node at its head then uses up
/// every attempt.
#[derive(Clone, Debug)]
pub(super) struct Seeds {
    of_url: Vec<Server>,
    /// The first is the one to ask.
    all: Arc<Mutex<VecDeque<Server>>>,
}

impl Seeds {
    pub fn new(of_url: Vec<Server>) -> Self {
        Self { all: Arc::new(Mutex::new(of_url.clone().into())), of_url }
    }

    pub fn current(&self) -> Option<Server> {
        self.all.lock().front().cloned()
    }

    pub fn failed(&self, seed: &Server) {
        let mut all = self.all.lock();
        if all.front() == Some(seed) {
            all.rotate_left(1);
        }
    }

    /// Also remembers the `nodes` that this seed named, since those of the URL may never come back.
    pub fn worked(&self, seed: &Server, nodes: Vec<Server>) {
        let mut all = VecDeque::from([seed.clone()]);
        for node in nodes {
            if all.len() <= MOST_LEARNED && !all.contains(&node) {
                all.push_back(node);
            }
        }
        for node in &self.of_url {
            if !all.contains(node) {
                all.push_back(node.clone());
            }
        }
        *self.all.lock() = all;
    }
}
