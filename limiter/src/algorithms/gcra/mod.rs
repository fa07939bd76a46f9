//! A smooth rate: at most `burst + rate × t` points in any span `t`.
//!
//! This is the generic cell rate algorithm, in its form as a leaky bucket. A spend pours its points
//! in, the bucket drains at the rate, and what would overflow the burst is refused.

mod bucket;
mod wire;

use smallvec::SmallVec;

use self::bucket::{Bucket, units_in};
use crate::{
    Rate,
    rules::{Algorithm, Answer, Call, Locks, Millis, Moment, Op, Rules, Verdict},
};

/// A key that is called at more rates than this forgets the one that it used longest ago.
const MOST_BUCKETS: usize = 8;

/// The buckets of one key that are not empty, with the last one used first. There is usually one.
///
/// Each rate has a bucket of its own, so calls at a fast rate never drain the points of a slow one.
/// A call also counts what the other buckets [carry over](Bucket::carried_over_to), which is how a
/// count survives a change of plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Gcra {
    buckets: SmallVec<[Bucket; 1]>,
}

impl Gcra {
    /// What each bucket counts for at this rate, in the units of this rate.
    fn levels(&self, rate: Rate, now: Moment) -> impl Iterator<Item = f64> {
        self.buckets.iter().map(move |bucket| match bucket.is_for(rate) {
            true => bucket.level_at(now),
            false => bucket.carried_over_to(rate, now),
        })
    }

    /// A spend's receipt is the beginning of the bucket that took it.
    fn receipt(&self, rate: Rate) -> Option<u64> {
        self.buckets.iter().find(|bucket| bucket.is_for(rate)).map(|bucket| bucket.began)
    }

    /// The bucket of this rate, drained up to now and moved to the front. It may be a new one.
    fn own_bucket(&mut self, rate: Rate, now: Moment) -> &mut Bucket {
        match self.buckets.iter().position(|bucket| bucket.is_for(rate)) {
            Some(index) => self.buckets[..=index].rotate_right(1),
            None => {
                self.buckets.truncate(MOST_BUCKETS - 1);
                self.buckets.insert(0, Bucket::empty(rate, now));
            }
        }
        let bucket = &mut self.buckets[0];
        bucket.burst = rate.capacity();
        bucket.drain_to(now);
        bucket
    }
}

impl Algorithm for Gcra {
    fn advance_to(&mut self, now: Moment) {
        for bucket in &mut self.buckets {
            bucket.at = bucket.at.min(now.micros);
        }
        self.buckets.retain(|bucket| bucket.level_at(now) > 0.0);
    }

    fn apply(&mut self, Call { op, rate }: Call, _: &Locks, _: &Rules, now: Moment) -> Answer {
        let full = units_in(rate.capacity(), rate);
        let cost = units_in(op.cost(), rate);
        let level: f64 = self.levels(rate, now).sum();
        let is_granted = matches!(op, Op::Spend(_)) && cost <= full - level;
        let mut answer = Answer::allowed(0, now);
        match op {
            Op::Spend(1..) if is_granted => {
                answer.receipt = self.own_bucket(rate, now).pour_in(cost)
            }
            Op::Overrun(points @ 1..) => {
                self.own_bucket(rate, now).pour_in(units_in(points, rate));
            }
            Op::Refund(points, receipt) if self.receipt(rate) == Some(receipt.began) => {
                self.own_bucket(rate, now).refund(units_in(points, rate), receipt);
            }
            _ => {}
        }

        // All buckets drain at once, so their total falls at least as fast as a single bucket does,
        // and it is zero when the fullest is empty.
        let level: f64 = self.levels(rate, now).sum();
        let fullest = self.levels(rate, now).fold(0.0, f64::max);
        let falls_to = |target: f64| {
            let excess = (level - target).min(fullest);
            now.plus_micros((excess / f64::from(rate.limit())).ceil() as u64)
        };
        let point = units_in(1, rate);
        answer.remaining = ((full - level) / point) as u32;
        answer.used = (level / point).ceil() as u32;
        answer.more_at = falls_to(full - (f64::from(answer.remaining) + 1.0) * point);
        answer.resets_at = falls_to(0.0);
        if !is_granted && cost > full - level {
            answer.verdict = Verdict::Refused;
            answer.retry_at = falls_to(full - cost);
        }
        answer
    }

    /// Keeps the fuller bucket of each rate.
    fn merge(&mut self, other: &Self, now: Moment) {
        for theirs in &other.buckets {
            match self.buckets.iter_mut().find(|ours| ours.has_the_rate_of(theirs)) {
                Some(ours) if theirs.level_at(now) > ours.level_at(now) => *ours = *theirs,
                Some(_) => {}
                None => self.buckets.push(*theirs),
            }
        }
        self.buckets.truncate(MOST_BUCKETS);
    }

    fn clear_up_to(&mut self, unlocked_at: Millis) {
        self.buckets.retain(|bucket| bucket.began / 1000 > unlocked_at);
    }

    fn void_receipts(&mut self) {
        self.buckets.iter_mut().for_each(|bucket| bucket.began += 1);
    }

    fn points(&self, now: Moment) -> u32 {
        self.buckets.iter().map(|bucket| bucket.points_at(now)).sum::<f64>().ceil() as u32
    }

    fn expires(&self) -> Millis {
        self.buckets.iter().map(Bucket::expires).max().unwrap_or(0)
    }
}
