//! A guard's count: failures in a fixed window, of which the one that reaches the limit starts a lock.

mod wire;

use super::{
    places::Places,
    window::{View, Window},
};
use crate::rules::{Algorithm, Answer, Call, HoldId, Locks, Millis, Moment, Op, Rules, Verdict};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lockout {
    /// After a merge, some can be older than the end of a lock. Those do not count, but are kept: a
    /// failure at 10:10 counts again if a lock from 10:00 to 10:30 turns out to be lifted at 10:05.
    pub failures: Window,
    /// Kept apart from failures, so attempts under way can delay a caller but never lock one.
    pub attempts: Places,
}

impl Algorithm for Lockout {
    fn advance_to(&mut self, now: Moment) {
        self.failures.advance_to(now);
        self.attempts.advance_to(now);
    }

    fn apply(&mut self, call: Call, locks: &Locks, rules: &Rules, now: Moment) -> Answer {
        // At a calendar rate, the failures of an earlier period no longer count either.
        let counts_from = locks.failures_count_from().max(call.rate.period().begins);
        let view = View { rate: call.rate, counts_from, now };
        let limit = call.rate.limit();
        // At least one, in case the limit was lowered under a running count.
        let points_left = limit.saturating_sub(self.failures.spent(view)).max(1);
        let had_a_point = self.attempts.update(call.op, points_left, rules, now);

        let mut verdict = Verdict::Allowed;
        match call.op {
            Op::Reserve(_) if !had_a_point => verdict = Verdict::Busy,
            Op::Fail(_) => {
                self.failures.add(1, view);
                if self.failures.spent(view) >= limit {
                    self.failures = Window::default();
                    verdict = Verdict::JustLocked;
                }
            }
            _ => {}
        }
        Answer { verdict, ..self.failures.figures(view) }
    }

    /// Holds are not merged: a process would never hear that another's were settled.
    fn merge(&mut self, other: &Self, now: Moment) {
        self.failures.merge(&other.failures, now);
    }

    fn clear_up_to(&mut self, unlocked_at: Millis) {
        self.failures.clear_up_to(unlocked_at);
    }

    fn keep_own_holds(&mut self, own_copy: &Self, of_this_call: Option<HoldId>) {
        self.attempts.keep_own_holds(&own_copy.attempts, of_this_call);
    }

    fn points(&self, now: Moment) -> u32 {
        self.failures.points(now)
    }

    fn expires(&self) -> Millis {
        self.failures.expires().max(self.attempts.expires())
    }
}
