//! Work in flight: a key has so many places, and each piece of work holds one.
//!
//! A hold lapses unless its process renews it, which is how the places of a dead process come back.

mod wire;

use crate::rules::{Algorithm, Answer, Call, Hold, HoldId, Locks, Millis, Moment, Op, Rules};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Places {
    pub holds: Vec<Hold>,
}

impl Places {
    /// Makes, renews or ends the hold that `op` names, if any. Returns whether a place was free for it.
    pub(super) fn update(&mut self, op: Op, limit: u32, rules: &Rules, now: Moment) -> bool {
        // A hold that lapses later than a new one would was dated before the clock went back.
        let lapses = now.millis() + rules.hold_for;
        self.holds.iter_mut().for_each(|hold| hold.lapses = hold.lapses.min(lapses));
        self.holds.retain(|hold| Some(hold.id) != op.hold());

        let has_room = self.holds.len() < limit as usize;
        match op {
            Op::Reserve(id) if has_room => self.holds.push(Hold { id, lapses }),
            Op::Renew(id) => self.holds.push(Hold { id, lapses }),
            _ => {}
        }
        has_room
    }
}

impl Algorithm for Places {
    fn advance_to(&mut self, now: Moment) {
        self.holds.retain(|hold| hold.lapses > now.millis());
    }

    fn apply(&mut self, Call { op, rate }: Call, _: &Locks, rules: &Rules, now: Moment) -> Answer {
        let had_room = self.update(op, rate.limit(), rules, now);
        let used = self.points(now);
        if had_room {
            Answer { used, ..Answer::allowed(rate.limit() - used, now) }
        } else {
            Answer { used, ..Answer::refused_for_now(now) }
        }
    }

    /// Holds are not merged, since a merge could bring back one that has just ended. If Redis has lost
    /// a place, its next renewal restores it.
    fn merge(&mut self, _: &Self, _: Moment) {}

    /// An unlock frees no place, because the work is still running.
    fn clear_up_to(&mut self, _: Millis) {}

    fn keep_own_holds(&mut self, own_copy: &Self, of_this_call: Option<HoldId>) {
        self.holds.retain(|hold| Some(hold.id) == of_this_call);
        self.holds.extend(own_copy.holds.iter().filter(|hold| Some(hold.id) != of_this_call));
    }

    fn points(&self, _: Moment) -> u32 {
        self.holds.len() as u32
    }

    fn expires(&self) -> Millis {
        self.holds.iter().map(|hold| hold.lapses).max().unwrap_or(0)
    }
}
