//! What is done about new keys when the table is full: see [`WhenFull`](super::WhenFull).

use std::{
    hash::{BuildHasher, RandomState},
    sync::OnceLock,
};

use parking_lot::{Mutex, MutexGuard};

use super::{
    entry::Entry,
    table::{Room, Table},
};
use crate::{
    clock::{Millis, Moment},
    rules::Algorithm,
};

const OVERFLOW_COUNTERS: usize = 1024;

/// How long to wait before looking again for counts to drop, if too few could be dropped.
const PAUSE_AFTER_A_POOR_EVICTION: Millis = 1000;

/// Counters that are shared by the keys which do not fit. They are never written back.
#[derive(Debug, Default)]
pub(super) struct Overflow<A> {
    /// They are made when the first key needs one.
    counters: OnceLock<Box<[Mutex<Entry<A>>]>>,
    /// Keyed at random, so that nobody can pick an address that shares a victim's counter.
    hasher: RandomState,
}

impl<A: Algorithm> Overflow<A> {
    pub fn is_in_use(&self) -> bool {
        self.counters.get().is_some()
    }

    pub fn counter_of(&self, id: &str) -> MutexGuard<'_, Entry<A>> {
        let counters = self
            .counters
            .get_or_init(|| (0..OVERFLOW_COUNTERS).map(|_| Mutex::default()).collect());
        counters[self.hasher.hash_one(id) as usize % OVERFLOW_COUNTERS].lock()
    }
}

/// Makes room by dropping the smallest counts, and never a lock.
#[derive(Debug, Default)]
pub(super) struct Eviction {
    last_poor_one: Mutex<Millis>,
}

impl Eviction {
    /// Returns how many counts it dropped. Finding them takes a pass over the whole table, so it drops
    /// an eighth of `cap` at a time.
    pub fn make_room<A: Algorithm>(
        &self,
        table: &Table<Entry<A>>,
        cap: usize,
        now: Moment,
    ) -> usize {
        let mut last_poor_one = self.last_poor_one.lock();
        let is_paused = now.millis().abs_diff(*last_poor_one) < PAUSE_AFTER_A_POOR_EVICTION;
        if is_paused || !table.is_full(Room::Ordinary) {
            return 0;
        }
        let size = |room, entry: &Entry<A>| {
            let can_go = room == Room::Ordinary && entry.record.locks().is_empty();
            can_go.then(|| entry.record.count.points(now))
        };
        let mut sizes = Vec::new();
        table.retain(|_, room, entry| {
            sizes.extend(size(room, entry));
            true
        });
        let wanted = (cap / 8).max(1);
        if sizes.len() < wanted {
            *last_poor_one = now.millis();
        }
        sizes.sort_unstable();
        sizes.truncate(wanted);
        let Some(&largest) = sizes.last() else { return 0 };

        // Many keys may have that very count, and only some of them have to go.
        let mut ties_to_drop = sizes.iter().filter(|size| **size == largest).count();
        table.retain(|_, room, entry| match size(room, entry) {
            Some(size) if size == largest && ties_to_drop > 0 => {
                ties_to_drop -= 1;
                false
            }
            Some(size) => size >= largest,
            None => true,
        });
        sizes.len()
    }
}
