use std::collections::HashMap;

use compact_str::CompactString;

use crate::clock::Millis;

/// A sweep reads every entry, so a flood of new keys must not cause one each.
const SWEEP_AT_MOST_EVERY: Millis = 1000;

/// A map with a cap, which forgets expired entries and never evicts a live one.
#[derive(Debug)]
pub(crate) struct Table<V> {
    entries: HashMap<CompactString, V>,
    cap: usize,
    last_sweep: Millis,
}

impl<V> Table<V> {
    pub fn new(cap: usize) -> Self {
        Self { entries: HashMap::new(), cap, last_sweep: 0 }
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut V> {
        self.entries.get_mut(id)
    }

    /// Whether a new key fits, once the entries that `expire` by `now` are gone.
    pub fn has_room(&mut self, now: Millis, expires: impl Fn(&V) -> Millis) -> bool {
        let crowded = self.entries.len() >= self.cap.min(self.entries.capacity());
        if crowded && now.abs_diff(self.last_sweep) >= SWEEP_AT_MOST_EVERY {
            self.entries.retain(|_, value| expires(value) > now);
            self.last_sweep = now;
        }
        self.entries.len() < self.cap
    }

    /// Ask [`has_room`](Self::has_room) first.
    pub fn insert(&mut self, id: &str, value: V) {
        self.entries.insert(id.into(), value);
    }

    pub fn remove(&mut self, id: &str) {
        self.entries.remove(id);
    }

    pub fn ids(&self) -> impl Iterator<Item = &CompactString> {
        self.entries.keys()
    }
}
