use super::Setup;
use crate::{
    clock::{Millis, Moment},
    rules::{Algorithm, Call, Op, Reading, Record, Rules, Verdict},
};

/// This instance's copy of one key.
#[derive(Debug, Default)]
pub(super) struct Entry<A> {
    pub record: Record<A>,
    /// Under [`Outage::Share`](crate::Outage::Share): what this process has admitted on its own.
    part: Option<Box<Record<A>>>,
    /// How many steps were taken here, without Redis.
    pub local_steps: u32,
    /// When Redis last had all of it.
    pub synced: SyncPoint,
}

/// A copy has diverged from Redis if it has taken a step since this point, or if the connection has
/// changed, behind which may be a Redis that lost its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SyncPoint {
    pub connection: u32,
    pub local_steps: u32,
}

impl<A: Algorithm> Entry<A> {
    pub fn step(&mut self, setup: &Setup, call: Call, now: Moment) -> Reading {
        let reading = match setup.shared_by {
            // A receipt is for the whole count, so the part gets no refund.
            Some(instances) if !matches!(call.op, Op::Refund(_)) => {
                self.step_with_part(&setup.rules, call, instances, now)
            }
            _ => step(&mut self.record, &setup.rules, call, now),
        };
        if !matches!(call.op, Op::Look(_) | Op::Show) {
            self.local_steps = self.local_steps.wrapping_add(1);
        }
        reading
    }

    /// The call must fit both the whole limit and this process's part of it.
    fn step_with_part(
        &mut self,
        rules: &Rules,
        call: Call,
        instances: u32,
        now: Moment,
    ) -> Reading {
        let terms = call.terms.part(instances);
        let (mut whole, mut part) = (self.record.clone(), self.part.clone().unwrap_or_default());
        part.locks.clone_from(&whole.locks);
        let of_whole = step(&mut whole, rules, call, now);
        if call.op.is_question() && call.op.cost() > terms.capacity() && !of_whole.is_refusal() {
            // No wait would help, short of Redis's return.
            return Reading::uncounted(Verdict::Busy, now, of_whole.next_lock);
        }
        let of_part = step(&mut part, rules, Call { terms, ..call }, now);

        let strictness = |reading: &Reading| {
            let refuses = reading.verdict != Verdict::Allowed;
            (reading.is_refusal(), refuses, reading.retry_at, u32::MAX - reading.remaining)
        };
        let stricter = std::cmp::max_by_key(of_part, of_whole, strictness);
        if !call.op.is_question() || stricter.verdict == Verdict::Allowed {
            // The failure that uses up the part starts a lock like any other.
            whole.locks.merge(&part.locks, rules, now.millis());
            whole.tidy(rules, now);
            (self.record, self.part) = (whole, Some(part));
        }
        Reading { receipt: of_whole.receipt, revision: of_whole.revision, ..stricter }
    }

    /// Whether a caller would find anything spent, reserved or locked.
    pub fn is_in_use(&mut self, rules: &Rules, now: Moment) -> bool {
        self.record.tidy(rules, now);
        let is_locked = self.record.locks.running(now.millis()).is_some();
        is_locked || self.record.count.expires(rules) > now.millis()
    }

    pub fn expires(&self, rules: &Rules) -> Millis {
        let part = self.part.as_ref().map_or(0, |part| part.count.expires(rules));
        self.record.expires(rules).max(part)
    }
}

fn step<A: Algorithm>(record: &mut Record<A>, rules: &Rules, call: Call, now: Moment) -> Reading {
    let verdict = record.step(rules, call, now);
    record.read(rules, call, verdict, now)
}
