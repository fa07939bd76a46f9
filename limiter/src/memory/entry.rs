//! This process's copy of one key, and how it follows Redis.

use super::Setup;
use crate::rules::{
    Algorithm, Answer, Call, Epoch, HoldId, LockChange, Locks, Millis, Moment, Op, Record, Reply,
    Rules, Source, Stored, Verdict, Wire,
};

#[derive(Debug, Default)]
pub(super) struct Entry<A> {
    pub record: Record<A>,
    /// Under [`Outage::Share`](crate::Outage::Share), what this process has admitted on its own.
    own_share: Option<Box<Record<A>>>,
    /// The epoch in which Redis is known to hold all of this count. The count is *in sync* while that
    /// is the current epoch. A change without Redis sets it to `None`, and a repair sets it again.
    synced_in: Option<Epoch>,
    /// Counts the changes without Redis, so that a repair can tell if it has missed one.
    local_changes: u32,
}

/// What a repair must do for one key.
#[derive(Debug)]
pub(crate) struct RepairPlan {
    /// What to write, unless Redis is right as it is.
    pub write: Option<Stored>,
    /// Whether the write brings Redis a count or a lock. If not, it only voids receipts.
    pub adds_something: bool,
    pub locks: Locks,
    epoch: Epoch,
    local_changes: u32,
}

impl<A: Wire> Entry<A> {
    /// Applies a call to what Redis `found` before it ran that call. Also returns whether the key needs
    /// a repair, because Redis lacks something of this copy or the count is out of sync.
    pub fn learn(
        &mut self,
        found: &Record<A>,
        reply: &Reply,
        call: Call,
        rules: &Rules,
    ) -> (Answer, bool) {
        let mut record = self.combined_with(found, reply, rules);
        // An unlock needs no comparing, since it shows in what it has cancelled.
        let differs = record.count != found.count || record.locks().spans != found.locks().spans;
        let needs_repair = differs || self.synced_in != Some(reply.epoch);
        let answer = Answer { source: Source::Redis, ..record.apply(call, rules, reply.now) };
        self.keep(record, call.op.hold(), rules);
        (answer, needs_repair)
    }

    pub fn plan_repair(
        &mut self,
        found: &Record<A>,
        reply: &Reply,
        change: Option<&LockChange>,
        rules: &Rules,
    ) -> RepairPlan {
        let mut record = self.combined_with(found, reply, rules);
        self.keep(record.clone(), None, rules);
        if let Some(change) = change {
            record.change_locks(change, rules, reply.now);
        }
        let adds_something = record != *found;
        // A merge keeps only the higher count, which may lack any given spend. Refunding that spend
        // would free another caller's points, so no spend from before the merge can be refunded.
        if self.synced_in != Some(reply.epoch) {
            record.count.void_receipts();
        }
        let write = (record != *found).then(|| A::encode(&record, found, rules, reply.now));
        RepairPlan {
            write: write.filter(|write| *write != reply.stored),
            adds_something,
            locks: record.locks().clone(),
            epoch: reply.epoch,
            local_changes: self.local_changes,
        }
    }

    pub fn finish_repair(&mut self, plan: &RepairPlan, rules: &Rules, now: Moment) {
        self.record.merge_locks(&plan.locks, rules, now);
        if self.local_changes == plan.local_changes {
            self.synced_in = Some(plan.epoch);
        }
    }

    /// What Redis found, merged with whatever only this copy knows.
    fn combined_with(&mut self, found: &Record<A>, reply: &Reply, rules: &Rules) -> Record<A> {
        self.record.advance_to(rules, reply.now);
        if self.record.count == A::default() {
            self.synced_in = Some(reply.epoch);
        } else if reply.stored.value.is_empty() {
            // No call removes a key whose count is running, so Redis has lost it.
            self.synced_in = None;
        }
        let mut record = found.clone();
        if self.synced_in == Some(reply.epoch) {
            // Redis has all of our count. If its own is lower, there was a refund or this reply is late.
            record.merge_locks(self.record.locks(), rules, reply.now);
        } else {
            record.merge(&self.record, rules, reply.now);
        }
        record
    }

