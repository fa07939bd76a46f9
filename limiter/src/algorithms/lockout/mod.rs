//! A guard's count: failures in a fixed window, of which the one that reaches the limit starts a lock.

mod wire;

use super::window::{View, Window};
use crate::rules::{
    Algorithm, Answer, Call, Hold, HoldId, Locks, Millis, Moment, Op, Rules, Verdict,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lockout {
    /// After a merge, some can be older than the end of a lock. Those do not count, but are kept: a
    /// failure at 10:10 counts again if a lock from 10:00 to 10:30 turns out to be lifted at 10:05.
    pub failures: Window,
    /// Kept apart from failures, so attempts under way can delay a caller but never lock one.
    pub holds: Vec<Hold>,
}

impl Algorithm for Lockout {
    fn advance_to(&mut self, now: Moment) {
        self.failures.advance_to(now);
        self.holds.retain(|hold| hold.lapses > now.millis());
    }

    fn apply(&mut self, call: Call, locks: &Locks, rules: &Rules, now: Moment) -> Answer {
        let view = View { rate: call.rate, counts_from: locks.failures_count_from(), now };
        let limit = call.rate.limit();
        // A hold that lapses later than a new one would was dated before the clock went back.
        let lapses = now.millis() + rules.hold_for;
        self.holds.iter_mut().for_each(|hold| hold.lapses = hold.lapses.min(lapses));
        self.holds.retain(|hold| Some(hold.id) != call.op.hold());

        let mut verdict = Verdict::Allowed;
        match call.op {
            Op::Reserve(id) => {
                // At least one, in case the limit was lowered under a running count.
                let points = limit.saturating_sub(self.failures.spent(view)).max(1);
                match self.holds.len() < points as usize {
                    true => self.holds.push(Hold { id, lapses }),
                    false => verdict = Verdict::Busy,
                }
            }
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
        self.holds.retain(|hold| Some(hold.id) == of_this_call);
        self.holds.extend(own_copy.holds.iter().filter(|hold| Some(hold.id) != of_this_call));
    }

    fn points(&self, now: Moment) -> u32 {
        self.failures.points(now)
    }

    fn expires(&self) -> Millis {
        self.holds.iter().map(|hold| hold.lapses).fold(self.failures.expires(), Millis::max)
    }
}
