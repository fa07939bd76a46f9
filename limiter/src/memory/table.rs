use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ahash::RandomState;
use compact_str::CompactString;
use hashbrown::HashTable;
use parking_lot::Mutex;

const PARTS: usize = 64;

/// A map from a key's id to a value. It is split into parts, each behind its own lock, so that threads
/// seldom wait for each other.
#[derive(Debug)]
pub(super) struct Table<V> {
    parts: Box<[Part<V>]>,
    /// Keyed at random, so that nobody can choose ids that collide.
    hasher: RandomState,
    len: AtomicUsize,
}

/// Aligned so that two parts never share a cache line.
#[derive(Debug)]
#[repr(align(64))]
struct Part<V>(Mutex<HashTable<(CompactString, V)>>);

impl<V> Table<V> {
    pub fn new() -> Self {
        Self {
            parts: (0..PARTS).map(|_| Part(Mutex::default())).collect(),
            hasher: RandomState::new(),
            len: AtomicUsize::new(0),
        }
    }

    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// Runs `work` on the key's value, if it has one.
    pub fn with<T>(&self, id: &str, work: impl FnOnce(&mut V) -> T) -> Option<T> {
        if self.len() == 0 {
            return None;
        }
        let hash = self.hasher.hash_one(id);
        let mut part = self.part(hash).lock();
        part.find_mut(hash, |(its_id, _)| its_id == id).map(|(_, value)| work(value))
    }

    /// Runs `work` on the key's value, or on `None`. In that case `work` can also return a value to insert.
    pub fn with_or_insert<T>(
        &self,
        id: &str,
        work: impl FnOnce(Option<&mut V>) -> (T, Option<V>),
    ) -> T {
        let hash = self.hasher.hash_one(id);
        let mut part = self.part(hash).lock();
        if let Some((_, value)) = part.find_mut(hash, |(its_id, _)| its_id == id) {
            return work(Some(value)).0;
        }
        let (result, new) = work(None);
        if let Some(value) = new {
            self.len.fetch_add(1, Relaxed);
            part.insert_unique(hash, (id.into(), value), |(id, _)| self.hasher.hash_one(&**id));
        }
        result
    }

    /// Visits every entry, one part at a time, and removes those for which `keep` is false.
    pub fn retain(&self, mut keep: impl FnMut(&CompactString, &V) -> bool) {
        for Part(part) in &self.parts {
            let removed = part.lock().extract_if(|(id, value)| !keep(id, value)).count();
            self.len.fetch_sub(removed, Relaxed);
        }
    }

    pub fn for_each(&self, mut visit: impl FnMut(&CompactString, &V)) {
        for Part(part) in &self.parts {
            part.lock().iter().for_each(|(id, value)| visit(id, value));
        }
    }

    /// A part's own table uses the lowest and the highest bits of the hash, so this uses others.
    fn part(&self, hash: u64) -> &Mutex<HashTable<(CompactString, V)>> {
        &self.parts[(hash >> 40) as usize % PARTS].0
    }
}
