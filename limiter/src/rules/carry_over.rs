//! How a count survives a move between a smooth rate and a window or a period.
//!
//! Smooth rates spend into buckets, and the others into windows. A call also counts the points of the other
//! kind, but does not move them. So each point is stored once, where its refund will find it.

use super::{
    Bucket, Millis, Moment, Window,
    bucket::units_in,
    buckets::Buckets,
    windows::{Windows, end_of_a_window},
};
use crate::Rate;

/// The points in a key's buckets that count at a fixed window or a period.
#[derive(Clone, Copy, Debug)]
pub(super) struct FromBuckets {
    pub points: u32,
    /// By then none of them counts.
    pub until: Millis,
}

/// The points that have not drained from a bucket count as if they were spent when the bucket last changed.
/// They stop counting when a window of `rate` that began then would end.
pub(super) fn from_buckets(buckets: &Buckets, rate: Rate, now: Moment) -> Option<FromBuckets> {
    let carried = buckets.0.iter().filter_map(|bucket| {
        let changed = bucket.at.millis();
        if rate.period().is_some_and(|period| period.has_only_an_end() || changed < period.begins) {
            return None;
        }
        let points = bucket.points_at(now).ceil() as u32;
        let until = end_of_a_window(changed, rate).min(bucket.expires);
        (points > 0 && until > now.millis()).then_some(FromBuckets { points, until })
    });
    carried.reduce(|a, b| FromBuckets {
        points: a.points.saturating_add(b.points),
        until: a.until.max(b.until),
    })
}

/// What the windows count for at a smooth `rate`, in the units of that rate. Each window's count is capped
/// at the burst, and drained as if it was all spent when the window began. The highest result counts.
pub(super) fn from_windows(windows: &Windows, rate: Rate, now: Moment) -> f64 {
    let as_a_bucket = |window: &Window| {
        let points = window.count().min(rate.capacity().into()) as u32;
        let level = units_in(points, rate.window_millis());
        Bucket { level, ..Bucket::empty(rate, Moment::from_millis(window.began)) }
    };
    windows.0.iter().map(|window| as_a_bucket(window).level_at(now)).fold(0.0, f64::max)
}
