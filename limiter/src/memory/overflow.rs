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
use crate::rules::{Algorithm, Moment};

/// A table of 100,000 keys has this many overflow counters, and any other has them in proportion.
const COUNTERS_PER_100_000_KEYS: usize = 1024;

/// Counters that are shared by the keys which do not fit. They exist in this process only.
#[derive(Debug)]
pub(super) struct Overflow<A> {
    /// The number of counters.
    size: usize,
    /// They are made when the first key needs one.
    counters: OnceLock<Box<[Mutex<Entry<A>>]>>,
    /// Keyed at random, so that nobody can pick an address that shares a victim's counter.
    hasher: RandomState,
}

impl<A: Algorithm> Overflow<A> {
    /// `cap` is the number of keys that fit in the table.
    pub fn new(cap: usize) -> Self {
        let size = cap.saturating_mul(COUNTERS_PER_100_000_KEYS).div_ceil(100_000).max(1);
        Self { size, counters: OnceLock::new(), hasher: RandomState::new() }
    }

    pub fn is_in_use(&self) -> bool {
        self.counters.get().is_some()
    }

    pub fn counter_of(&self, id: &str) -> MutexGuard<'_, Entry<A>> {
        let empty_counters = || (0..self.size).map(|_| Mutex::default()).collect();
        let counters = self.counters.get_or_init(empty_counters);
        counters[self.hasher.hash_one(id) as usize % self.size].lock()
    }
}

/// Drops the smallest counts, and never a lock, until an eighth of the room for keys without locks
/// is free.
/// It takes counts of up to 1 point first, then of up to 2, 4 and so on. Returns how many it dropped.
pub(super) fn drop_smallest<A: Algorithm>(table: &Table<Entry<A>>, now: Moment) -> usize {
    let wanted = table.sweep_step().saturating_sub(table.free(Room::Ordinary));
    let mut dropped = 0;
    let mut most_points = 1_u64;
    while dropped < wanted && most_points <= 1 << u32::BITS {
        table.retain(|_, room, Entry { record, .. }| {
            let can_go = room == Room::Ordinary && record.locks().is_empty();
            let goes = can_go && dropped < wanted && most_points >= record.count.points(now).into();
            dropped += usize::from(goes);
            !goes
        });
        most_points *= 2;
    }
    dropped
}
