//! Tests that need both a real Redis, or much randomness, and the crate's insides.

mod clocks;
mod lua;
mod memory;
mod merge;

use fastrand::Rng;

use crate::{
    algorithms::{gcra::Gcra, lockout::Lockout, window::Window},
    clock::Moment,
    rules::{Algorithm, Call, HoldId, Op, Record, Refund, Rules, Terms, Verdict},
};

/// In the year 2096, so that Redis itself expires nothing.
const START: Moment = Moment::from_millis(4_000_000_000_000);

/// An algorithm that can be put through random calls. The numbers are small, so that steps often
/// land exactly on a boundary.
trait Random: Algorithm + PartialEq {
    fn terms(rng: &mut Rng) -> Terms {
        Terms { limit: rng.u32(1..=5), window: rng.u64(5..=40), burst: None }
    }

    fn rules(rng: &mut Rng) -> Rules {
        Rules { terms: Self::terms(rng), ladder: Vec::new(), hold_for: 15, remember_locks_for: 30 }
    }

    /// `paid` holds the spends that could be refunded.
    fn counting_call(&self, rng: &mut Rng, rules: &Rules, paid: &mut Vec<Call>) -> Call {
        let terms = if rng.u8(..10) == 0 { Self::terms(rng) } else { rules.terms };
        match rng.u8(..12) {
            0 => Call { op: Op::Owe(rng.u32(..4)), terms },
            1..4 if !paid.is_empty() => {
                paid.swap_remove(paid.len() - 1 - rng.usize(..paid.len().min(3)))
            }
            4..7 => Call { op: Op::Spend(rng.u32(..4)), terms },
            _ => Call { op: Op::Spend(1), terms },
        }
    }
}

impl Random for Window {}

impl Random for Gcra {
    fn terms(rng: &mut Rng) -> Terms {
        let burst = Some(rng.u32(1..=5));
        match rng.u8(..8) {
            // Large enough that the level is no longer exact.
            0 => Terms {
                limit: rng.u32(1 << 20..),
                window: rng.u64(1 << 30..1 << 38),
                burst: Some(u32::MAX),
            },
            _ => Terms { burst, ..Window::terms(rng) },
        }
    }
}

impl Random for Lockout {
    fn rules(rng: &mut Rng) -> Rules {
        Rules { ladder: (1..=rng.u64(1..=3)).map(|step| step * 10).collect(), ..Window::rules(rng) }
    }

    fn counting_call(&self, rng: &mut Rng, rules: &Rules, _: &mut Vec<Call>) -> Call {
        let held = rng.choice(&self.holds).map_or_else(HoldId::random, |hold| hold.id);
        rules.call(match rng.u8(..25) {
            0..9 => Op::Reserve(HoldId::random()),
            9..12 => Op::Release(held),
            _ => Op::Fail(held),
        })
    }
}

/// One copy of a key, which takes random steps.
#[derive(Default)]
struct Walk<A> {
    record: Record<A>,
    paid: Vec<Call>,
}

impl<A: Random> Walk<A> {
    fn random_call(&mut self, rng: &mut Rng, rules: &Rules) -> Call {
        match rng.u8(..30) {
            0 => rules.call(Op::Unlock),
            1 => rules.call(Op::Block(rng.u64(1..50))),
            2..5 => rules.call(Op::Look(1)),
            _ => self.record.count.counting_call(rng, rules, &mut self.paid),
        }
    }

    fn step(&mut self, rules: &Rules, call: Call, now: Moment) -> Verdict {
        let verdict = self.record.step(rules, call, now);
        if let (Op::Spend(points), Verdict::Allowed) = (call.op, verdict) {
            let read = self.record.read(rules, call, verdict, now);
            let refund = Refund { points, receipt: read.receipt, revision: read.revision };
            self.paid.push(Call { op: Op::Refund(refund), ..call });
        }
        verdict
    }

    fn random_step(&mut self, rng: &mut Rng, rules: &Rules, now: Moment) {
        let call = self.random_call(rng, rules);
        self.step(rules, call, now);
    }
}

fn later(rng: &mut Rng, now: Moment) -> Moment {
    match rng.u8(..20) {
        0 => now.plus(rng.u64(..150)),
        1..7 => now,
        7..9 => Moment { micros: now.micros + rng.u64(..1000) },
        _ => now.plus(rng.u64(1..=5)),
    }
}
