//! A fixed window, which starts at its first spend.

pub(super) mod wire;

use smallvec::SmallVec;

use crate::{
    Rate,
    rules::{Algorithm, Answer, Call, Locks, Millis, Moment, Op, Rules, Verdict, drop_redundant},
};

/// The windows that are running for one key. There is usually one. There are more after an outage
/// in which instances started their own, or while calls come at several window lengths.
///
/// A call *sees* the tallies that are younger than its own window. The highest of those decides it,
/// and what it spends is added to every tally, seen or not.
/// So a call at a short length can start a new window without freeing the points of a long one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Window {
    tallies: SmallVec<[Tally; 1]>,
}

/// The points spent in one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Tally {
    began: Millis,
    count: u32,
    length: Millis,
}

impl Tally {
    fn ends(&self) -> Millis {
        self.began.saturating_add(self.length)
    }
}

/// The tallies that one call sees.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub rate: Rate,
    /// Tallies that began before this do not count, and get no more points. Only a guard has any.
    pub counts_from: Millis,
    pub now: Moment,
}

impl View {
    /// When the tally stops mattering to calls at this rate.
    fn end_of(self, tally: &Tally) -> Moment {
        let ends = tally.began + tally.length.min(self.rate.window_millis());
        // Only a guard counts a calendar rate in a `Window`.
        Moment::from_millis(ends.min(self.rate.period().ends))
    }

    fn sees(self, tally: &Tally) -> bool {
        tally.began >= self.counts_from && self.end_of(tally) > self.now
    }
}

impl Window {
    pub(super) fn spent(&self, view: View) -> u32 {
        let seen = self.tallies.iter().filter(|tally| view.sees(tally));
        seen.map(|tally| tally.count).max().unwrap_or(0)
    }

    pub(super) fn add(&mut self, points: u32, view: View) {
        let length = view.rate.window_millis();
        let seen = self.tallies.iter_mut().filter(|tally| view.sees(tally));
        match seen.max_by_key(|tally| tally.count) {
            // After a change to a longer window, the count carries over for all of it.
            Some(highest) => highest.length = highest.length.max(length),
            None => self.tallies.push(Tally { began: view.now.millis(), count: 0, length }),
        }
        for tally in self.tallies.iter_mut().filter(|tally| tally.began >= view.counts_from) {
            tally.count = tally.count.saturating_add(points);
        }
    }

    /// The figures of the key. The answer allows, whatever they are.
    pub(super) fn figures(&self, view: View) -> Answer {
        let limit = view.rate.limit();
        let mut answer = Answer { used: self.spent(view), ..Answer::allowed(limit, view.now) };
        let in_use = self.tallies.iter().filter(|tally| tally.count > 0 && view.sees(tally));
        if let Some(highest) = in_use.max_by_key(|tally| (tally.count.min(limit), tally.began)) {
            answer.remaining = limit.saturating_sub(highest.count);
            answer.resets_at = view.end_of(highest);
            answer.more_at = answer.resets_at;
        }
        answer
    }

    /// A spend's receipt is the beginning of the newest tally that is as long as its window. That
    /// tally and all older ones have the spend in them. The receipt no longer matches once that
    /// window has ended, or a repair has voided it.
    fn receipt(&self, rate: Rate) -> Millis {
        let long_enough = self.tallies.iter().filter(|tally| tally.length >= rate.window_millis());
        long_enough.map(|tally| tally.began).max().unwrap_or(0)
    }
}

impl Algorithm for Window {
    fn advance_to(&mut self, now: Moment) {
        for tally in &mut self.tallies {
            // It may be one millisecond ahead, since `void_receipts` adds one.
            if tally.began > now.millis() + 1 {
                tally.began = now.millis();
            }
        }
        self.tallies.retain(|tally| tally.ends() > now.millis());
    }

    fn apply(&mut self, Call { op, rate }: Call, _: &Locks, _: &Rules, now: Moment) -> Answer {
        let view = View { rate, counts_from: 0, now };
        let fits = |spent: u32| u64::from(spent) + u64::from(op.cost()) <= rate.limit().into();
        let is_granted = matches!(op, Op::Spend(_)) && fits(self.spent(view));
        match op {
            Op::Spend(points @ 1..) if is_granted => self.add(points, view),
            Op::Overrun(points @ 1..) => self.add(points, view),
            Op::Refund(points, receipt) if receipt.began == self.receipt(rate) => {
                for tally in self.tallies.iter_mut().filter(|tally| tally.began <= receipt.began) {
                    tally.count = tally.count.saturating_sub(points);
                }
            }
            _ => {}
        }

        let mut answer = self.figures(view);
        if is_granted {
            answer.receipt.began = self.receipt(rate);
        } else if !fits(self.spent(view)) {
            let too_high =
                self.tallies.iter().filter(|tally| view.sees(tally) && !fits(tally.count));
            answer.verdict = Verdict::Refused;
            answer.retry_at = too_high.map(|tally| view.end_of(tally)).max().unwrap_or(now);
        }
        answer
    }

    /// Keeps every tally unless a newer one is as high and lasts as long, as with locks.
    fn merge(&mut self, other: &Self, _: Moment) {
        if self != other {
            self.tallies.extend_from_slice(&other.tallies);
            self.tallies = SmallVec::from_slice(&drop_redundant(&self.tallies, |newer, older| {
                newer.count >= older.count && newer.ends() >= older.ends()
            }));
        }
    }

    fn clear_up_to(&mut self, unlocked_at: Millis) {
        self.tallies.retain(|tally| tally.began > unlocked_at);
    }

    fn void_receipts(&mut self) {
        self.tallies.iter_mut().for_each(|tally| tally.began += 1);
    }

    fn points(&self, _: Moment) -> u32 {
        self.tallies.iter().map(|tally| tally.count).max().unwrap_or(0)
    }

    fn expires(&self) -> Millis {
        self.tallies.iter().map(Tally::ends).max().unwrap_or(0)
    }
}
