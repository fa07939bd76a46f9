//! Which server is the primary of which slots, as a deployment tells it.

use std::ops::Range;

use fred::prelude::Value;

use super::{address::Address, key_names::SLOTS};
use crate::{StoreError, StoreErrorKind};

/// The server that takes writes for some slots, or the reason why none is known.
pub(super) type Primary = Result<Address, StoreError>;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Layout {
    /// In order, and with every slot in one of them.
    pub ranges: Vec<(Range<usize>, Primary)>,
    /// The primaries and replicas of a Cluster, any of which can be asked for the layout next time.
    pub nodes: Vec<Address>,
}

impl Layout {
    pub fn of_one_shard(primary: Primary) -> Self {
        Self { ranges: vec![(0..SLOTS, primary)], nodes: Vec::new() }
    }

    pub fn has_a_primary(&self) -> bool {
        self.ranges.iter().any(|(_, primary)| primary.is_ok())
    }

    /// Reads the reply that the server at `asked` gave to `CLUSTER SLOTS`.
    pub fn of_a_cluster(reply: Value, asked: &Address) -> Result<Self, StoreError> {
        let served = reply.into_array().into_iter().filter_map(|range| read_range(range, asked));
        let mut served: Vec<_> = served.collect();
        served.sort_by_key(|(slots, _)| slots.start);
        let unserved = || StoreErrorKind::ClusterDown.error("some slots have no known node");
        if served.is_empty() {
            return Err(unserved());
        }

        let mut layout = Self::default();
        let mut next_slot = 0;
        for (slots, nodes) in served {
            layout.ranges.push((next_slot..slots.start, Err(unserved())));
            next_slot = slots.end;
            layout.ranges.push((slots, nodes.first().cloned().flatten().ok_or_else(unserved)));
            layout.nodes.extend(nodes.into_iter().flatten());
        }
        layout.ranges.push((next_slot..SLOTS, Err(unserved())));
        layout.ranges.retain(|(slots, _)| !slots.is_empty());
        Ok(layout)
    }
}

/// A range is its first slot, its last slot, its primary and then its replicas.
fn read_range(range: Value, asked: &Address) -> Option<(Range<usize>, Vec<Option<Address>>)> {
    let mut fields = range.into_array().into_iter();
    let mut slot = || fields.next()?.as_usize().filter(|slot| *slot < SLOTS);
    let slots = slot()?..slot()? + 1;
    Some((slots, fields.map(|node| read_node(node, asked)).collect()))
}

/// A node is its host, its port and more. A null host counts as empty, and `?` means that it has none.
fn read_node(node: Value, asked: &Address) -> Option<Address> {
    let [host, port, ..] = &node.into_array()[..] else { return None };
    let host = if host.is_null() { String::new() } else { host.as_string()? };
    let port = port.as_u64()?.try_into().ok()?;
    (host != "?").then(|| asked.announced(&host, port))
}
