//! Bounds the open connections, and so the memory of their unfinished headers.
//!
//! A new connection is never refused, since it may be an honest visitor's. An idle one is closed to make room
//! for it. A connection is busy while its request holds a place in `load_shedder.rs`. At all other times it is
//! idle, as when its client is slow to send a request or to read a response.

use std::{cmp::Reverse, collections::HashMap, net::IpAddr, sync::Arc, time::Instant};

use limiter::Key;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

/// This is twice the most requests in flight, so a full server always has idle connections.
const MOST_OPEN: usize = 2048;

/// Since when a connection has been idle, or `None` while it is busy.
#[derive(Clone)]
pub(super) struct Idleness(Arc<Mutex<Option<Instant>>>);

impl Idleness {
    pub fn from_now() -> Self {
        Self(Arc::new(Mutex::new(Some(Instant::now()))))
    }

    pub fn mark_idle(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    pub fn mark_busy(&self) {
        *self.0.lock() = None;
    }
}

struct Connection {
    task: AbortHandle,
    idleness: Idleness,
}

#[derive(Default)]
pub(super) struct Connections {
    /// A connection that has ended stays here until its room is needed.
    by_peer: HashMap<Key, Vec<Connection>>,
    count: usize,
}

impl Connections {
    /// Adds the connection that `task` serves, and closes another if there are too many.
    pub fn add(&mut self, peer: IpAddr, task: AbortHandle, idleness: Idleness) {
        if self.count >= MOST_OPEN {
            self.forget_the_ended();
        }
        if self.count >= MOST_OPEN {
            self.close_one();
        }
        self.by_peer.entry(Key::ip(peer)).or_default().push(Connection { task, idleness });
        self.count += 1;
    }

    fn forget_the_ended(&mut self) {
        self.by_peer.retain(|_, connections| {
            connections.retain(|connection| !connection.task.is_finished());
            !connections.is_empty()
        });
        self.count = self.by_peer.values().map(Vec::len).sum();
    }

    /// Finds the peer with the most idle connections, and closes the one that has been idle longest.
    fn close_one(&mut self) {
        let candidates = self.by_peer.values_mut().filter_map(|connections| {
            let (since, index) = idle(connections).min()?;
            Some(((idle(connections).count(), Reverse(since)), connections, index))
        });
        if let Some((_, connections, index)) = candidates.max_by_key(|(rank, ..)| *rank) {
            connections.swap_remove(index).task.abort();
            self.count -= 1;
        }
    }
}

/// For each idle connection, since when it has been idle, and its index.
fn idle(connections: &[Connection]) -> impl Iterator<Item = (Instant, usize)> {
    let numbered = connections.iter().enumerate();
    numbered.filter_map(|(index, connection)| Some(((*connection.idleness.0.lock())?, index)))
}
