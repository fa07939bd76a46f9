use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ahash::RandomState;
use compact_str::CompactString;
use hashbrown::{HashTable, hash_table};
use parking_lot::Mutex;

use crate::clock::Millis;

const SHARDS: usize = 64;

/// A sweep reads every entry, so a flood of new keys must not cause one each.
const SWEEP_AT_MOST_EVERY: Millis = 1000;

/// A map from a key's id to a value, with a cap. It is split into shards, each behind its own lock,
/// so that threads seldom wait for each other.
#[derive(Debug)]
pub(super) struct Table<V> {
    shards: Box<[Shard<V>]>,
    /// Keyed at random, so that nobody can choose ids that collide.
    hasher: RandomState,
    caps: [usize; 2],
    lengths: [AtomicUsize; 2],
    last_sweep: Mutex<Sweep>,
}

/// A table has two rooms, each with its own cap. A flood of new keys then crowds out no lock, and
/// many locks crowd out no new key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Room {
    Ordinary,
    ForLocks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Insertion {
    Done,
    NoRoom,
    /// Another thread was first, and its value stays.
    AlreadyThere,
}

/// Aligned so that two shards never share a cache line.
#[derive(Debug)]
#[repr(align(64))]
struct Shard<V>(Mutex<HashTable<Slot<V>>>);

#[derive(Debug)]
struct Slot<V> {
    id: CompactString,
    room: Room,
    value: V,
}

#[derive(Debug, Default)]
struct Sweep {
    at: Millis,
    entries_left: usize,
}

impl<V> Table<V> {
    pub fn new(ordinary_cap: usize, cap_for_locks: usize) -> Self {
        Self {
            shards: (0..SHARDS).map(|_| Shard(Mutex::default())).collect(),
            hasher: RandomState::new(),
            caps: [ordinary_cap, cap_for_locks],
            lengths: Default::default(),
            last_sweep: Mutex::default(),
        }
    }

    /// Runs `work` on the key's value, if it has one.
    pub fn with<T>(&self, id: &str, work: impl FnOnce(&mut V) -> T) -> Option<T> {
        let hash = self.hasher.hash_one(id);
        let mut shard = self.shard(hash).lock();
        shard.find_mut(hash, |slot| slot.id == id).map(|slot| work(&mut slot.value))
    }

    /// Puts a new key into the first of `rooms` that is not full.
    pub fn insert(&self, id: &str, value: V, rooms: &[Room]) -> Insertion {
        let hash = self.hasher.hash_one(id);
        let mut shard = self.shard(hash).lock();
        let rehash = |slot: &Slot<V>| self.hasher.hash_one(slot.id.as_str());
        let hash_table::Entry::Vacant(vacant) = shard.entry(hash, |slot| slot.id == id, rehash)
        else {
            return Insertion::AlreadyThere;
        };
        let Some(&room) = rooms.iter().find(|room| self.take_a_place(**room)) else {
            return Insertion::NoRoom;
        };
        vacant.insert(Slot { id: id.into(), room, value });
        Insertion::Done
    }

    pub fn remove(&self, id: &str) {
        let hash = self.hasher.hash_one(id);
        if let Ok(entry) = self.shard(hash).lock().find_entry(hash, |slot| slot.id == id) {
            self.lengths[entry.get().room as usize].fetch_sub(1, Relaxed);
            entry.remove();
        }
    }

    /// Visits every entry, one shard at a time, and removes those for which `keep` is false.
    pub fn retain(&self, mut keep: impl FnMut(&CompactString, Room, &V) -> bool) {
        for Shard(shard) in &self.shards {
            shard.lock().retain(|slot| {
                let is_kept = keep(&slot.id, slot.room, &slot.value);
                if !is_kept {
                    self.lengths[slot.room as usize].fetch_sub(1, Relaxed);
                }
                is_kept
            });
        }
    }

    /// Call this before an insertion. It removes the entries that have expired, but only if a room is
    /// full or the table has doubled since the last sweep.
    pub fn sweep_if_due(&self, now: Millis, has_expired: impl Fn(&V) -> bool) {
        let mut last = self.last_sweep.lock();
        let is_crowded = self.is_full(Room::Ordinary)
            || self.is_full(Room::ForLocks)
            || self.len() > 2 * last.entries_left;
        if is_crowded && now.abs_diff(last.at) >= SWEEP_AT_MOST_EVERY {
            self.retain(|_, _, value| !has_expired(value));
            *last = Sweep { at: now, entries_left: self.len() };
        }
    }

    pub fn len(&self) -> usize {
        self.lengths.iter().map(|length| length.load(Relaxed)).sum()
    }

    pub fn is_full(&self, room: Room) -> bool {
        self.lengths[room as usize].load(Relaxed) >= self.caps[room as usize]
    }

    fn take_a_place(&self, room: Room) -> bool {
        let one_more = |length| (length < self.caps[room as usize]).then_some(length + 1);
        self.lengths[room as usize].fetch_update(Relaxed, Relaxed, one_more).is_ok()
    }

    /// A shard's own table uses the lowest and the highest bits of the hash, so this uses others.
    fn shard(&self, hash: u64) -> &Mutex<HashTable<Slot<V>>> {
        &self.shards[(hash >> 40) as usize % SHARDS].0
    }
}
