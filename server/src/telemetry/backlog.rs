//! The events that wait to be sent to Axiom.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde_json::Value;

/// Beyond this many events the oldest are dropped, so that logging never waits for Axiom.
const CAPACITY: usize = 8192;

/// All clones share the same events.
#[derive(Clone, Default)]
pub(super) struct Backlog {
    events: Arc<Mutex<VecDeque<Value>>>,
    /// Counts the events that will never be in Axiom: those dropped here, and those that it rejected.
    pub lost: Counter,
}

impl Backlog {
    pub fn push(&self, event: Value) {
        let mut events = self.events.lock();
        if events.len() == CAPACITY {
            events.pop_front();
            self.lost.inc();
        }
        events.push_back(event);
    }

    /// Removes up to `most` of the oldest events, and returns them.
    pub fn take(&self, most: usize) -> Vec<Value> {
        let mut events = self.events.lock();
        let count = events.len().min(most);
        events.drain(..count).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_counted_as_lost_as_soon_as_it_is_dropped() {
        let backlog = Backlog::default();
        (0..CAPACITY + 3).for_each(|number| backlog.push(number.into()));
        assert_eq!(backlog.lost.get(), 3);
        assert_eq!(backlog.take(2), [3, 4]);
    }
}
