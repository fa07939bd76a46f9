//! How a count survives a move between a smooth rate and a window or a period.
//!
//! Smooth rates spend into buckets, and the others into windows. A call also counts what the other kind
//! still holds, but never changes it. So no point is held twice, and a refund finds its points where they
//! were spent.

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

/// A bucket counts with the points that it still has, if its last call was within one window of `rate`, or
/// in its period. A period with a named end always starts from zero.
pub(super) fn from_buckets(buckets: &Buckets, rate: Rate, now: Moment) -> Option<FromBuckets> {
    let carried = buckets.0.iter().filter_map(|bucket| {
        let last_call = bucket.at.millis();
        let is_in_the_period =
            rate.period().is_none_or(|period| period.begins > 0 && period.begins <= last_call);
        let points = bucket.points_at(now).ceil() as u32;
        let until = end_of_a_window(last_call, rate).min(bucket.expires);
        (is_in_the_period && points > 0 && until > now.millis())
            .then_some(FromBuckets { points, until })
    });
    carried.reduce(|a, b| FromBuckets {
        points: a.points.saturating_add(b.points),
        until: a.until.max(b.until),
    })
}

/// What the fullest window counts for at a smooth `rate`, in the units of that rate: its count, capped at
/// the burst, and drained since the window began.
pub(super) fn from_windows(windows: &Windows, rate: Rate, now: Moment) -> f64 {
    let as_a_bucket = |window: &Window| {
        let points = window.count().min(rate.capacity().into()) as u32;
        let level = units_in(points, rate.window_millis());
        Bucket { level, ..Bucket::empty(rate, Moment::from_millis(window.began)) }
    };
    windows.0.iter().map(|window| as_a_bucket(window).level_at(now)).fold(0.0, f64::max)
}
