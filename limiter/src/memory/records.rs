use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
};

use compact_str::CompactString;
use parking_lot::Mutex;

use super::{Memory, Setup, SyncPoint, Table, entry::Entry, wire};
use crate::{
    StoreError,
    clock::Moment,
    redis::Reply,
    rules::{Algorithm, Call, Format, Locks, Op, Reading, Terms},
};

/// How many counters the keys that do not fit share between them.
const OVERFLOW_COUNTERS: u64 = 1024;

/// The room that is kept for locks, as a multiple of the cap.
const ROOM_FOR_LOCKS: usize = 10;

#[derive(Debug)]
pub(super) struct Records<A> {
    setup: Setup,
    tables: Mutex<Tables<A>>,
}

#[derive(Debug)]
struct Tables<A> {
    keys: Table<Entry<A>>,
    /// Locks that were imported, or found `keys` full. A flood of new keys then crowds out no
    /// lock, and many locks crowd out no new key.
    locked: Table<Entry<A>>,
    /// Keys that Redis has yet to hear about. Only keys of the two tables get in.
    unsynced: HashSet<CompactString>,
    overflow: HashMap<u64, Entry<A>>,
    /// Keyed, so that nobody can pick an address that shares a victim's overflow counter.
    overflow_hasher: RandomState,
}

impl<A: Algorithm> Records<A> {
    pub fn new(setup: Setup) -> Self {
        let tables = Tables {
            keys: Table::new(setup.cap),
            locked: Table::new(setup.cap.saturating_mul(ROOM_FOR_LOCKS)),
            unsynced: HashSet::new(),
            overflow: HashMap::new(),
            overflow_hasher: RandomState::new(),
        };
        Self { setup, tables: tables.into() }
    }
}

impl<A: Algorithm> Tables<A> {
    fn get_mut(&mut self, id: &str) -> Option<&mut Entry<A>> {
        self.keys.get_mut(id).or_else(|| self.locked.get_mut(id))
    }

    /// Changes the key's entry, or a new one. `None` if there was no room to keep a new one.
    fn change<T>(
        &mut self,
        id: &str,
        Setup { rules, .. }: &Setup,
        now: Moment,
        change: impl FnOnce(&mut Entry<A>) -> T,
    ) -> Option<T> {
        if let Some(entry) = self.get_mut(id) {
            return Some(change(entry));
        }
        let mut entry = Entry::default();
        let result = change(&mut entry);
        if entry.expires(rules) > now.millis() {
            let expires = |entry: &Entry<A>| entry.expires(rules);
            if self.keys.has_room(now.millis(), expires) {
                self.keys.insert(id, entry);
            } else if !entry.record.locks.is_empty() && self.locked.has_room(now.millis(), expires)
            {
                self.locked.insert(id, entry);
            } else {
                return None;
            }
        }
        Some(result)
    }

    fn step(&mut self, id: &str, setup: &Setup, call: Call, now: Moment) -> Option<Reading> {
        let step = |entry: &mut Entry<A>| entry.step(setup, call, now);
        if let Some(entry) = self.get_mut(id) {
            return Some(step(entry));
        }
        if !setup.overflows || matches!(call.op, Op::Block(_) | Op::Unlock) {
            return self.change(id, setup, now, step);
        }
        // A key stays on an overflow counter that is in use, even once there is room again.
        // Otherwise it could spend that counter, and then start afresh on one of its own.
        let slot = self.overflow_hasher.hash_one(id) % OVERFLOW_COUNTERS;
        let shared = self.overflow.get_mut(&slot);
        if !shared.is_some_and(|shared| shared.is_in_use(&setup.rules, now))
            && let Some(reading) = self.change(id, setup, now, step)
        {
            return Some(reading);
        }
        Some(step(self.overflow.entry(slot).or_default()))
    }

    fn mark_unsynced(&mut self, id: &str, setup: &Setup) {
        // The set may also hold keys that have expired since, so it needs a cap of its own.
        let has_room = self.unsynced.len() < setup.cap.saturating_mul(1 + ROOM_FOR_LOCKS);
        if setup.has_redis && has_room && self.get_mut(id).is_some() {
            self.unsynced.insert(id.into());
        }
    }
}

