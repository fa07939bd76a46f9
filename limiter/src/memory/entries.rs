//! The entries of one policy, within their bounds.
//!
//! There is room for `capacity` keys without locks, and beside them for ten times as many keys with locks.
//! When either room is full, an eighth of it is emptied: of the smallest counts, or of the locks that have
//! ended and are nearest to their expiry. So a count is dropped only if seven eighths of the keys have at
//! least as much. A running lock is never dropped.

use std::{
    collections::HashSet,
    mem,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use compact_str::CompactString;
use parking_lot::Mutex;

use super::{Setup, entry::Entry, slot::Slot, table::Table};
use crate::{
    report::Registration,
    rules::{Millis, Moment},
};

const LOCKS_FOR_EACH_COUNT: usize = 10;
const DROP_ONE_IN: usize = 8;

/// A sweep reads every entry. So one that has not made room is not tried again for this long.
const PAUSE_AFTER_A_FAILED_SWEEP: Millis = 1000;

#[derive(Debug)]
pub(super) struct Entries {
    /// Change an entry only through the methods here, which keep the counts below true.
    pub table: Table<Slot>,
    setup: Setup,
    with_locks: AtomicUsize,
    to_write_back: AtomicUsize,
    /// The keys that have come to need a write-back. The write-back task empties it 20 times a second.
    backlog: Mutex<HashSet<CompactString>>,
    /// When the table has grown beyond this, it is swept for expired entries, even if it is not full.
    sweep_at_len: AtomicUsize,
    /// For each [`Room`], when a sweep last failed to free any of it. It is locked during a sweep.
    failed_at: Mutex<[Millis; 2]>,
    report: Registration,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Room {
    #[default]
    ForCounts,
    ForLocks,
}

/// What is counted of one entry. The default also stands for no entry.
#[derive(Clone, Copy, Default)]
struct Traits {
    room: Room,
    needs_a_write_back: bool,
}

impl Traits {
    fn of(entry: &Entry) -> Self {
        let room = if entry.record.locks.is_empty() { Room::ForCounts } else { Room::ForLocks };
        Self { room, needs_a_write_back: entry.needs_a_write_back() }
    }
}

impl Entries {
    pub fn new(setup: Setup, report: Registration) -> Self {
        Self {
            table: Table::new(),
            with_locks: AtomicUsize::new(0),
            to_write_back: AtomicUsize::new(0),
            backlog: Mutex::default(),
            sweep_at_len: AtomicUsize::new(setup.capacity / DROP_ONE_IN),
            failed_at: Mutex::default(),
            setup,
            report,
        }
    }

    pub fn any_needs_a_write_back(&self) -> bool {
        self.to_write_back.load(Relaxed) > 0
    }

    pub fn add_to_the_backlog(&self, id: &str) {
        self.backlog.lock().insert(id.into());
    }

    pub fn take_the_backlog(&self) -> HashSet<CompactString> {
        mem::take(&mut self.backlog.lock())
    }

    /// Runs `work` on the key's entry, if it has one.
    pub fn change<T>(&self, id: &str, work: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.table.with(id, |slot| self.change_slot(id, slot, work))
    }

    /// Runs `work` on the key's entry, or on a new one, which is kept if there is anything in it. Returns
    /// the result, and false if no room could be made for the new entry.
    pub fn change_or_add<T>(
        &self,
        id: &str,
        now: Moment,
        work: impl Fn(&mut Entry) -> T,
    ) -> (T, bool) {
        let mut has_swept = false;
        loop {
            let (result, lacks) = self.table.with_or_insert(id, |slot| match slot {
                Some(slot) => ((self.change_slot(id, slot, &work), None), None),
                None => {
                    let mut entry = Entry::default();
                    let (result, traits) = (work(&mut entry), Traits::of(&entry));
                    if entry.expires(&self.setup.rules) <= now.millis() {
                        ((result, None), None)
                    } else if self.is_full(traits.room) || (self.has_grown() && !has_swept) {
                        ((result, Some(traits.room)), None)
                    } else {
                        self.count(id, Traits::default(), traits);
                        ((result, None), Some(Slot::new(entry)))
                    }
                }
            });
            match lacks {
                None => return (result, true),
                Some(_) if has_swept => {
                    self.report.counts_dropped(1);
                    return (result, false);
                }
                // A sweep locks every part of the table, so it cannot run while this key's is locked.
                Some(room) => self.sweep(room, now),
            }
            has_swept = true;
        }
    }

    fn change_slot<T>(&self, id: &str, slot: &mut Slot, work: impl FnOnce(&mut Entry) -> T) -> T {
        slot.change(|entry| {
            let before = Traits::of(entry);
            let result = work(entry);
            self.count(id, before, Traits::of(entry));
            result
        })
    }

    /// Call this whenever an entry is added, changed or removed.
    fn count(&self, id: &str, before: Traits, after: Traits) {
        let update = |count: &AtomicUsize, was, is| match (was, is) {
            (false, true) => _ = count.fetch_add(1, Relaxed),
            (true, false) => _ = count.fetch_sub(1, Relaxed),
            _ => {}
        };
        update(&self.with_locks, before.room == Room::ForLocks, after.room == Room::ForLocks);
        update(&self.to_write_back, before.needs_a_write_back, after.needs_a_write_back);
        if after.needs_a_write_back && !before.needs_a_write_back {
            self.add_to_the_backlog(id);
        }
    }

    /// How many entries are in the room, and how many fit. A count that gets a lock moves to the room for
    /// locks. If that is full, it stays where it is.
    fn len_and_capacity(&self, room: Room) -> (usize, usize) {
        let most_locks = self.setup.capacity.saturating_mul(LOCKS_FOR_EACH_COUNT);
        let locks = self.with_locks.load(Relaxed).min(most_locks);
        match room {
            Room::ForCounts => (self.table.len().saturating_sub(locks), self.setup.capacity),
            Room::ForLocks => (locks, most_locks),
        }
    }

    fn is_full(&self, room: Room) -> bool {
        let (len, capacity) = self.len_and_capacity(room);
        len >= capacity
    }

    /// Whether the table has about doubled since its last sweep.
    fn has_grown(&self) -> bool {
        self.table.len() > self.sweep_at_len.load(Relaxed)
    }

    /// Drops the entries that have expired, and then a part of each room that was full.
    fn sweep(&self, wanted: Room, now: Moment) {
        let mut failed_at = self.failed_at.lock();
        let another_thread_has_swept = !self.is_full(wanted) && !self.has_grown();
        let has_just_failed =
            now.millis().abs_diff(failed_at[wanted as usize]) < PAUSE_AFTER_A_FAILED_SWEEP;
        if another_thread_has_swept || has_just_failed {
            return;
        }

        let mut full_rooms = vec![Room::ForLocks, Room::ForCounts];
        full_rooms.retain(|room| self.is_full(*room));
        self.remove(|entry| entry.expires(&self.setup.rules) <= now.millis());
        let lost = full_rooms.into_iter().map(|room| self.free_an_eighth(room, now)).sum();
        self.report.counts_dropped(lost);

        self.sweep_at_len.store(2 * self.table.len() + self.setup.capacity / DROP_ONE_IN, Relaxed);
        if self.is_full(wanted) {
            failed_at[wanted as usize] = now.millis();
        }
    }

    /// Drops entries until an eighth of the room is free. Returns how many of them had something that is
    /// in no store.
    fn free_an_eighth(&self, room: Room, now: Moment) -> usize {
        // Entries go in the order of this rank. It is `None` for those that must stay.
        let rank = |entry: &Entry| match room {
            _ if Traits::of(entry).room != room => None,
            Room::ForCounts => Some(entry.weight(now)),
            Room::ForLocks if entry.record.locks.running(now.millis()).is_some() => None,
            Room::ForLocks => Some(entry.expires(&self.setup.rules)),
        };
        let mut ranks = Vec::new();
        self.table.for_each(|_, slot| ranks.extend(slot.read(rank)));
        let (len, capacity) = self.len_and_capacity(room);
        let to_drop = (len + capacity.div_ceil(DROP_ONE_IN)).saturating_sub(capacity);
        let Some(last) = to_drop.min(ranks.len()).checked_sub(1) else { return 0 };

        // Every entry below the cut-off goes, and as many of those at it as are needed.
        let (lower, &mut cut_off, _) = ranks.select_nth_unstable(last);
        let mut ties_left = 1 + lower.iter().filter(|rank| **rank == cut_off).count();
        let mut lost = 0;
        self.remove(|entry| {
            let is_a_tie = rank(entry) == Some(cut_off) && ties_left > 0;
            let goes = is_a_tie || rank(entry).is_some_and(|rank| rank < cut_off);
            ties_left -= usize::from(is_a_tie);
            lost += usize::from(goes && (!self.setup.has_a_store || entry.needs_a_write_back()));
            goes
        });
        lost
    }

    fn remove(&self, mut goes: impl FnMut(&Entry) -> bool) {
        self.table.retain(|id, slot| {
            slot.read(|entry| {
                let goes = goes(entry);
                if goes {
                    self.count(id, Traits::of(entry), Traits::default());
                }
                !goes
            })
        });
    }
}
