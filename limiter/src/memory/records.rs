//! Finds or makes the [`Entry`] of a key, within the cap.

use std::convert::identity;

use compact_str::CompactString;

use super::{
    Backlog, Memory, RepairPlan, Setup, WhenFull,
    entry::Entry,
    overflow::{Eviction, Overflow},
    table::{Insertion, Room, Table},
};
use crate::{
    StoreError,
    clock::Moment,
    redis::Reply,
    report::DroppedCounts,
    rules::{Answer, Call, LockChange, Locks, Op, Record, Wire},
};

/// The room that is kept for locks, as a multiple of the cap.
const ROOM_FOR_LOCKS: usize = 10;

#[derive(Debug)]
pub(crate) struct Records<A> {
    setup: Setup,
    table: Table<Entry<A>>,
    overflow: Overflow<A>,
    eviction: Eviction,
    backlog: Backlog,
    dropped_counts: DroppedCounts,
}

impl<A: Wire> Records<A> {
    pub fn new(setup: Setup, dropped_counts: DroppedCounts) -> Self {
        let cap_for_locks = setup.cap.saturating_mul(ROOM_FOR_LOCKS);
        Self {
            table: Table::new(setup.cap, cap_for_locks),
            overflow: Overflow::default(),
            eviction: Eviction::default(),
            backlog: Backlog::new(setup.cap.saturating_add(cap_for_locks)),
            setup,
            dropped_counts,
        }
    }

    /// Runs `change` on the key's entry, or on a new one, which is kept if there is anything in it.
    /// The result comes as an `Err` if there was no room to keep it.
    fn change<T>(
        &self,
        id: &str,
        now: Moment,
        change: impl Fn(&mut Entry<A>) -> T,
    ) -> Result<T, T> {
        loop {
            if let Some(result) = self.table.with(id, &change) {
                return Ok(result);
            }
            let mut entry = Entry::default();
            let result = change(&mut entry);
            let rooms: &[_] = match entry.record.locks().is_empty() {
                true => &[Room::Ordinary],
                false => &[Room::Ordinary, Room::ForLocks],
            };
            match self.insert(id, entry, rooms, now) {
                Insertion::Done => return Ok(result),
                Insertion::NoRoom => return Err(result),
                Insertion::AlreadyThere => {}
            }
        }
    }

    fn insert(&self, id: &str, entry: Entry<A>, rooms: &[Room], now: Moment) -> Insertion {
        let has_expired = |entry: &Entry<A>| entry.expires(&self.setup.rules) <= now.millis();
        if has_expired(&entry) {
            return Insertion::Done;
        }
        self.table.sweep_if_due(now.millis(), has_expired);
        if self.setup.when_full == WhenFull::DropSmallest && rooms == [Room::Ordinary] {
            self.dropped_counts.add(self.eviction.make_room(&self.table, self.setup.cap, now));
        }
        self.table.insert(id, entry, rooms)
    }

    /// Decides for a key that has no entry. `None` if there is nowhere to count it.
    fn decide_for_a_new_key(&self, id: &str, call: Call, now: Moment) -> Option<Answer> {
        let mut entry = Entry::default();
        if self.overflow.is_in_use() {
            // The key may have been counted there, so it takes that count along, and it stays for as
            // long as that counter is locked. Otherwise, getting room would give it a fresh start.
            let mut shared = self.overflow.counter_of(id);
            if shared.record.locks().running(now.millis()).is_some() {
                return Some(shared.decide(call, &self.setup, now));
            }
            entry = shared.copy_counts();
        }
        let answer = entry.decide(call, &self.setup, now);
        match self.insert(id, entry, &[Room::Ordinary], now) {
            Insertion::Done => {
                self.repair_later(id);
                Some(answer)
            }
            Insertion::AlreadyThere => self.decide(id, call, now),
            Insertion::NoRoom if self.setup.when_full == WhenFull::Overflow => {
                Some(self.overflow.counter_of(id).decide(call, &self.setup, now))
            }
            Insertion::NoRoom => None,
        }
    }

