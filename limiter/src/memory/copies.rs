use std::collections::HashSet;

use compact_str::CompactString;

use super::{Setup, entries::Entries, entry::Entry};
use crate::{
    StoreError,
    report::Registration,
    rules::{Answer, Call, LockChange, Locks, Moment, Op, Swap},
    store::Reply,
};

/// This process's copies of one policy's records: one [`Entry`] for each key. Without a store they are the
/// records themselves. Most methods find the key's entry, and call its method of the same name.
#[derive(Debug)]
pub(crate) struct Copies {
    pub setup: Setup,
    entries: Entries,
}

impl Copies {
    pub fn new(setup: Setup, report: Registration) -> Self {
        Self { entries: Entries::new(setup.clone(), report), setup }
    }

    /// Decides a call of a policy that has no store.
    pub fn decide(&self, id: &str, call: &Call, now: Moment) -> Answer {
        let rules = &self.setup.rules;
        match self.entries.table.with(id, |slot| slot.try_to_spend(call, rules, now)) {
            Some(Some(answer)) => answer,
            _ => self.change(id, now, |entry| entry.record.apply(call, rules, now)),
        }
    }

    pub fn decide_in_an_outage(
        &self,
        id: &str,
        call: &Call,
        may_have_run: bool,
        now: Moment,
    ) -> Answer {
        self.change(id, now, |entry| {
            entry.decide_in_an_outage(call, may_have_run, &self.setup, now)
        })
    }

    pub fn apply_reply(&self, id: &str, call: &Call, mut reply: Reply) -> Answer {
        let (rules, now) = (&self.setup.rules, reply.now);
        let quickly =
            self.entries.table.with(id, |slot| slot.try_to_follow(&reply.found, call, rules, now));
        let may_start_a_lock = matches!(call.op, Op::Fail(_));
        let has_nothing_to_keep =
            !self.setup.keeps_counts() && reply.found.locks.is_empty() && !may_start_a_lock;
        let answer = match quickly {
            Some(Some(answer)) => answer,
            None if has_nothing_to_keep => reply.found.apply(call, rules, now),
            _ => self.change(id, now, |entry| entry.apply_reply(call, &reply, &self.setup)),
        };
        Answer { source: reply.source, ..answer }
    }

    /// Under `Share`, gives this process's part its points back for a refund that the store has made.
    pub fn refund_the_share(&self, id: &str, call: &Call, now: Moment) {
        if let Some(instances) = self.setup.shared_by.filter(|_| call.op.receipt().is_some()) {
            let call = call.at(|| now);
            self.entries.change(id, |entry| {
                entry
                    .outage
                    .iter_mut()
                    .for_each(|outage| outage.share.refund(&call, instances, now));
            });
        }
    }

    pub fn plan_swap(&self, id: &str, reply: &Reply, change: Option<&LockChange>) -> Option<Swap> {
        self.change(id, reply.now, |entry| entry.plan_swap(reply, change, &self.setup))
    }

    pub fn change_locks(
        &self,
        id: &str,
        change: &LockChange,
        now: Moment,
    ) -> Result<(), StoreError> {
        let change = |entry: &mut Entry| entry.change_locks(change, &self.setup, now);
        let ((), is_kept) = self.entries.change_or_add(id, now, change);
        if is_kept { Ok(()) } else { Err(StoreError::MemoryFull) }
    }

    pub fn locks(&self, id: &str) -> Locks {
        self.entries.change(id, |entry| entry.record.locks.clone()).unwrap_or_default()
    }

    pub fn any_needs_a_write_back(&self) -> bool {
        self.entries.any_needs_a_write_back()
    }

    pub fn needs_a_write_back(&self, id: &str) -> bool {
        self.any_needs_a_write_back()
            && self.entries.change(id, |entry| entry.needs_a_write_back()) == Some(true)
    }

    /// The next of the calls that tell the store what it missed. Each is kept until its reply is applied.
    pub fn open_the_next_tries(&self, id: &str, now: Moment) -> Vec<Call> {
        let calls =
            |entry: &mut Entry| Some(entry.outage.as_mut()?.unsent.open_the_next_tries(now));
        self.entries.change(id, calls).flatten().unwrap_or_default()
    }

    /// Notes that a try at one of those calls has failed without running.
    pub fn close_a_try(&self, id: &str, call: &Call) {
        self.entries.change(id, |entry| {
            entry.outage.iter_mut().for_each(|outage| outage.unsent.close_a_try(call))
        });
    }

    /// Has the key written back again, after a try that did not finish.
    pub fn retry_later(&self, id: &str) {
        if self.entries.change(id, |entry| entry.store_lacks_something = true).is_some() {
            self.entries.add_to_the_backlog(id);
        }
    }

    pub fn give_up(&self, id: &str) {
        self.entries.change(id, Entry::give_up);
    }

    /// The keys that have come to need a write-back since the last call of this.
    pub fn take_the_backlog(&self) -> HashSet<CompactString> {
        self.entries.take_the_backlog()
    }

    pub fn ids(&self) -> Vec<CompactString> {
        let mut ids = Vec::new();
        self.entries.table.for_each(|id, _| ids.push(id.clone()));
        ids
    }

    pub fn ids_to_write_back(&self) -> Vec<CompactString> {
        let mut ids = Vec::new();
        self.entries.table.for_each(|id, slot| {
            ids.extend(slot.read(Entry::needs_a_write_back).then(|| id.clone()));
        });
        ids
    }

    /// A key for which there is no room is answered like a new one.
    fn change<T>(&self, id: &str, now: Moment, work: impl Fn(&mut Entry) -> T) -> T {
        self.entries.change_or_add(id, now, work).0
    }
}
