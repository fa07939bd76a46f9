use super::{Answer, Millis, Moment, Op, Window, buckets::Buckets, carry_over, windows::Windows};
use crate::Rate;

/// The points that one key has spent. Smooth rates count in `buckets`, and all others in `windows`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    pub windows: Windows,
    pub buckets: Buckets,
}

impl Counts {
    pub fn is_empty(&self) -> bool {
        self.windows.0.is_empty() && self.buckets.0.is_empty()
    }

    pub fn apply(&mut self, op: Op, rate: Rate, now: Moment) -> Answer {
        if rate.burst().is_some() {
            let units = carry_over::from_windows(&self.windows, rate, now);
            self.buckets.apply(op, rate, units, now)
        } else {
            let carried = carry_over::from_buckets(&self.buckets, rate, now);
            self.windows.apply(op, rate, carried, now)
        }
    }

    /// Drops what has expired.
    pub fn advance_to(&mut self, now: Moment) {
        self.windows.advance_to(now.millis());
        self.buckets.advance_to(now);
    }

    /// Drops the windows and buckets that began before `time`.
    pub fn clear_before(&mut self, time: Millis) {
        self.windows.0.retain(|window| window.began >= time);
        self.buckets.0.retain(|bucket| bucket.began >= time);
    }

    /// The part of `copy` that these counts lack. If `copy` was read earlier from the store that these
    /// come from, that is exactly what the store has lost.
    pub fn missing_parts_of(&self, copy: &Self, now: Moment) -> Self {
        let mut lacking = Self::default();
        lacking.windows.0.extend(copy.windows.0.iter().copied().filter(|w| self.windows.lack(w)));
        lacking.buckets.0.extend(copy.buckets.0.iter().filter(|b| self.buckets.lack(b, now)));
        lacking
    }

    /// Takes in lost counts. Doing that twice is the same as doing it once.
    pub fn restore(&mut self, lost: &Self, now: Moment) {
        lost.windows.0.iter().for_each(|window| self.windows.insert(*window));
        lost.buckets.0.iter().for_each(|bucket| self.buckets.restore(*bucket, now));
    }

    /// The highest count, at any rate.
    pub fn points(&self, now: Moment) -> u64 {
        let running = self.windows.0.iter().filter(|window| window.ends > now.millis());
        let buckets = self.buckets.0.iter().map(|bucket| bucket.points_at(now).ceil() as u64);
        running.map(Window::count).chain(buckets).max().unwrap_or(0)
    }

    pub fn expires(&self) -> Millis {
        let windows = self.windows.0.iter().map(|window| window.ends);
        windows.chain(self.buckets.0.iter().map(|bucket| bucket.expires)).max().unwrap_or(0)
    }
}
