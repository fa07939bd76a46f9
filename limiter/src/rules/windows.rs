//! Fixed windows and periods. A fixed window lasts for a set time from its first spend. A period, such
//! as a calendar month, is a window whose end is given.
//!
//! A key usually has one window. It has more after a change of its rate, and then three rules keep its
//! count true:
//!
//! 1. Each spend is added to every running window.
//! 2. A call goes by the fullest window that [counts](Window::counts_until) at its rate.
//! 3. If that window ends before one of the call's own rate would, a new window with the later end
//!    starts from its count.

use smallvec::SmallVec;

use super::{
    Answer, Call, Millis, Moment, Op, Period, Receipt, Rules, Verdict, carry_over::FromBuckets,
};
use crate::Rate;

/// Beyond this many windows, a new one replaces the one that was added last.
const MOST_WINDOWS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Windows(pub SmallVec<[Window; 1]>);

/// `spent` and `refunded` only grow. So of two copies of a window, the one with higher totals is newer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Window {
    /// The time of its first spend.
    pub began: Millis,
    pub ends: Millis,
    pub spent: u64,
    pub refunded: u64,
}

impl Window {
    pub fn count(&self) -> u64 {
        self.spent.saturating_sub(self.refunded)
    }

    /// The usual call on the usual key: a spend that fits into the key's one fixed window, at that window's
    /// own length. It answers as [`Record::apply`](super::Record::apply) would, in a third of the time.
    /// For any other call it changes nothing, and returns `None`.
    pub fn try_to_spend(&mut self, call: &Call, rules: &Rules, now: Moment) -> Option<Answer> {
        let Call { op: Op::Spend(points @ 1..), rate, .. } = *call else { return None };
        let is_its_window = rate.is_a_fixed_window()
            && self.began + rate.window_millis() == self.ends
            && (self.began..self.ends).contains(&now.millis());
        if !is_its_window {
            return None;
        }
        let used = u32::try_from(self.count() + u64::from(points)).ok()?;
        let remaining = rate.limit().checked_sub(used)?;

        self.spent += u64::from(points);
        let ends = Moment::from_millis(self.ends);
        Some(Answer {
            used,
            resets_at: ends,
            more_at: ends,
            receipt: Receipt { points, spent_at: now, began: self.began, ..Receipt::default() },
            log_only: rules.log_only,
            ..Answer::allowed(remaining, now)
        })
    }

    fn is_the_same_as(&self, other: &Self) -> bool {
        (self.began, self.ends) == (other.began, other.ends)
    }

    /// Until when it counts for calls at `rate`. That is zero if it never does.
    fn counts_until(&self, rate: Rate) -> Millis {
        match rate.period() {
            Some(period) if !self.belongs_to(period) => 0,
            _ => self.ends.min(end_of_a_window(self.began, rate)),
        }
    }

    fn belongs_to(&self, period: Period) -> bool {
        let Period { begins, ends } = period;
        if period.has_only_an_end() {
            return self.ends == ends;
        }
        // The same month in another time zone can have begun a little earlier.
        let is_near = |a: Millis, b: Millis| 2 * a.abs_diff(b) < ends - begins;
        self.began >= begins || (is_near(self.began, begins) && is_near(self.ends, ends))
    }
}

pub(super) fn end_of_a_window(began: Millis, rate: Rate) -> Millis {
    rate.period().map_or(began + rate.window_millis(), |period| period.ends)
}

impl Windows {
    /// A window that is dated after `now` is dated `now` instead, so that a clock which went back
    /// lengthens no wait.
    pub fn advance_to(&mut self, now: Millis) {
        self.0.retain(|window| {
            window.began = window.began.min(now);
            window.ends > now
        });
    }

    /// The points that are `carried` over from buckets count on top of the fullest window's.
    pub(super) fn apply(
        &mut self,
        op: Op,
        rate: Rate,
        carried: Option<FromBuckets>,
        now: Moment,
    ) -> Answer {
        let fits = |count: u64| count + u64::from(op.cost()) <= rate.limit().into();
        let count = self.count(rate, now) + carried.map_or(0, |carried| carried.points.into());
        let is_granted = matches!(op, Op::Spend(_)) && fits(count);
        match op {
            Op::Spend(points) if is_granted => self.add(points, now, rate, now),
            Op::Add { points, at, .. } => self.add(points, at.min(now), rate, now),
            Op::Refund { points, receipt } => self.refund(points, receipt),
            _ => {}
        }

        let mut answer = self.figures(rate, now);
        if let Some(FromBuckets { points, until }) = carried {
            answer.used = answer.used.saturating_add(points);
            answer.remaining = answer.remaining.saturating_sub(points);
            answer.resets_at = answer.resets_at.max(Moment::from_millis(until));
            answer.more_at = answer.resets_at;
        }
        if !is_granted && !fits(answer.used.into()) {
            let too_full = self.counting(rate, now).filter(|window| !fits(window.count()));
            let ends = too_full.map(|window| window.counts_until(rate));
            let last_end = ends.chain(carried.map(|carried| carried.until)).max();
            answer.verdict = Verdict::Refused;
            answer.retry_at = last_end.map_or(answer.resets_at, Moment::from_millis);
        }
        answer
    }

