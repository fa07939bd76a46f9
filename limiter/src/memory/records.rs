//! Finds or makes the [`Entry`] of a key, within the cap.

use std::convert::identity;

use compact_str::CompactString;

use super::{
    Backlog, Memory, RepairPlan, Setup, WhenFull,
    entry::Entry,
    overflow::{Overflow, drop_smallest},
    table::{Room, Table},
};
use crate::{
    StoreError,
    report::Registration,
    rules::{Answer, Call, LockChange, Locks, Moment, Op, Record, Reply, Wire},
};

/// The room that is kept for locks, as a multiple of the cap.
const ROOM_FOR_LOCKS: usize = 10;

#[derive(Debug)]
pub(crate) struct Records<A> {
    setup: Setup,
    table: Table<Entry<A>>,
    overflow: Overflow<A>,
    backlog: Backlog,
    report: Registration,
}

impl<A: Wire> Records<A> {
    pub fn new(setup: Setup, report: Registration) -> Self {
        let cap_for_locks = setup.cap.saturating_mul(ROOM_FOR_LOCKS);
        let table = Table::new(setup.cap, cap_for_locks);
        let backlog = Backlog::new(setup.cap.saturating_add(cap_for_locks));
        let overflow = Overflow::new(setup.cap);
        Self { setup, table, overflow, backlog, report }
    }

    /// Runs `work` on the key's entry, or on a new one, which is kept if there is anything in it.
    /// The result comes as an `Err` if there was no room to keep it.
    fn change<T>(&self, id: &str, now: Moment, work: impl Fn(&mut Entry<A>) -> T) -> Result<T, T> {
        self.make_room(now);
        self.table.with_or_insert(id, Entry::default(), work, |entry| {
            let has_locks = !entry.record.locks().is_empty();
            let room = if has_locks { Room::ForLocks } else { Room::Ordinary };
            self.is_live(entry, now).then_some(room)
        })
    }

    fn is_live(&self, entry: &Entry<A>, now: Moment) -> bool {
        entry.expires(&self.setup.rules) > now.millis()
    }

    fn make_room(&self, now: Moment) {
        self.table.sweep_if_due(now.millis(), || {
            let was_full = self.table.free(Room::Ordinary) == 0;
            self.table.retain(|_, _, entry| self.is_live(entry, now));
            if was_full && self.setup.when_full == WhenFull::DropSmallest {
                self.report.counts_dropped(drop_smallest(&self.table, now));
            }
        });
    }

    /// Decides for a key that has no entry. `None` if there is nowhere to count it.
    fn decide_for_a_new_key(&self, id: &str, call: Call, now: Moment) -> Option<Answer> {
        let decide = |entry: &mut Entry<A>| entry.decide(call, &self.setup, now);
        let mut new = Entry::default();
        if self.overflow.is_in_use() {
            // The key may have been counted there, and getting room must not give it a fresh start. So
            // it inherits that counter's count, and goes on using the counter while that is locked.
            let mut shared = self.overflow.counter_of(id);
            if shared.record.locks().running(now.millis()).is_some() {
                return Some(decide(&mut shared));
            }
            new = shared.copy_counts();
        }
        self.make_room(now);
        // It is always the ordinary room, so that a flood of new keys cannot fill the room for locks.
        let room_for = |entry: &Entry<A>| self.is_live(entry, now).then_some(Room::Ordinary);
        self.table.with_or_insert(id, new, decide, room_for).ok().or_else(|| {
            let overflows = self.setup.when_full == WhenFull::Overflow;
            overflows.then(|| decide(&mut self.overflow.counter_of(id)))
        })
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
        let call = call.at(|| now);
        let decide = |call| self.table.with(id, |entry| entry.decide(call, &self.setup, now));
        if !self.setup.rules.keeps_counts {
            let peek = Call { op: Op::Peek(call.op.cost()), ..call };
            return decide(peek).filter(|answer| answer.lock_step.is_some());
        }
        let answer = decide(call).or_else(|| self.decide_for_a_new_key(id, call, now));
        self.repair_later(id);
        answer
    }

    fn change_locks(&self, id: &str, change: &LockChange, now: Moment) -> Result<(), StoreError> {
        let rules = &self.setup.rules;
        let changed = self.change(id, now, |entry| entry.record.change_locks(change, rules, now));
        self.repair_later(id);
        changed.or(Err(StoreError::MemoryFull))
    }

    fn locks(&self, id: &str) -> Locks {
        self.table.with(id, |entry| entry.record.locks().clone()).unwrap_or_default()
    }

    fn plan_repair(
        &self,
        id: &str,
        reply: &Reply,
        change: Option<&LockChange>,
    ) -> Result<RepairPlan, StoreError> {
        let found = match self.decode(reply) {
            Err(_) if change == Some(&LockChange::Unlock) => Record::default(),
            found => found?,
        };
        let rules = &self.setup.rules;
        let plan = |entry: &mut Entry<A>| entry.plan_repair(&found, reply, change, rules);
        Ok(self.change(id, reply.now, plan).unwrap_or_else(identity))
    }

    fn finish_repair(&self, id: &str, plan: &RepairPlan, now: Moment) {
        // Redis has it all, so a lack of room here loses nothing.
        let _ = self.change(id, now, |entry| entry.finish_repair(plan, &self.setup.rules, now));
    }

    fn ids(&self) -> Vec<CompactString> {
        let mut ids = Vec::new();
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