impl<A: Algorithm> Memory for Records<A> {
    fn format(&self) -> Format {
        A::format(self.setup.keeps_counts)
    }

    fn serves(&self, terms: Terms) -> bool {
        A::serves(terms)
    }

    fn step(&self, id: &str, call: Call, now: Moment) -> Result<Reading, StoreError> {
        let mut tables = self.tables.lock();
        let reading = tables.step(id, &self.setup, call, now);
        tables.mark_unsynced(id, &self.setup);
        reading.ok_or(StoreError::MemoryFull)
    }

    fn known_lock(&self, id: &str, call: Call, now: Moment) -> Option<Reading> {
        let mut tables = self.tables.lock();
        let entry = tables.get_mut(id)?;
        let look = Call { op: Op::Look(call.op.cost()), ..call };
        Some(entry.step(&self.setup, look, now)).filter(|reading| reading.lock_step.is_some())
    }

    fn command(&self, id: &str, call: Call, connection: u32) -> (Option<String>, SyncPoint) {
        let (rules, mut tables) = (&self.setup.rules, self.tables.lock());
        let entry = tables.get_mut(id).map(|entry| &*entry);
        let sent = SyncPoint { connection, local_steps: entry.map_or(0, |e| e.local_steps) };
        let diverged = entry.is_some_and(|entry| {
            A::REFUNDS && entry.synced != sent && entry.record.count.expires(rules) > 0
        });
        (wire::command(rules, call, entry.map(|entry| &entry.record), diverged), sent)
    }

    fn learn(
        &self,
        id: &str,
        call: Call,
        sent: SyncPoint,
        reply: Reply,
    ) -> Result<Reading, StoreError> {
        let (Setup { rules, keeps_counts, .. }, now) = (&self.setup, reply.now);
        let (verdict, theirs) = wire::read::<A>(rules, &reply)?;
        let reading = theirs.read(rules, call, verdict, now);
        if !keeps_counts && theirs.locks.is_empty() {
            return Ok(reading);
        }
        self.tables.lock().change(id, &self.setup, now, |entry| {
            let record = &mut entry.record;
            if !keeps_counts {
                return record.locks.merge(&theirs.locks, rules, now.millis());
            }
            match entry.local_steps == sent.local_steps {
                true => record.merge(theirs, rules, now),
                false => record.reconcile(theirs, rules, now),
            }
            record.count.answered(rules, call.op, verdict, now);
            entry.synced = sent;
        });
        Ok(reading)
    }

    fn unanswered(&self, id: &str, op: Op, now: Moment) {
        let rules = &self.setup.rules;
        self.tables.lock().change(id, &self.setup, now, |entry| {
            entry.record.tidy(rules, now);
            entry.record.count.unanswered(rules, op, now);
        });
    }

    fn export(&self, id: &str) -> Locks {
        self.tables.lock().get_mut(id).map(|entry| entry.record.locks.clone()).unwrap_or_default()
    }

    fn import(&self, id: &str, locks: &Locks, now: Moment) -> Result<(), StoreError> {
        let (rules, mut tables) = (&self.setup.rules, self.tables.lock());
        if tables.get_mut(id).is_none() {
            if !tables.locked.has_room(now.millis(), |entry| entry.expires(rules)) {
                return Err(StoreError::MemoryFull);
            }
            tables.locked.insert(id, Entry::default());
        }
        tables.change(id, &self.setup, now, |entry| {
            entry.record.locks.merge(locks, rules, now.millis());
            entry.record.tidy(rules, now);
        });
        tables.mark_unsynced(id, &self.setup);
        Ok(())
    }

    fn take_unsynced(&self, all: bool) -> Vec<CompactString> {
        let mut tables = self.tables.lock();
        let unsynced = std::mem::take(&mut tables.unsynced);
        match all {
            true => tables.keys.ids().chain(tables.locked.ids()).cloned().collect(),
            false => unsynced.into_iter().collect(),
        }
    }

    fn mark_unsynced(&self, ids: &[CompactString]) {
        let mut tables = self.tables.lock();
        ids.iter().for_each(|id| tables.mark_unsynced(id, &self.setup));
    }
}
