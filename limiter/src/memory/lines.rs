use std::{collections::HashMap, sync::Arc};

use compact_str::CompactString;
use parking_lot::Mutex;

/// The callers that are waiting, by key. A line exists only while someone is in it.
#[derive(Debug, Default)]
pub(crate) struct Lines(Mutex<HashMap<CompactString, Line>>);

#[derive(Debug, Default)]
struct Line {
    length: usize,
    front: Arc<tokio::sync::Mutex<()>>,
}

/// One caller in a line, until it is dropped.
pub(crate) struct Waiter<'a> {
    lines: &'a Lines,
    id: &'a str,
    /// Whoever holds this is at the front. Callers get it in the order in which they asked.
    pub front: Arc<tokio::sync::Mutex<()>>,
}

impl Lines {
    /// `None` if `most` are waiting for this key already.
    pub fn join<'a>(&'a self, id: &'a str, most: usize) -> Option<Waiter<'a>> {
        let mut lines = self.0.lock();
        let line = lines.entry(id.into()).or_default();
        (line.length < most).then(|| {
            line.length += 1;
            Waiter { lines: self, id, front: Arc::clone(&line.front) }
        })
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut lines = self.lines.0.lock();
        match lines.get_mut(self.id) {
            Some(line) if line.length > 1 => line.length -= 1,
            _ => drop(lines.remove(self.id)),
        }
    }
}
