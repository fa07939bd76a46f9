//! Keeps a policy's table within its bounds.
//!
//! A table has room for `capacity` keys without locks, and beside them for ten times as many keys with
//! locks. When either kind is full, an eighth of it is dropped: the smallest counts, or the locks that have
//! ended and are nearest to their expiry. So a count is dropped only if seven eighths of the keys have at
//! least as much. A running lock is never dropped.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Setup, entry::Entry, slot::Slot, table::Table};
use crate::rules::{Millis, Moment};

const LOCKS_FOR_EACH_COUNT: usize = 10;
const DROP_ONE_IN: usize = 8;

/// A sweep reads every entry. So one that has not made room is not tried again for this long.
const PAUSE_AFTER_A_FAILED_SWEEP: Millis = 1000;

#[derive(Debug)]
pub(super) struct Capacity {
    most_counts: usize,
    most_locks: usize,
    /// How many entries have locks. Any beyond `most_locks` take the room of counts.
    with_locks: AtomicUsize,
    /// When the table has grown beyond this, it is swept for expired entries, even if it is not full.
    sweep_at_len: AtomicUsize,
    /// For each [`Kind`], when a sweep last failed to make room. It is locked during a sweep.
    failed_at: Mutex<[Millis; 2]>,
}

/// The two kinds of entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Count,
    Lock,
}

impl Kind {
    pub fn of(entry: &Entry) -> Self {
        if entry.record.locks.is_empty() { Self::Count } else { Self::Lock }
    }
}

impl Capacity {
    pub fn new(most_counts: usize) -> Self {
        Self {
            most_counts,
            most_locks: most_counts.saturating_mul(LOCKS_FOR_EACH_COUNT),
            with_locks: AtomicUsize::new(0),
            sweep_at_len: AtomicUsize::new(most_counts / DROP_ONE_IN),
            failed_at: Mutex::default(),
        }
    }

    /// Call this when an entry has changed its kind. An entry that is added or removed does so from or to
    /// `Kind::Count`.
    pub fn note_a_change(&self, before: Kind, after: Kind) {
        match (before, after) {
            (Kind::Count, Kind::Lock) => self.with_locks.fetch_add(1, Relaxed),
            (Kind::Lock, Kind::Count) => self.with_locks.fetch_sub(1, Relaxed),
            _ => return,
        };
    }

    pub fn has_room_for(&self, kind: Kind, table: &Table<Slot>) -> bool {
        let (len, most) = self.len_and_most(kind, table);
        len < most
    }

    /// Whether the table has about doubled since its last sweep.
    pub fn has_grown(&self, table: &Table<Slot>) -> bool {
        table.len() > self.sweep_at_len.load(Relaxed)
    }

    /// Drops the entries that have expired, and makes room for one more of this kind if it can. Returns
    /// how many of the dropped entries had something that is in no store.
    pub fn sweep(&self, kind: Kind, table: &Table<Slot>, setup: &Setup, now: Moment) -> usize {
        let failed_at = &mut self.failed_at.lock()[kind as usize];
        let another_thread_has_swept = self.has_room_for(kind, table) && !self.has_grown(table);
        if another_thread_has_swept
            || now.millis().abs_diff(*failed_at) < PAUSE_AFTER_A_FAILED_SWEEP
        {
            return 0;
        }

        let mut full = vec![Kind::Lock, Kind::Count];
        full.retain(|kind| !self.has_room_for(*kind, table));
        self.remove(table, |entry| entry.expires(&setup.rules) <= now.millis());
        let lost = full.into_iter().map(|kind| self.drop_an_eighth(kind, table, setup, now)).sum();

        self.sweep_at_len.store(2 * table.len() + self.most_counts / DROP_ONE_IN, Relaxed);
        if !self.has_room_for(kind, table) {
            *failed_at = now.millis();
        }
        lost
    }

    /// How many entries take the room of this kind, and how many may.
    fn len_and_most(&self, kind: Kind, table: &Table<Slot>) -> (usize, usize) {
        let with_locks = self.with_locks.load(Relaxed);
        match kind {
            Kind::Count => {
                (table.len().saturating_sub(with_locks.min(self.most_locks)), self.most_counts)
            }
            Kind::Lock => (with_locks, self.most_locks),
        }
    }

    /// Drops entries of one kind, until an eighth of the room for that kind is free.
    fn drop_an_eighth(&self, kind: Kind, table: &Table<Slot>, setup: &Setup, now: Moment) -> usize {
        let (len, most) = self.len_and_most(kind, table);
        // Entries go in the order of this rank. It is `None` for those that must stay.
        let rank = |entry: &Entry| match kind {
            _ if Kind::of(entry) != kind => None,
            Kind::Count => Some(entry.weight(now)),
            Kind::Lock if entry.record.locks.running(now.millis()).is_some() => None,
            Kind::Lock => Some(entry.expires(&setup.rules)),
        };
        let mut ranks = Vec::new();
        table.for_each(|_, slot| ranks.extend(slot.read(rank)));
        let to_drop = (len + most.div_ceil(DROP_ONE_IN)).saturating_sub(most).min(ranks.len());
        let Some(last) = to_drop.checked_sub(1) else { return 0 };

        // Every entry below the cut-off goes, and as many of those at it as are needed.
        let (lower, &mut cut_off, _) = ranks.select_nth_unstable(last);
        let mut ties_left = 1 + lower.iter().filter(|rank| **rank == cut_off).count();
        let mut lost = 0;
        self.remove(table, |entry| {
            let is_a_tie = rank(entry) == Some(cut_off) && ties_left > 0;
            let goes = is_a_tie || rank(entry).is_some_and(|rank| rank < cut_off);
            ties_left -= usize::from(is_a_tie);
            lost += usize::from(goes && (!setup.has_a_store || entry.needs_a_write_back()));
            goes
        });
        lost
    }

    fn remove(&self, table: &Table<Slot>, mut goes: impl FnMut(&Entry) -> bool) {
        table.retain(|_, slot| {
            slot.read(|entry| {
                let goes = goes(entry);
                if goes {
                    self.note_a_change(Kind::of(entry), Kind::Count);
                }
                !goes
            })
        });
    }
}