    fn count(&self, rate: Rate, now: Moment) -> u64 {
        self.fullest(rate, now).map_or(0, Window::count)
    }

    /// Counts points that were spent `at` that time, in the windows that were running then.
    pub fn add(&mut self, points: u32, at: Moment, rate: Rate, now: Moment) {
        if points == 0 {
            return;
        }
        let at = at.millis();
        let fullest = self.fullest(rate, now).copied();
        let began = fullest.map_or(at, |fullest| fullest.began.min(at));
        let ends = end_of_a_window(began, rate);
        let covers_them = fullest.is_some_and(|window| window.began <= at && window.ends >= ends);
        if !covers_them && ends > now.millis() {
            self.insert(Window { began, ends, ..fullest.unwrap_or_default() });
        }
        for window in self.0.iter_mut().filter(|window| window.began <= at) {
            window.spent += u64::from(points);
        }
    }

    fn refund(&mut self, points: u32, receipt: Receipt) {
        for window in self.0.iter_mut().filter(|window| window.began <= receipt.began) {
            window.refunded = window.spent.min(window.refunded + u64::from(points));
        }
    }

    /// The figures of the key. The answer allows, whatever they are.
    pub fn figures(&self, rate: Rate, now: Moment) -> Answer {
        let fullest = self.fullest(rate, now).filter(|window| window.count() > 0);
        let used = fullest.map_or(0, |window| window.count().try_into().unwrap_or(u32::MAX));
        let ends = match rate.period() {
            Some(period) => Some(period.ends),
            None => fullest.map(|window| window.counts_until(rate)),
        };
        let resets_at = ends.map_or(now, Moment::from_millis);
        let began = self.0.iter().map(|window| window.began).max().unwrap_or(0);
        Answer {
            used,
            resets_at,
            more_at: resets_at,
            receipt: Receipt { began, ..Receipt::default() },
            ..Answer::allowed(rate.limit().saturating_sub(used), now)
        }
    }

    /// Whether these windows lack this one, or have only an older copy of it.
    pub fn lack(&self, window: &Window) -> bool {
        let ours = self.0.iter().find(|ours| ours.is_the_same_as(window));
        ours.is_none_or(|ours| ours.spent < window.spent || ours.refunded < window.refunded)
    }

    /// Adds a window. If it is here already, this keeps the higher of each total.
    pub fn insert(&mut self, window: Window) {
        match self.0.iter_mut().find(|ours| ours.is_the_same_as(&window)) {
            Some(ours) => {
                ours.spent = ours.spent.max(window.spent);
                ours.refunded = ours.refunded.max(window.refunded);
            }
            None => {
                self.0.truncate(MOST_WINDOWS - 1);
                self.0.push(window);
            }
        }
    }

    /// For two sets of windows that have counted different spends of one key: adds to each window what the
    /// other set has counted since that window began. If they have a window in common, this was done before.
    pub fn exchange_spends(&mut self, other: &mut Self) {
        if self.0.iter().any(|ours| other.0.iter().any(|theirs| ours.is_the_same_as(theirs))) {
            return;
        }
        let ours = self.clone();
        self.add_spends_of(other);
        other.add_spends_of(&ours);
    }

    fn add_spends_of(&mut self, other: &Self) {
        for window in &mut self.0 {
            let since = other.0.iter().filter(|theirs| theirs.began >= window.began);
            if let Some(fullest) = since.max_by_key(|theirs| theirs.count()) {
                window.spent += fullest.spent;
                window.refunded += fullest.refunded;
            }
        }
    }

    fn counting(&self, rate: Rate, now: Moment) -> impl Iterator<Item = &Window> {
        self.0.iter().filter(move |window| window.counts_until(rate) > now.millis())
    }

    fn fullest(&self, rate: Rate, now: Moment) -> Option<&Window> {
        self.counting(rate, now).max_by_key(|window| (window.count(), window.ends))
    }
}
