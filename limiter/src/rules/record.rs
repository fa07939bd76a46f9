use serde::{Deserialize, Serialize};

use super::{History, HoldId, Op, Reading, Rules, Verdict};
use crate::clock::Millis;

/// The whole state of a guarded key. In Redis, one JSON value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub history: History,
    /// Kept apart from failures, so attempts under way can delay a caller but never lock one.
    #[serde(default)]
    pub holds: Vec<Hold>,
}

/// A point reserved for an attempt under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub id: HoldId,
    pub lapses: Millis,
}

impl Hold {
    pub fn new(id: HoldId, rules: &Rules, now: Millis) -> Self {
        let lapses = now + rules.hold_for;
        Self { id, lapses }
    }
}

impl Record {
    pub fn step(&mut self, rules: &Rules, op: Op, now: Millis) -> Verdict {
        self.history.tidy(rules, now);
        self.holds.retain(|hold| hold.lapses > now);
        if let Op::Release(id) | Op::Fail(id) = op {
            self.release(id);
        }
        let verdict = self.decide(rules, op, now);
        self.history.tidy(rules, now);
        verdict
    }

    fn decide(&mut self, rules: &Rules, op: Op, now: Millis) -> Verdict {
        let refusing = self.is_refusing(rules, now);
        let history = &mut self.history;
        match op {
            Op::Unlock => history.lift(rules, now),
            Op::Block(length) => {
                history.lock(length, 0, now);
                return Verdict::Refused;
            }
            // Before anything is counted, so retries never extend a lock.
            _ if refusing => return Verdict::Refused,
            Op::Look | Op::Release(_) => {}
            Op::Hit => history.spend(now),
            Op::Reserve(id) => {
                // At least one, in case the limit was lowered under a running count.
                let points = rules.limit.saturating_sub(history.spent()).max(1);
                if self.holds.len() >= points as usize {
                    return Verdict::Busy;
                }
                self.holds.push(Hold::new(id, rules, now));
            }
            Op::Fail(_) => {
                history.spend(now);
                if history.spent() >= rules.limit {
                    let step = history.step();
                    history.lock(rules.lock_after(step), step + 1, now);
                    return Verdict::JustLocked;
                }
            }
        }
        Verdict::Allowed
    }

    pub fn release(&mut self, id: HoldId) {
        self.holds.retain(|hold| hold.id != id);
    }

    /// Reads the record that a step left behind.
    pub fn read(&self, rules: &Rules, verdict: Verdict, now: Millis) -> Reading {
        let history = &self.history;
        let lock = history.last_lock().filter(|lock| lock.ends > now);
        let window_ends = history.tally().map_or(now, |t| t.began + rules.window);
        Reading {
            verdict,
            remaining: lock.map_or(rules.limit.saturating_sub(history.spent()), |_| 0),
            now,
            resets_at: lock.map_or(window_ends, |lock| lock.ends),
            next_lock: rules.lock_after(history.step()),
            blocked: lock.is_some_and(|lock| lock.step == 0),
        }
    }

    pub fn expires(&self, rules: &Rules) -> Millis {
        let holds = self.holds.iter().map(|hold| hold.lapses);
        holds.fold(self.history.expires(rules), Millis::max)
    }

    /// Whether a caller would find anything spent, reserved or locked.
    pub fn is_in_use(&mut self, rules: &Rules, now: Millis) -> bool {
        let refusing = self.step(rules, Op::Look, now) == Verdict::Refused;
        refusing || self.history.spent() > 0 || !self.holds.is_empty()
    }

    fn is_refusing(&self, rules: &Rules, now: Millis) -> bool {
        let locked = self.history.last_lock().is_some_and(|lock| lock.ends > now);
        locked || (rules.ladder.is_empty() && self.history.spent() >= rules.limit)
    }
}