    /// Makes `record` the copy, without what this process need not keep.
    fn keep(&mut self, mut record: Record<A>, hold: Option<HoldId>, rules: &Rules) {
        match rules.keeps_counts {
            true => record.count.keep_own_holds(&self.record.count, hold),
            false => record.count = A::default(),
        }
        self.record = record;
    }
}

impl<A: Algorithm> Entry<A> {
    /// Decides without Redis.
    pub fn decide(&mut self, call: Call, setup: &Setup, now: Moment) -> Answer {
        if !matches!(call.op, Op::Peek(_) | Op::Show) {
            self.synced_in = None;
            self.local_changes = self.local_changes.wrapping_add(1);
        }
        let now = self.after_last_unlock(now);
        match setup.shared_by {
            // A receipt matches `record` and not `own_share`, so only that is refunded.
            Some(instances) if !matches!(call.op, Op::Refund(..)) => {
                self.decide_with_share(call, instances, &setup.rules, now)
            }
            _ => self.record.apply(call, &setup.rules, now),
        }
    }

    /// A count must be dated after the last unlock, or a merge would cancel it. An unlock can be dated
    /// now, or slightly ahead. One that is over a second ahead comes from a wrong clock, and is ignored.
    fn after_last_unlock(&self, now: Moment) -> Moment {
        let unlocked_at = self.record.locks().unlocked_at();
        let is_just_now = (now.millis()..now.millis() + 1000).contains(&unlocked_at);
        if is_just_now { Moment::from_millis(unlocked_at + 1) } else { now }
    }

    /// The call must fit both the whole limit and this process's share of it.
    fn decide_with_share(
        &mut self,
        call: Call,
        instances: u32,
        rules: &Rules,
        now: Moment,
    ) -> Answer {
        let rate = call.rate.divided_by(instances);
        let mut whole = self.record.clone();
        let mut share = self.own_share.clone().unwrap_or_default();
        share.merge_locks(whole.locks(), rules, now);
        // This gives the share all the holds of this process, also those that Redis granted.
        share.count.keep_own_holds(&whole.count, None);

        let of_whole = whole.apply(call, rules, now);
        let exceeds_the_share = call.op.asks_permission() && call.op.cost() > rate.capacity();
        if exceeds_the_share && !of_whole.is_violation() {
            // No wait would help, short of Redis's return.
            return Answer { verdict: Verdict::Busy, source: Source::Unavailable, ..of_whole };
        }
        let of_share = share.apply(Call { rate, ..call }, rules, now);

        let stricter = std::cmp::max_by_key(of_share, of_whole, |answer| {
            let refuses = answer.verdict != Verdict::Allowed;
            (answer.is_violation(), refuses, answer.retry_at, u32::MAX - answer.remaining)
        });
        if !call.op.asks_permission() || stricter.verdict == Verdict::Allowed {
            // The failure that uses up the share starts a lock like any other.
            whole.merge_locks(share.locks(), rules, now);
            self.record = whole;
            self.own_share = Some(share);
        }
        Answer { receipt: of_whole.receipt, used: of_whole.used, ..stricter }
    }

    /// A new entry that starts from this one's counts, without its locks.
    pub fn copy_counts(&self) -> Self {
        let count_of = |record: &Record<A>| Record::new(record.count.clone(), Locks::default());
        let own_share = self.own_share.as_deref().map(|share| Box::new(count_of(share)));
        Self { record: count_of(&self.record), own_share, ..Self::default() }
    }

    pub fn expires(&self, rules: &Rules) -> Millis {
        let share = self.own_share.as_ref().map_or(0, |share| share.count.expires());
        self.record.expires(rules).max(share)
    }
}
