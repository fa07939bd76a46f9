//! A smooth rate: at most `burst + rate × t` points in any span `t`.
//!
//! This is the generic cell rate algorithm, in its form as a leaky bucket. A spend pours its points
//! in, the bucket drains at the rate, and what would overflow the burst is refused.

use super::{Answer, Bucket, Moment, Op, Receipt, Verdict, bucket::units_in};
use crate::Rate;

/// A key that is called at more rates than this forgets the one that it used longest ago.
const MOST_BUCKETS: usize = 8;

/// The buckets of one key, with the last one used first. There is usually one.
///
/// Each rate has a bucket of its own, so calls at a fast rate never drain the points of a slow one.
/// A call also counts what the other buckets [carry over](Bucket::carried_over_to), which is how a
/// count survives a change of plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Buckets(pub Vec<Bucket>);

impl Buckets {
    /// A level that is dated after `now` is dated `now` instead, so that a clock which went back
    /// lengthens no wait.
    pub fn advance_to(&mut self, now: Moment) {
        self.0.retain_mut(|bucket| {
            bucket.at = bucket.at.min(now);
            bucket.expires > now.millis()
        });
    }

    /// The `units_from_windows` count like one more bucket.
    pub fn apply(&mut self, op: Op, rate: Rate, units_from_windows: f64, now: Moment) -> Answer {
        let empty = Bucket::empty(rate, now);
        let found = self.with_the_rate_of(&empty).copied();
        let mut own = found.unwrap_or(empty);
        let [point, cost, full] = [1, op.cost(), own.burst].map(|n| units_in(n, own.window));
        let level = self.levels(own, now).sum::<f64>() + units_from_windows;
        let is_granted = matches!(op, Op::Spend(_)) && cost <= full - level;
        match op {
            Op::Spend(points @ 1..) if is_granted => {
                own.add(points, now, now);
                self.put_first(own);
            }
            Op::Add { points: points @ 1.., at, .. } => {
                own.add(points, at, now);
                self.put_first(own);
            }
            Op::Refund { points, receipt } if found.is_some() => {
                own.refund(points, receipt, now);
                self.put_first(own);
            }
            _ => {}
        }

        // All buckets drain at once, so their total falls at least as fast as a single bucket does,
        // and it is zero when the fullest is empty.
        let level = self.levels(own, now).sum::<f64>() + units_from_windows;
        let fullest = self.levels(own, now).fold(units_from_windows, f64::max);
        let falls_to = |target: f64| {
            let excess = (level - target).min(fullest);
            now.plus_micros((excess / f64::from(rate.limit())).ceil() as u64)
        };
        let remaining = ((full - level) / point) as u32;
        let is_refused = !is_granted && cost > full - level;
        let level_and_refunds = own.level + own.refunded;
        Answer {
            verdict: if is_refused { Verdict::Refused } else { Verdict::Allowed },
            used: (level / point).ceil() as u32,
            retry_at: if is_refused { falls_to(full - cost) } else { now },
            more_at: falls_to(full - (f64::from(remaining) + 1.0) * point),
            resets_at: falls_to(0.0),
            receipt: Receipt { began: own.began, level: level_and_refunds, ..Receipt::default() },
            ..Answer::allowed(remaining, now)
        }
    }

    /// Whether this copy of a bucket has points that these buckets have lost. If they have a newer
    /// level for the same bucket, a lower one comes from a refund, and is no loss.
    pub fn lack(&self, copy: &Bucket, now: Moment) -> bool {
        let ours = self.with_the_rate_of(copy);
        let is_newer = ours.is_some_and(|ours| ours.began == copy.began && ours.at > copy.at);
        !is_newer && self.are_lower_than(copy, now)
    }

    /// Takes in a copy of a bucket, if it is fuller than ours of that rate.
    pub fn restore(&mut self, copy: Bucket, now: Moment) {
        if self.are_lower_than(&copy, now) {
            self.put_first(copy);
        }
    }

    fn are_lower_than(&self, copy: &Bucket, now: Moment) -> bool {
        self.with_the_rate_of(copy).map_or(0.0, |ours| ours.level_at(now)) < copy.level_at(now)
    }

    /// What each bucket counts for at the rate of `own`, in the units of that rate.
    fn levels(&self, own: Bucket, now: Moment) -> impl Iterator<Item = f64> {
        self.0.iter().map(move |bucket| match bucket.has_the_rate_of(&own) {
            true => bucket.level_at(now),
            false => bucket.carried_over_to(&own, now),
        })
    }

    fn with_the_rate_of(&self, other: &Bucket) -> Option<&Bucket> {
        self.0.iter().find(|bucket| bucket.has_the_rate_of(other))
    }

    /// The bucket replaces any other of its rate.
    fn put_first(&mut self, bucket: Bucket) {
        self.0.retain(|other| !other.has_the_rate_of(&bucket));
        self.0.truncate(MOST_BUCKETS - 1);
        self.0.reserve_exact(1);
        self.0.insert(0, bucket);
    }
}
