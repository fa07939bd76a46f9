//! The leaky bucket of one rate.
//!
//! So that nothing is rounded, the level is kept in *units*: a point has as many units as the window
//! has microseconds. Exactly `limit` units then drain each microsecond. They are whole numbers in
//! doubles, since Lua has no others: exact up to 2^53, and beyond that off by one part in 10^16.

use serde::{Deserialize, Serialize};

use crate::{
    Rate,
    duration::LONGEST,
    rules::{Millis, Moment, Receipt},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Bucket {
    /// When it was last empty, in microseconds.
    pub began: u64,
    /// When it had this `level`, in microseconds.
    pub at: u64,
    pub level: f64,
    /// The units that have drained since it began.
    pub drained: f64,
    /// The units that were refunded since it began.
    pub refunded: f64,
    pub limit: u32,
    pub window: Millis,
    /// It is zero in a bucket that an older instance stored, which then serves any burst.
    #[serde(default)]
    pub burst: u32,
}

pub(super) fn units_in(points: u32, rate: Rate) -> f64 {
    f64::from(points) * (rate.window_millis() as f64 * 1000.0)
}

impl Bucket {
    pub fn empty(rate: Rate, now: Moment) -> Self {
        Self {
            began: now.micros,
            at: now.micros,
            level: 0.0,
            drained: 0.0,
            refunded: 0.0,
            limit: rate.limit(),
            window: rate.window_millis(),
            burst: rate.capacity(),
        }
    }

    pub fn is_for(&self, rate: Rate) -> bool {
        self.has_the_rate_of(&Self::empty(rate, Moment::default()))
    }

    pub fn has_the_rate_of(&self, other: &Self) -> bool {
        let same_burst = self.burst == other.burst || self.burst == 0 || other.burst == 0;
        self.limit == other.limit && self.window == other.window && same_burst
    }

    pub fn level_at(&self, now: Moment) -> f64 {
        (self.level - self.micros_until(now) * f64::from(self.limit)).max(0.0)
    }

    pub fn points_at(&self, now: Moment) -> f64 {
        self.level_at(now) / (self.window as f64 * 1000.0)
    }

    /// What this bucket counts for at another rate, in the units of that rate: the points that it had
    /// at its last call, capped at the new burst, and drained at the new rate since. So a change of plan
    /// never makes anybody wait for longer than the new burst takes to refill.
    pub fn carried_over_to(&self, rate: Rate, now: Moment) -> f64 {
        let units = (self.level / self.window as f64 * rate.window_millis() as f64).ceil();
        let units = units.min(units_in(rate.capacity(), rate));
        (units - self.micros_until(now) * f64::from(rate.limit())).max(0.0)
    }

    pub fn drain_to(&mut self, now: Moment) {
        let level = self.level_at(now);
        self.drained += self.level - level;
        self.level = level;
        self.at = now.micros;
    }

    /// A debt is capped at ten years, which keeps every time in range.
    pub fn pour_in(&mut self, units: f64) -> Receipt {
        self.level = (self.level + units).min(LONGEST.as_micros() as f64 * f64::from(self.limit));
        let marks = [self.drained + units, self.drained + self.refunded + self.level];
        Receipt { began: self.began, marks }
    }

    /// Only units of the spend that are still in the bucket can go back, since the rest have come
    /// back by themselves. The receipt's marks give two lower bounds for that, and the larger counts:
    ///
    /// - the spend, less all that has drained since;
    /// - the level just after the spend, less all that has drained or was refunded since, because
    ///   what was poured in first leaves first.
    pub fn refund(&mut self, units: f64, Receipt { marks: [spend, level], .. }: Receipt) {
        let still_there = spend.max(level - self.refunded) - self.drained;
        let units = units.min(still_there).min(self.level).max(0.0);
        self.level -= units;
        self.refunded += units;
    }

    /// When it will be empty.
    pub fn expires(&self) -> Millis {
        let micros_to_drain = (self.level / f64::from(self.limit)).ceil();
        self.at.saturating_add(micros_to_drain as u64).div_ceil(1000)
    }

    fn micros_until(&self, now: Moment) -> f64 {
        now.micros.saturating_sub(self.at) as f64
    }
}
