//! The outage mode [`Share`](crate::Outage::Share): a call must fit both the whole limit, and this
//! process's part of it.

use std::cmp::max_by_key;

use crate::rules::{
    Answer, Call, CountedIn, Counts, Millis, Moment, Op, Receipt, Record, Rules, Source, Verdict,
};

/// What this process has admitted on its own for one key. It outlasts an outage, so that a second one in
/// the same window gives no second part.
#[derive(Debug, Default)]
pub(super) struct Share(Counts);

impl Share {
    /// Applies the call to the key's `record` and to this share, or to neither.
    pub fn apply(
        &mut self,
        record: &mut Record,
        call: &Call,
        instances: u32,
        rules: &Rules,
        now: Moment,
    ) -> Answer {
        if let Op::Refund { .. } = call.op {
            self.refund(call, instances, now);
            return record.apply(call, rules, now);
        }
        let rate = call.rate.divided_by(instances);
        let mut whole = record.clone();
        let of_whole = whole.apply(call, rules, now);
        let exceeds_the_share = call.op.asks_permission() && call.op.cost() > rate.capacity();
        if exceeds_the_share && !of_whole.is_violation() {
            // No wait would help, short of the store's return.
            return Answer { verdict: Verdict::Busy, source: Source::Unavailable, ..of_whole };
        }

        // The share has the key's locks, and all the holds of this process.
        let mut share = Record { counts: self.0.clone(), ..record.clone() };
        share.counts.clear_before(share.locks.counts_from());
        let of_share = share.apply(&Call { rate, ..*call }, rules, now);

        let stricter = max_by_key(of_share, of_whole, |answer| {
            let refuses = answer.verdict != Verdict::Allowed;
            (answer.is_violation(), refuses, answer.retry_at, u32::MAX - answer.remaining)
        });
        if !call.op.asks_permission() || stricter.verdict == Verdict::Allowed {
            // The failure that uses up the share starts a lock like any other.
            whole.merge_locks(&share.locks, rules, now);
            *record = whole;
            self.0 = share.counts;
        }
        Answer { receipt: of_whole.receipt, used: of_whole.used, ..stricter }
    }

    /// Gives the share its points back, if the call refunds a spend that this process admitted on its own.
    pub fn refund(&mut self, call: &Call, instances: u32, now: Moment) {
        let Op::Refund { points, receipt } = call.op else { return };
        if receipt.counted_in == CountedIn::Store {
            return;
        }
        // The receipt names a window or a bucket of the whole limit. The share's is found by the time.
        let receipt = Receipt { began: receipt.spent_at.millis(), level: 0.0, ..receipt };
        self.0.apply(Op::Refund { points, receipt }, call.rate.divided_by(instances), now);
    }

    pub fn expires(&self) -> Millis {
        self.0.expires()
    }
}
