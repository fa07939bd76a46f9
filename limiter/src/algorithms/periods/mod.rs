//! Windows whose end the caller names: a calendar month, or the time up to a subscription's renewal.

mod wire;

use smallvec::SmallVec;

use crate::rules::{Algorithm, Answer, Call, Locks, Millis, Moment, Op, Period, Rules, Verdict};

/// A key that is spent in more periods at once than this forgets the one that it used longest ago.
const MOST_TALLIES: usize = 8;

/// The periods that are running for one key, with the last one used first. There is usually one. A
/// call sees only the tally of its own period, at whatever limit that was spent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Periods {
    tallies: SmallVec<[Tally; 1]>,
}

/// The points spent in one period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Tally {
    period: Period,
    /// The time of its first spend. It is each spend's receipt, so a refund changes no other tally.
    began: Millis,
    count: u32,
}

impl Periods {
    fn tally_of(&self, period: Period) -> Option<Tally> {
        self.tallies.iter().copied().find(|tally| tally.period == period)
    }

    /// Puts the tally first, in place of any other of its period.
    fn put(&mut self, tally: Tally) {
        self.tallies.retain(|other| other.period != tally.period);
        self.tallies.truncate(MOST_TALLIES - 1);
        self.tallies.insert(0, tally);
    }
}

impl Algorithm for Periods {
    fn advance_to(&mut self, now: Moment) {
        self.tallies.retain(|tally| tally.period.ends > now.millis());
    }

    fn apply(&mut self, Call { op, rate }: Call, _: &Locks, _: &Rules, now: Moment) -> Answer {
        let period = rate.period();
        let empty = Tally { period, began: now.millis(), count: 0 };
        let Tally { began, count, .. } = self.tally_of(period).unwrap_or(empty);
        let fits = |count: u32| u64::from(count) + u64::from(op.cost()) <= rate.limit().into();
        let is_granted = matches!(op, Op::Spend(_)) && fits(count);
        let new_count = match op {
            Op::Spend(points) if is_granted => count + points,
            Op::Overrun(points) => count.saturating_add(points),
            Op::Refund(points, receipt) if receipt.began == began => count.saturating_sub(points),
            _ => count,
        };
        if new_count != count {
            self.put(Tally { period, began, count: new_count });
        }

        let mut answer = Answer::allowed(rate.limit().saturating_sub(new_count), now);
        answer.used = new_count;
        answer.resets_at = Moment::from_millis(period.ends);
        answer.more_at = answer.resets_at;
        answer.receipt.began = began;
        if !is_granted && !fits(new_count) {
            answer.verdict = Verdict::Refused;
            answer.retry_at = answer.resets_at;
        }
        answer
    }

    /// Keeps the higher count of each period. It keeps the later `began`, since going back to the earlier
    /// one could make a receipt good again that a repair has voided.
    fn merge(&mut self, other: &Self, _: Moment) {
        for theirs in &other.tallies {
            match self.tallies.iter_mut().find(|ours| ours.period == theirs.period) {
                Some(ours) => {
                    ours.count = ours.count.max(theirs.count);
                    ours.began = ours.began.max(theirs.began);
                }
                None => self.tallies.push(*theirs),
            }
        }
        self.tallies.truncate(MOST_TALLIES);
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
        self.tallies.iter().map(|tally| tally.period.ends).max().unwrap_or(0)
    }
}
