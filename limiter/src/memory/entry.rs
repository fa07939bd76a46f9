//! This process's copy of one key, and how it follows the store.

use std::{mem, time::Duration};

use super::{Setup, share::Share, unsent::Unsent};
use crate::{
    Outage, Source,
    rules::{
        Answer, Call, CountedIn, Counts, LockChange, Millis, Moment, Op, Record, Rules, Swap,
        Verdict,
    },
    store::Reply,
};

/// A reply that is older than the copy by more than this is not late: the store's clock went back.
const MOST_LATENESS: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Entry {
    /// What this process goes by while the store is down. It has only this process's own holds.
    pub record: Record,
    /// The store's time when the counts were last read from it.
    pub read_at: Moment,
    /// Whether the store is known to lack a lock or a count of the `record`.
    pub store_lacks_something: bool,
    /// `None` unless the key was used while the store was down.
    pub outage: Option<Box<OutageState>>,
}

#[derive(Debug, Default)]
pub(super) struct OutageState {
    /// The counts as they were read from the store, while the `record` has this process's calls on top.
    /// Only these go back to a store that has lost data, since the calls are added from `unsent`.
    stored_counts: Option<Counts>,
    pub unsent: Unsent,
    pub share: Share,
}

impl Entry {
    /// Works out the answer to a call that the store has run, and brings the copy up to date.
    pub fn apply_reply(&mut self, call: &Call, reply: &Reply, setup: &Setup) -> Answer {
        let (now, is_late) = (reply.now, self.is_late(reply));
        let mut record = self.merge_with(reply, setup);
        let answer = record.apply(call, &setup.rules, now);

        if let Some(outage) = &mut self.outage {
            outage.unsent.remove(call);
        }
        if let Some(id) = call.op.hold().filter(|_| setup.keeps_counts()) {
            let own_holds = &mut self.record.holds.0;
            own_holds.retain(|hold| hold.id != id && hold.lapses > now.millis());
            own_holds.extend(record.holds.0.iter().filter(|hold| hold.id == id));
        }
        self.update_copy(record, now, is_late, setup);
        answer
    }

    /// Says how to give the store what it lacks, and to make any `change`. It is `None` if there is nothing
    /// to do. The calls that are unsent are no part of this.
    pub fn plan_swap(
        &mut self,
        reply: &Reply,
        change: Option<&LockChange>,
        setup: &Setup,
    ) -> Option<Swap> {
        let (now, is_late) = (reply.now, self.is_late(reply));
        if !is_late {
            self.store_lacks_something = false;
        }
        let mut wanted = self.merge_with(reply, setup);
        self.update_copy(wanted.clone(), now, is_late, setup);
        if let Some(change) = change {
            wanted.change_locks(change, &setup.rules, now);
        }
        let swap = Swap::between(&reply.found, &wanted, &setup.rules, now)?;
        let is_unlock = change.is_some_and(LockChange::clears_the_counts);
        Some(Swap { clear_before: if is_unlock { Millis::MAX } else { swap.clear_before }, ..swap })
    }

    /// Replies can be read in another order than the store gave them. A late one has lower counts than
    /// the copy, although the store has lost nothing.
    fn is_late(&self, reply: &Reply) -> bool {
        reply.now < self.read_at && self.read_at.since(reply.now) <= MOST_LATENESS
    }

    /// Returns the record that the store found, with whatever it lacks of this copy.
    fn merge_with(&mut self, reply: &Reply, Setup { rules, .. }: &Setup) -> Record {
        let (mut record, now) = (reply.found.clone(), reply.now);
        record.advance_to(rules, now);
        if !self.record.locks.is_empty() {
            let stored_locks = record.locks.clone();
            record.merge_locks(&self.record.locks, rules, now);
            self.store_lacks_something |= record.locks != stored_locks;
        }
        let stored_counts = self.outage.as_ref().and_then(|outage| outage.stored_counts.as_ref());
        let stored_counts = stored_counts.unwrap_or(&self.record.counts);
        if !self.is_late(reply) && !stored_counts.is_empty() {
            self.store_lacks_something |= record.restore_from(stored_counts.clone(), now);
        }
        record
    }

