use std::{collections::HashMap, sync::Arc};

use compact_str::CompactString;
use parking_lot::Mutex;

/// The callers that are waiting, by key. A queue exists only while someone is in it.
#[derive(Debug, Default)]
pub(crate) struct WaitQueues(Mutex<HashMap<CompactString, Queue>>);

#[derive(Debug, Default)]
struct Queue {
    length: usize,
    front: Arc<tokio::sync::Mutex<()>>,
}

/// One caller in a queue, until it is dropped.
pub(crate) struct Waiter<'a> {
    queues: &'a WaitQueues,
    id: &'a str,
    /// Whoever holds this is at the front. Callers get it in the order in which they asked.
    pub front: Arc<tokio::sync::Mutex<()>>,
}

impl WaitQueues {
    /// `None` if `most` are waiting for this key already.
    pub fn join<'a>(&'a self, id: &'a str, most: usize) -> Option<Waiter<'a>> {
        let mut queues = self.0.lock();
        let queue = queues.entry(id.into()).or_default();
        (queue.length < most).then(|| {
            queue.length += 1;
            Waiter { queues: self, id, front: Arc::clone(&queue.front) }
        })
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut queues = self.queues.0.lock();
        match queues.get_mut(self.id) {
            Some(queue) if queue.length > 1 => queue.length -= 1,
            _ => drop(queues.remove(self.id)),
        }
    }
}