    fn decode(&self, reply: &Reply) -> Result<Record<A>, StoreError> {
        if reply.stored.value.is_empty() {
            return Ok(Record::default());
        }
        let mut record = A::decode(&reply.stored, &self.setup.rules).ok_or_else(|| {
            StoreError::BadKey("it holds something that this limiter did not write".into())
        })?;
        record.advance_to(&self.setup.rules, reply.now);
        Ok(record)
    }

    fn repair_later(&self, id: &str) {
        if self.setup.has_redis && self.table.with(id, |_| ()).is_some() {
            self.backlog.add_key(id);
        }
    }
}

impl<A: Wire> Memory for Records<A> {
    fn learn(&self, id: &str, call: Call, reply: &Reply) -> Result<Answer, StoreError> {
        let found = self.decode(reply)?;
        let learn = |entry: &mut Entry<A>| entry.learn(&found, reply, call, &self.setup.rules);
        let (answer, needs_repair) = self.change(id, reply.now, learn).unwrap_or_else(identity);
        if needs_repair {
            self.backlog.add_key(id);
            if !answer.is_allowed() {
                // Redis knew less than we do, and may have granted a hold that we refuse.
                self.backlog.abandon_hold(id, call);
            }
        }
        Ok(answer)
    }

    fn decide(&self, id: &str, call: Call, now: Moment) -> Option<Answer> {
        let decide = |entry: &mut Entry<A>| {
            if self.setup.has_redis {
                self.backlog.add_key(id);
            }
            entry.decide(call, &self.setup, now)
        };
        self.table.with(id, decide).or_else(|| self.decide_for_a_new_key(id, call, now))
    }

    fn known_lock(&self, id: &str, call: Call, now: Moment) -> Option<Answer> {
        let peek = Call { op: Op::Peek(call.op.cost()), ..call };
        let answer = self.table.with(id, |entry| entry.decide(peek, &self.setup, now));
        answer.filter(|answer| answer.lock_step.is_some())
    }

    fn change_locks(&self, id: &str, change: LockChange, now: Moment) -> Result<(), StoreError> {
        let rules = &self.setup.rules;
        let changed = self.change(id, now, |entry| entry.record.change_locks(change, rules, now));
        self.repair_later(id);
        changed.or(Err(StoreError::MemoryFull))
    }

    fn export(&self, id: &str) -> Locks {
        self.table.with(id, |entry| entry.record.locks().clone()).unwrap_or_default()
    }

    fn import(&self, id: &str, locks: &Locks, now: Moment) -> Result<(), StoreError> {
        let import = |entry: &mut Entry<A>| entry.record.merge_locks(locks, &self.setup.rules, now);
        while self.table.with(id, import).is_none() {
            let mut entry = Entry::default();
            import(&mut entry);
            // There can be very many, so they stay out of the room that new keys need.
            match self.insert(id, entry, &[Room::ForLocks], now) {
                Insertion::Done => break,
                Insertion::NoRoom => return Err(StoreError::MemoryFull),
                Insertion::AlreadyThere => {}
            }
        }
        self.repair_later(id);
        Ok(())
    }

    fn plan_repair(
        &self,
        id: &str,
        reply: &Reply,
        change: Option<LockChange>,
    ) -> Result<RepairPlan, StoreError> {
        let found = match self.decode(reply) {
            Err(_) if change == Some(LockChange::Unlock) => Record::default(),
            found => found?,
        };
        let plan =
            |entry: &mut Entry<A>| entry.plan_repair(&found, reply, change, &self.setup.rules);
        Ok(self.change(id, reply.now, plan).unwrap_or_else(identity))
    }

    fn finish_repair(&self, id: &str, plan: &RepairPlan, now: Moment) {
        // Redis has it all, so a lack of room here loses nothing.
        let _ = self.change(id, now, |entry| entry.finish_repair(plan, &self.setup.rules, now));
    }

    fn ids(&self) -> Vec<CompactString> {
        let mut ids = Vec::with_capacity(self.table.len());
        self.table.retain(|id, _, _| {
            ids.push(id.clone());
            true
        });
        ids
    }

    fn backlog(&self) -> &Backlog {
        &self.backlog
    }
}