    /// Takes the locks of a record that was read from the store, and its counts if they are wanted.
    fn update_copy(&mut self, record: Record, read_at: Moment, is_late: bool, setup: &Setup) {
        self.record.merge_locks(&record.locks, &setup.rules, read_at);
        self.record.locks = record.locks;
        if is_late || !setup.keeps_counts() {
            return;
        }
        self.read_at = read_at;
        match &mut self.outage {
            Some(outage) if !outage.unsent.is_empty() => outage.stored_counts = Some(record.counts),
            outage => {
                self.record.counts = record.counts;
                outage.iter_mut().for_each(|outage| outage.stored_counts = None);
                outage.take_if(|outage| outage.share.expires() <= read_at.millis());
            }
        }
    }

    /// Decides a call that was meant for the store, and keeps what the store must hear of it. If the call
    /// `may_have_run`, it was sent and its reply was lost.
    pub fn decide_in_an_outage(
        &mut self,
        call: &Call,
        may_have_run: bool,
        setup: &Setup,
        now: Moment,
    ) -> Answer {
        let outage = self.outage.get_or_insert_default();
        outage.stored_counts.get_or_insert_with(|| self.record.counts.clone());
        let rules = &setup.rules;
        let mut answer = match setup.shared_by {
            _ if !setup.keeps_counts() => uncounted(&mut self.record, call, setup, now),
            Some(instances) => outage.share.apply(&mut self.record, call, instances, rules, now),
            None => self.record.apply(call, rules, now),
        };
        self.store_lacks_something |= answer.verdict == Verdict::JustLocked;
        if may_have_run {
            answer.receipt.counted_in = CountedIn::MemoryAndMaybeStore;
        }
        outage.unsent.add(call, &answer, may_have_run, setup);
        answer
    }

    /// Changes the copy alone. If that changes anything, the store has yet to hear of it.
    pub fn change_locks(&mut self, change: &LockChange, setup: &Setup, now: Moment) {
        self.record.locks.drop_expired(&setup.rules, now.millis());
        let before = self.record.locks.clone();
        self.record.change_locks(change, &setup.rules, now);
        self.store_lacks_something |= setup.has_a_store && self.record.locks != before;
    }

    /// Stops trying to write the key back.
    pub fn give_up(&mut self) {
        self.store_lacks_something = false;
        self.outage.iter_mut().for_each(|outage| drop(mem::take(&mut outage.unsent)));
    }

    pub fn needs_a_write_back(&self) -> bool {
        self.store_lacks_something || self.outage.as_ref().is_some_and(|o| !o.unsent.is_empty())
    }

    /// How much would be lost with this entry: its count, its holds, and its unsent settlements.
    pub fn weight(&self, now: Moment) -> u64 {
        let unsent = self.outage.as_ref().map_or(0, |outage| outage.unsent.points());
        self.record.counts.points(now).max(unsent) + self.record.holds.0.len() as u64
    }

    pub fn expires(&self, rules: &Rules) -> Millis {
        let outage = self.outage.as_ref().map(|o| o.unsent.expires().max(o.share.expires()));
        self.record.expires(rules).max(outage.unwrap_or(0))
    }
}

/// The answer of `Allow` or `Refuse`. A lock that is known refuses in either mode.
fn uncounted(record: &mut Record, call: &Call, setup: &Setup, now: Moment) -> Answer {
    let peek = record.apply(&Call::new(Op::Peek(call.op.cost()), call.rate), &setup.rules, now);
    let (verdict, source) = match setup.outage {
        _ if peek.lock_step.is_some() => return peek,
        Outage::Refuse => (Verdict::Busy, Source::Unavailable),
        _ => (Verdict::Allowed, Source::Unmetered),
    };
    let Answer { next_lock, log_only, receipt, .. } = peek;
    Answer { verdict, source, next_lock, log_only, receipt, ..Answer::allowed(0, peek.now) }
}
