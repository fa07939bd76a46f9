use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ahash::RandomState;
use compact_str::CompactString;
use hashbrown::HashTable;
use parking_lot::Mutex;

use crate::rules::Millis;

const SHARDS: usize = 64;
const SWEEP_A_CROWDED_TABLE_EVERY: Millis = 1000;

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

/// A table has two rooms, each with its own cap, and a key stays in the one that it was first put in. A
/// flood of new keys then keeps out no lock from elsewhere, and such locks keep out no new key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Room {
    Ordinary,
    ForLocks,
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

    /// Runs `work` on the key's value, or else on `new`. That is then kept in the room that `room_for`
    /// names, if it names one. The result comes as an `Err` if that room is full.
    pub fn with_or_insert<T>(
        &self,
        id: &str,
        mut new: V,
        work: impl FnOnce(&mut V) -> T,
        room_for: impl FnOnce(&V) -> Option<Room>,
    ) -> Result<T, T> {
        let hash = self.hasher.hash_one(id);
        let mut shard = self.shard(hash).lock();
        if let Some(slot) = shard.find_mut(hash, |slot| slot.id == id) {
            return Ok(work(&mut slot.value));
        }
        let result = work(&mut new);
        if let Some(room) = room_for(&new) {
            let one_more = |length| (length < self.caps[room as usize]).then_some(length + 1);
            if self.lengths[room as usize].fetch_update(Relaxed, Relaxed, one_more).is_err() {
                return Err(result);
            }
            let rehash = |slot: &Slot<V>| self.hasher.hash_one(slot.id.as_str());
            shard.insert_unique(hash, Slot { id: id.into(), room, value: new }, rehash);
        }
        Ok(result)
    }

    /// Visits every entry, one shard at a time, and removes those for which `keep` is false.
    pub fn retain(&self, mut keep: impl FnMut(&CompactString, Room, &V) -> bool) {
        for Shard(shard) in &self.shards {
            for slot in shard.lock().extract_if(|slot| !keep(&slot.id, slot.room, &slot.value)) {
                self.lengths[slot.room as usize].fetch_sub(1, Relaxed);
            }
        }
    }

    /// Call this before an insertion. It runs `sweep`, which is to remove what can go, if a room is
    /// full or the table has doubled since the last sweep. A sweep reads every entry, so the next one
    /// also waits for a second to pass, or for the table to grow by [`Self::sweep_step`].
    pub fn sweep_if_due(&self, now: Millis, sweep: impl FnOnce()) {
        let mut last = self.last_sweep.lock();
        let is_full = self.free(Room::Ordinary) == 0 || self.free(Room::ForLocks) == 0;
        let has_waited = now.abs_diff(last.at) >= SWEEP_A_CROWDED_TABLE_EVERY
            || self.len() >= last.entries_left + self.sweep_step();
        if (is_full || self.len() > 2 * last.entries_left) && has_waited {
            sweep();
            *last = Sweep { at: now, entries_left: self.len() };
        }
    }

    /// An eighth of the ordinary room.
    pub fn sweep_step(&self) -> usize {
        (self.caps[Room::Ordinary as usize] / 8).max(1)
    }

    pub fn free(&self, room: Room) -> usize {
        self.caps[room as usize] - self.lengths[room as usize].load(Relaxed)
    }

    fn len(&self) -> usize {
        self.lengths.iter().map(|length| length.load(Relaxed)).sum()
    }

    /// A shard's own table uses the lowest and the highest bits of the hash, so this uses others.
    fn shard(&self, hash: u64) -> &Mutex<HashTable<Slot<V>>> {
        &self.shards[(hash >> 40) as usize % SHARDS].0
    }
}
