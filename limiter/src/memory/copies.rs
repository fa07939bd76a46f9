use std::{collections::HashSet, mem};

use compact_str::CompactString;
use parking_lot::Mutex;

use super::{
    Setup,
    capacity::{Capacity, Kind},
    entry::Entry,
    slot::Slot,
    table::Table,
};
use crate::{
    StoreError,
    report::Registration,
    rules::{Answer, Call, LockChange, Locks, Moment, Swap},
    store::Reply,
};

/// This process's copies of one policy's records: one [`Entry`] for each key. Without a store they are the
/// records themselves.
#[derive(Debug)]
pub(crate) struct Copies {
    pub setup: Setup,
    table: Table<Slot>,
    capacity: Capacity,
    /// The keys that have come to need a write-back since this was last emptied, which happens 20 times
    /// a second.
    backlog: Mutex<HashSet<CompactString>>,
    report: Registration,
}

impl Copies {
    pub fn new(setup: Setup, report: Registration) -> Self {
        let capacity = Capacity::new(setup.capacity);
        Self { setup, table: Table::new(), capacity, backlog: Mutex::default(), report }
    }

    /// Decides a call of a policy that has no store.
    pub fn decide(&self, id: &str, call: &Call, now: Moment) -> Answer {
        self.change(id, now, |entry| entry.record.apply(call, &self.setup.rules, now)).0
    }

    /// See [`Entry::decide_in_an_outage`].
    pub fn decide_in_an_outage(
        &self,
        id: &str,
        call: &Call,
        may_have_run: bool,
        now: Moment,
    ) -> Answer {
        self.change(id, now, |e| e.decide_in_an_outage(call, may_have_run, &self.setup, now)).0
    }

    /// See [`Entry::apply_reply`].
    pub fn apply_reply(&self, id: &str, call: &Call, reply: &Reply) -> Answer {
        self.change(id, reply.now, |entry| entry.apply_reply(call, reply, &self.setup)).0
    }

    /// Under `Share`, gives this process's part its points back for a refund that the store has made.
    pub fn refund_the_share(&self, id: &str, call: &Call, now: Moment) {
        let Some(instances) = self.setup.shared_by else { return };
        let refund = |entry: &mut Entry| {
            entry.outage.iter_mut().for_each(|outage| outage.share.refund(call, instances, now));
        };
        self.table.with(id, |slot| slot.change(refund));
    }

    /// See [`Entry::plan_swap`].
    pub fn plan_swap(&self, id: &str, reply: &Reply, change: Option<&LockChange>) -> Option<Swap> {
        self.change(id, reply.now, |entry| entry.plan_swap(reply, change, &self.setup)).0
    }

    /// See [`Entry::change_locks`].
    pub fn change_locks(
        &self,
        id: &str,
        change: &LockChange,
        now: Moment,
    ) -> Result<(), StoreError> {
        let ((), is_kept) = self.change(id, now, |e| e.change_locks(change, &self.setup, now));
        if is_kept { Ok(()) } else { Err(StoreError::MemoryFull) }
    }

    pub fn locks(&self, id: &str) -> Locks {
        self.read(id, |entry| entry.record.locks.clone()).unwrap_or_default()
    }

    pub fn needs_a_write_back(&self, id: &str) -> bool {
        self.read(id, Entry::needs_a_write_back).unwrap_or(false)
    }

    /// The calls that tell the store what it missed. Each is kept until its reply is applied.
    pub fn unsent_calls(&self, id: &str, now: Moment) -> Vec<Call> {
        let to_send = |entry: &mut Entry| Some(entry.outage.as_mut()?.unsent.prepare_to_send(now));
        self.change(id, now, to_send).0.unwrap_or_default()
    }

    /// Has the key written back again, after a try that did not finish.
    pub fn retry_later(&self, id: &str) {
        let mark = |slot: &mut Slot| slot.change(|entry| entry.store_lacks_something = true);
        if self.table.with(id, mark).is_some() {
            self.backlog.lock().insert(id.into());
        }
    }

    /// See [`Entry::give_up`].
    pub fn give_up_on(&self, id: &str) {
        self.table.with(id, |slot| slot.change(Entry::give_up));
    }

    pub fn take_backlog(&self) -> HashSet<CompactString> {
        mem::take(&mut self.backlog.lock())
    }

    pub fn ids(&self) -> Vec<CompactString> {
        let mut ids = Vec::new();
        self.table.for_each(|id, _| ids.push(id.clone()));
        ids
    }

    pub fn ids_to_write_back(&self) -> Vec<CompactString> {
        let mut ids = Vec::new();
        self.table.for_each(|id, slot| {
            ids.extend(slot.read(Entry::needs_a_write_back).then(|| id.clone()));
        });
        ids
    }

    fn read<T>(&self, id: &str, read: impl FnOnce(&Entry) -> T) -> Option<T> {
        self.table.with(id, |slot| slot.read(read))
    }

    /// Runs `work` on the key's entry, or on a new one. Returns its result, and whether its changes were
    /// kept. They are, unless the entry is new and no room can be made for it.
    fn change<T>(&self, id: &str, now: Moment, work: impl Fn(&mut Entry) -> T) -> (T, bool) {
        let mut has_swept = false;
        loop {
            let (result, lacks_room_for) = self.table.with_or_insert(id, |slot| {
                if let Some(slot) = slot {
                    return ((slot.change(|entry| self.keep_track(id, entry, &work)), None), None);
                }
                let mut entry = Entry::default();
                let result = work(&mut entry);
                let kind = Kind::of(&entry);
                if entry.expires(&self.setup.rules) <= now.millis() {
                    ((result, None), None)
                } else if self.capacity.has_room_for(kind, &self.table)
                    && (has_swept || !self.capacity.has_grown(&self.table))
                {
                    let mut kept = Entry::default();
                    self.keep_track(id, &mut kept, |kept| *kept = entry);
                    ((result, None), Some(Slot::new(kept)))
                } else {
                    ((result, Some(kind)), None)
                }
            });
            match lacks_room_for {
                None => return (result, true),
                Some(_) if has_swept => {
                    self.report.counts_dropped(1);
                    return (result, false);
                }
                // A sweep locks every part of the table, so it cannot run while this key's is locked.
                Some(kind) => {
                    let lost = self.capacity.sweep(kind, &self.table, &self.setup, now);
                    self.report.counts_dropped(lost);
                    has_swept = true;
                }
            }
        }
    }

    /// Runs `work` on an entry that is in the table, and notes what that changes about it.
    fn keep_track<T>(&self, id: &str, entry: &mut Entry, work: impl FnOnce(&mut Entry) -> T) -> T {
        let (kind, needed_a_write_back) = (Kind::of(entry), entry.needs_a_write_back());
        let result = work(entry);
        self.capacity.note_a_change(kind, Kind::of(entry));
        if !needed_a_write_back && entry.needs_a_write_back() {
            self.backlog.lock().insert(id.into());
        }
        result
    }
}
