use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
};

use compact_str::CompactString;

use super::Table;
use crate::{
    clock::Millis,
    rules::{Hold, HoldId, Op, Reading, Record, Rules, Verdict, wire::Carried},
};

/// How many counters the keys that do not fit share between them.
const OVERFLOW_COUNTERS: u64 = 1024;

/// Any more abandoned reservations on one key are left to lapse.
const MOST_ABANDONED: usize = 64;

/// This instance's copy of one policy's records: what it limits from when Redis is down.
#[derive(Debug)]
pub(crate) struct Records {
    rules: Rules,
    table: Table<Entry>,
    /// Keys that Redis has yet to hear about. Never more than the table holds.
    unsynced: HashSet<CompactString>,
    overflow: HashMap<u64, Record>,
    /// Keyed, so that nobody can pick an address that shares a victim's overflow counter.
    overflow_hasher: RandomState,
}

#[derive(Debug, Default)]
struct Entry {
    /// With this instance's reservations only: it would never see another's settled.
    record: Record,
    abandoned: Vec<Hold>,
}

impl Entry {
    fn expires(&self, rules: &Rules) -> Millis {
        let abandoned = self.abandoned.iter().map(|hold| hold.lapses);
        abandoned.fold(self.record.expires(rules), Millis::max)
    }
}

impl Records {
    pub fn new(rules: Rules, cap: usize) -> Self {
        Self {
            rules,
            table: Table::new(cap),
            unsynced: HashSet::new(),
            overflow: HashMap::new(),
            overflow_hasher: RandomState::new(),
        }
    }

    /// Decides without Redis.
    pub fn step(&mut self, id: &str, op: Op, now: Millis) -> Reading {
        let rules = &self.rules;
        let step = |record: &mut Record| {
            let verdict = record.step(rules, op, now);
            record.read(rules, verdict, now)
        };
        if let Some(entry) = self.table.get_mut(id) {
            return step(&mut entry.record);
        }

        // A key stays on an overflow counter that is in use, even once there is room again.
        // Otherwise it could spend that counter, and then start afresh on one of its own.
        let slot = self.overflow_hasher.hash_one(id) % OVERFLOW_COUNTERS;
        let shared = self.overflow.get_mut(&slot);
        if !shared.is_some_and(|shared| shared.is_in_use(rules, now)) {
            let mut entry = Entry::default();
            let reading = step(&mut entry.record);
            let nothing_to_keep = entry.expires(rules) <= now;
            if nothing_to_keep || self.table.insert(id, entry, now, |e| e.expires(rules)) {
                return reading;
            }
        }
        step(self.overflow.entry(slot).or_default())
    }

    /// What to send along with a call to Redis.
    pub fn carried(&mut self, id: &str) -> Carried {
        let entry = self.table.get_mut(id);
        entry.map_or_else(Carried::default, |entry| Carried {
            known: entry.record.history.clone(),
            abandoned: entry.abandoned.clone(),
        })
    }

    /// Takes in Redis's answer to `op`.
    pub fn learn(&mut self, id: &str, op: Op, verdict: Verdict, theirs: &Record, now: Millis) {
        let rules = &self.rules;
        let mut new = Entry::default();
        let entry = self.table.get_mut(id);
        let is_new = entry.is_none();
        let entry = entry.unwrap_or(&mut new);
        entry.abandoned.retain(|hold| hold.lapses > now);

        let record = &mut entry.record;
        record.holds.retain(|hold| hold.lapses > now);
        record.history.merge(&theirs.history, rules, now);
        match op {
            Op::Reserve(hold) if verdict == Verdict::Allowed => {
                record.holds.push(Hold::new(hold, rules, now));
            }
            Op::Release(hold) | Op::Fail(hold) => record.release(hold),
            _ => {}
        }

        if entry.expires(rules) <= now {
            self.table.remove(id);
        } else if is_new {
            self.table.insert(id, new, now, |e| e.expires(rules));
        }
    }

    /// Notes a reservation that Redis may hold, so that later calls release it there.
    pub fn abandon(&mut self, id: &str, hold: HoldId, now: Millis) {
        if let Some(entry) = self.table.get_mut(id) {
            entry.abandoned.retain(|hold| hold.lapses > now);
            if entry.abandoned.len() < MOST_ABANDONED {
                entry.abandoned.push(Hold::new(hold, &self.rules, now));
            }
        }
    }

    pub fn mark_unsynced(&mut self, id: &str) {
        if self.table.get_mut(id).is_some() && self.unsynced.len() < self.table.cap() {
            self.unsynced.insert(id.into());
        }
    }

    pub fn mark_all_unsynced(&mut self) {
        self.unsynced = self.table.ids().cloned().collect();
    }

    pub fn take_unsynced(&mut self) -> Vec<CompactString> {
        std::mem::take(&mut self.unsynced).into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Millis = 1_000_000;

    fn records(cap: usize) -> Records {
        let ladder = "30m".parse().unwrap();
        Records::new(Rules::new("3/15m".parse().unwrap(), Some(&ladder)), cap)
    }

    /// Guesses until refused, and returns how many guesses there were.
    fn guesses(records: &mut Records, id: &str, now: Millis) -> usize {
        let guess = |_: &usize| {
            let hold = HoldId::random();
            let granted = records.step(id, Op::Reserve(hold), now).verdict == Verdict::Allowed;
            granted && records.step(id, Op::Fail(hold), now).verdict != Verdict::Refused
        };
        (0..100).take_while(guess).count()
    }

    #[test]
    fn ten_times_the_cap_in_new_keys_evicts_nothing_and_frees_nobody() {
        let mut records = records(500);
        assert_eq!(guesses(&mut records, "locked", NOW), 3);

        for n in 0..5000 {
            assert!(guesses(&mut records, &format!("new-{n}"), NOW + n) <= 3);
        }

        assert_eq!(records.table.ids().count(), 500);
        assert!(records.overflow.len() <= 1024);
        assert_eq!(guesses(&mut records, "locked", NOW + 5000), 0);
        records.mark_all_unsynced();
        assert_eq!(records.take_unsynced().len(), 500, "overflow stays local");
    }

    #[test]
    fn room_in_the_table_gives_a_key_on_overflow_no_fresh_start() {
        let mut records = records(1);
        records.step("tenant", Op::Reserve(HoldId::random()), NOW);
        assert_eq!(guesses(&mut records, "late", NOW), 3);

        let tenant_has_lapsed = NOW + 60_000;
        assert_eq!(guesses(&mut records, "late", tenant_has_lapsed), 0);
    }

    #[test]
    fn expired_entries_make_room() {
        let mut records = records(1);
        guesses(&mut records, "old", NOW);
        guesses(&mut records, "new", NOW + 48 * 3_600_000);
        assert_eq!(records.table.ids().collect::<Vec<_>>(), ["new"]);
    }
}
