//! Work that is under way: a job under a limit on work in flight, or an attempt at a guard.
//!
//! Each has a *hold*, which lapses unless its process ends or renews it. That is how the holds of a
//! dead process come back.

use super::{Answer, Id, Millis, Moment, Op, Rules};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hold {
    pub id: Id,
    pub lapses: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Holds(pub Vec<Hold>);

impl Holds {
    /// Drops the holds that have lapsed. One that lapses later than a new one would was dated before the
    /// clock went back, and is shortened.
    pub fn advance_to(&mut self, rules: &Rules, now: Millis) {
        self.0.retain_mut(|hold| {
            hold.lapses = hold.lapses.min(now + rules.hold_for);
            hold.lapses > now
        });
    }

    /// Applies a call at a limit on work in flight.
    pub fn apply(&mut self, op: Op, limit: u32, rules: &Rules, now: Moment) -> Answer {
        let had_room = self.update(op, limit, rules, now);
        let used = self.0.len() as u32;
        if had_room {
            Answer { used, ..Answer::allowed(limit - used, now) }
        } else {
            Answer { used, ..Answer::refused_for_now(now) }
        }
    }

    /// Makes, renews or ends the hold that `op` names, if any. Returns whether there was room for it.
    pub fn update(&mut self, op: Op, limit: u32, rules: &Rules, now: Moment) -> bool {
        self.0.retain(|hold| Some(hold.id) != op.hold());
        let has_room = self.0.len() < limit as usize;
        let lapses = now.millis() + rules.hold_for;
        match op {
            Op::Reserve(id) if has_room => self.0.push(Hold { id, lapses }),
            Op::Renew(id) => self.0.push(Hold { id, lapses }),
            _ => {}
        }
        has_room
    }

    pub fn expires(&self) -> Millis {
        self.0.iter().map(|hold| hold.lapses).max().unwrap_or(0)
    }
}
