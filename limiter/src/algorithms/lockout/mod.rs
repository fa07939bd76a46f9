//! Failures in a fixed window, of which the one that reaches the limit starts a lock.

use serde::{Deserialize, Serialize};

use super::window::{self, Window};
use crate::{
    clock::{Millis, Moment},
    rules::{Algorithm, Call, Format, HoldId, Locks, Op, Rules, Terms, Usage, Verdict},
};

const FORMAT: Format = Format {
    name: "r1",
    lua: &[
        Format::LOCKS,
        window::LUA,
        include_str!("lockout.lua"),
        Format::RECORD,
        Format::AS_JSON,
    ],
};

/// Any more abandoned reservations on one key are left to lapse.
const MOST_ABANDONED: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lockout {
    #[serde(flatten)]
    pub failures: Window,
    /// Kept apart from failures, so attempts under way can delay a caller but never lock one.
    /// They are not merged: an instance would never see another's settled.
    #[serde(default, skip_serializing)]
    pub holds: Vec<Hold>,
    /// Only in an instance's copy: reservations that Redis may hold, but will never see settled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    abandoned: Vec<Hold>,
}

/// A point reserved for an attempt under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub id: HoldId,
    lapses: Millis,
}

impl Hold {
    fn new(id: HoldId, rules: &Rules, now: Moment) -> Self {
        Self { id, lapses: now.millis() + rules.hold_for }
    }
}

impl Lockout {
    fn release(&mut self, op: Op) {
        if let Op::Release(id) | Op::Fail(id) = op {
            self.holds.retain(|hold| hold.id != id);
        }
    }
}

impl Algorithm for Lockout {
    const REFUNDS: bool = false;

    fn format(_merged: bool) -> Format {
        FORMAT
    }

    fn serves(_: Terms) -> bool {
        true
    }

    fn tidy(&mut self, locks: &Locks, rules: &Rules, now: Moment) {
        self.failures.tidy(locks, rules, now);
        self.holds.retain(|hold| hold.lapses > now.millis());
        self.abandoned.retain(|hold| hold.lapses > now.millis());
    }

    fn step(&mut self, locks: &mut Locks, rules: &Rules, call: Call, now: Moment) -> Verdict {
        self.release(call.op);
        match call.op {
            // Before anything is counted, so retries never extend a lock.
            _ if locks.running(now.millis()).is_some() => return Verdict::Refused,
            Op::Reserve(id) => {
                // At least one, in case the limit was lowered under a running count.
                let points = call.terms.limit.saturating_sub(self.failures.spent(locks)).max(1);
                if self.holds.len() >= points as usize {
                    return Verdict::Busy;
                }
                self.holds.push(Hold::new(id, rules, now));
            }
            Op::Fail(_) => {
                self.failures.add(1, locks, rules, call.terms, now);
                if self.failures.spent(locks) >= call.terms.limit {
                    let step = locks.step(rules, now.millis());
                    locks.start(rules.lock_after(step), step + 1, now.millis());
                    self.failures = Window::default();
                    return Verdict::JustLocked;
                }
            }
            _ => {}
        }
        Verdict::Allowed
    }

    fn usage(&self, locks: &Locks, call: Call, now: Moment) -> Usage {
        // Only a lock refuses.
        Usage { retry_at: now, ..self.failures.usage(locks, call, now) }
    }

    fn merge(&mut self, other: &Self, now: Moment) {
        self.failures.merge(&other.failures, now);
        other.abandoned.iter().for_each(|hold| self.release(Op::Release(hold.id)));
    }

    fn began(&self) -> Millis {
        self.failures.began()
    }

    fn expires(&self, rules: &Rules) -> Millis {
        let holds = self.holds.iter().chain(&self.abandoned);
        holds.map(|hold| hold.lapses).fold(self.failures.expires(rules), Millis::max)
    }

    fn answered(&mut self, rules: &Rules, op: Op, verdict: Verdict, now: Moment) {
        self.release(op);
        if let (Op::Reserve(id), Verdict::Allowed) = (op, verdict) {
            self.holds.push(Hold::new(id, rules, now));
        }
    }

    fn unanswered(&mut self, rules: &Rules, op: Op, now: Moment) {
        if let Op::Reserve(id) | Op::Release(id) | Op::Fail(id) = op
            && self.abandoned.len() < MOST_ABANDONED
        {
            self.abandoned.push(Hold::new(id, rules, now));
        }
    }
}
