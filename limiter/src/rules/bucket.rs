//! The leaky bucket of one smooth rate.
//!
//! So that nothing is rounded, the level is kept in *units*: a point has as many units as the window
//! has microseconds. Exactly `limit` units then drain each microsecond. They are whole numbers in
//! doubles, since Lua has no others: exact up to 2^53, and beyond that off by one part in 10^16.

use super::{CountedIn, Millis, Moment, Receipt};
use crate::{Rate, duration::LONGEST};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bucket {
    /// The time of its first spend.
    pub began: Millis,
    /// When it can be dropped. A refund does not bring this forward, so a store keeps the bucket for as
    /// long as any process's copy of it has points.
    pub expires: Millis,
    /// When it had this `level`.
    pub at: Moment,
    pub level: f64,
    /// The units that were refunded since it began.
    pub refunded: f64,
    pub limit: u32,
    pub window: Millis,
    pub burst: u32,
}

pub(super) fn units_in(points: u32, window: Millis) -> f64 {
    f64::from(points) * (window as f64 * 1000.0)
}

impl Bucket {
    pub fn empty(rate: Rate, now: Moment) -> Self {
        Self {
            began: now.millis(),
            expires: 0,
            at: now,
            level: 0.0,
            refunded: 0.0,
            limit: rate.limit(),
            window: rate.window_millis(),
            burst: rate.capacity(),
        }
    }

    pub fn has_the_rate_of(&self, other: &Self) -> bool {
        (self.limit, self.window, self.burst) == (other.limit, other.window, other.burst)
    }

    pub fn level_at(&self, now: Moment) -> f64 {
        (self.level - self.drained_between(self.at, now)).max(0.0)
    }

    pub fn points_at(&self, now: Moment) -> f64 {
        self.level_at(now) / units_in(1, self.window)
    }

    /// What this bucket counts for at the rate of `other`, in the units of that rate: the points that it
    /// had at its last call, capped at the other burst, and drained at the other rate since. So a change
    /// of plan never makes anybody wait for longer than the new burst takes to refill.
    pub fn carried_over_to(&self, other: &Self, now: Moment) -> f64 {
        if self.level_at(now) == 0.0 {
            return 0.0;
        }
        let units = (self.level / self.window as f64 * other.window as f64).ceil();
        let units = units.min(units_in(other.burst, other.window));
        (units - other.drained_between(self.at, now)).max(0.0)
    }

    /// Pours in what is left `now` of points that were spent `at` that time. A debt is capped at ten
    /// years, which keeps every time in range.
    pub fn add(&mut self, points: u32, at: Moment, now: Moment) {
        let units = (units_in(points, self.window) - self.drained_between(at, now)).max(0.0);
        let most = LONGEST.as_micros() as f64 * f64::from(self.limit);
        self.set_level((self.level_at(now) + units).min(most), now);
    }

    /// Only units of the spend that are still in the bucket can go back, since the rest have come
    /// back by themselves. There are two lower bounds for those, and the larger counts:
    ///
    /// - the spend, less all that has drained since;
    /// - the level just after the spend, less all that has drained or was refunded since, because
    ///   what was poured in first leaves first.
    pub fn refund(&mut self, points: u32, receipt: Receipt, now: Moment) {
        let spend = units_in(receipt.points, self.window);
        let before_draining = match receipt.counted_in {
            _ if receipt.began == self.began => spend.max(receipt.level - self.refunded),
            // The bucket that took the spend is gone.
            CountedIn::Store => 0.0,
            // A write-back has added the spend to this bucket.
            _ => spend,
        };
        let still_there = before_draining - self.drained_between(receipt.spent_at, now);
        let level = self.level_at(now);
        let units = units_in(points, self.window).min(still_there).min(level).max(0.0);
        self.refunded += units;
        self.set_level(level - units, now);
    }

    pub fn set_level(&mut self, level: f64, at: Moment) {
        let empties = at.plus_micros((level / f64::from(self.limit)).ceil() as u64);
        self.expires = self.expires.max(empties.millis() + 1);
        self.level = level;
        self.at = at;
    }

    fn drained_between(&self, from: Moment, to: Moment) -> f64 {
        to.micros.saturating_sub(from.micros) as f64 * f64::from(self.limit)
    }
}
