//! Tests of the crate's parts. Those that go through its public API alone are in `tests/it`.

#[cfg(feature = "calendar")]
mod calendar;
mod clocks;
mod fallback_rate;
mod keys;
mod leases;
mod lua;
mod memory;
mod merge;
#[cfg(feature = "http")]
mod proxies;
mod settings;

use std::time::Duration;

use fastrand::Rng;

use crate::{
    Outage, Policy, Rate,
    algorithms::{Gcra, Lockout, Periods, Places, Window},
    rate::Kind,
    rules::{
        Call, HoldId, LockChange, Millis, Moment, Op, Period, Record, Rules, Verdict, Wire,
        system_time,
    },
};

/// In the year 2096, so that Redis itself expires nothing.
const START: Moment = Moment::from_millis(4_000_000_000_000);

fn rules(rate: Rate, ladder: Option<&str>) -> Rules {
    let ladder = ladder.map(|ladder| ladder.parse().unwrap());
    Rules::new(&Policy::new("test", rate, Outage::LimitLocally), ladder.as_ref(), true)
}

fn after(start: Moment, millis: Millis) -> Moment {
    start.plus(Duration::from_millis(millis))
}

/// An algorithm that can be put through random calls. The numbers are small, so that steps often
/// land exactly on a boundary.
trait Random: Wire {
    fn rate(rng: &mut Rng) -> Rate {
        Rate::new(rng.u32(1..=5), Duration::from_millis(rng.u64(5..=40))).unwrap()
    }

    fn policy(rng: &mut Rng) -> (Rate, Rules) {
        let rate = Self::rate(rng);
        (rate, Rules { hold_for: 15, remember_locks_for: 30, ..rules(rate, None) })
    }

    /// `refunds` would undo earlier spends.
    fn counting_call(&self, rng: &mut Rng, rate: Rate, refunds: &mut Vec<Call>) -> Call {
        let rate = if rng.u8(..5) == 0 { Self::rate(rng) } else { rate };
        match rng.u8(..12) {
            0 => Call { op: Op::Overrun(rng.u32(..4)), rate },
            1..4 if !refunds.is_empty() => {
                refunds.swap_remove(refunds.len() - 1 - rng.usize(..refunds.len().min(3)))
            }
            4..7 => Call { op: Op::Spend(rng.u32(..4)), rate },
            _ => Call { op: Op::Spend(1), rate },
        }
    }
}

impl Random for Window {}

impl Random for Gcra {
    fn rate(rng: &mut Rng) -> Rate {
        match rng.u8(..8) {
            // Large enough that the level is no longer exact.
            0 => {
                let window = Duration::from_millis(rng.u64(1 << 30..1 << 36));
                Rate::new(rng.u32(1 << 30..), window).unwrap().with_burst(u32::MAX).unwrap()
            }
            _ => Window::rate(rng).with_burst(rng.u32(1..=5)).unwrap(),
        }
    }
}

impl Random for Periods {
    /// A walk takes about a second, so some of these periods begin or end during it.
    fn rate(rng: &mut Rng) -> Rate {
        let ends = START.millis() + 100 * rng.u64(1..=20);
        let mut rate = Rate::until(rng.u32(1..=30), system_time(ends)).unwrap();
        if rng.u8(..4) == 0 {
            rate.kind = Kind::Period(Period { begins: ends - 500, ends });
        }
        rate
    }
}

impl Random for Places {
    fn rate(rng: &mut Rng) -> Rate {
        Rate::in_flight(rng.u32(1..=4)).unwrap()
    }

    fn counting_call(&self, rng: &mut Rng, rate: Rate, _: &mut Vec<Call>) -> Call {
        let held = rng.choice(&self.holds).map(|hold| hold.id);
        let hold = held.filter(|_| rng.u8(..4) > 0).unwrap_or_else(HoldId::random);
        let op = match rng.u8(..4) {
            0 => Op::Renew(hold),
            1 => Op::Release(hold),
            _ => Op::Reserve(HoldId::random()),
        };
        Call { op, rate }
    }
}

impl Random for Lockout {
    fn policy(rng: &mut Rng) -> (Rate, Rules) {
        let (rate, rules) = Window::policy(rng);
        (rate, Rules { ladder: (1..=rng.u64(1..=3)).map(|step| step * 10).collect(), ..rules })
    }

    fn counting_call(&self, rng: &mut Rng, rate: Rate, _: &mut Vec<Call>) -> Call {
        let held = rng.choice(&self.attempts.holds).map(|hold| hold.id);
        let op = match rng.u8(..25) {
            0..9 => Op::Reserve(HoldId::random()),
            9..12 => Op::Release(held.unwrap_or_else(HoldId::random)),
            _ => Op::Fail(held),
        };
        Call { op, rate }
    }
}

/// One copy of a key, which takes random steps.
struct Walk<A> {
    record: Record<A>,
    rate: Rate,
    refunds: Vec<Call>,
    longest_window: Millis,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Call(Call),
    Support,
}

impl<A: Random> Walk<A> {
    fn new(rate: Rate) -> Self {
        Self { record: Record::default(), rate, refunds: Vec::new(), longest_window: 0 }
    }

    fn random_step(&mut self, rng: &mut Rng, rules: &Rules, now: Moment) -> Step {
        let call = match rng.u8(..30) {
            0..2 => {
                let block = LockChange::Block(rng.u64(1..50));
                let change = if rng.bool() { block } else { LockChange::Unlock };
                self.record.change_locks(&change, rules, now);
                return Step::Support;
            }
            2..5 => Call { op: Op::Peek(1), rate: self.rate },
            _ => self.record.count.counting_call(rng, self.rate, &mut self.refunds),
        };
        let answer = self.record.apply(call, rules, now);
        if let (Op::Spend(points), Verdict::Allowed) = (call.op, answer.verdict) {
            self.refunds.push(Call { op: Op::Refund(points, answer.receipt), ..call });
        }
        self.longest_window = self.longest_window.max(call.rate.window_millis());
        Step::Call(call)
    }
}

fn later(rng: &mut Rng, now: Moment) -> Moment {
    match rng.u8(..20) {
        0 => after(now, rng.u64(..150)),
        1..7 => now,
        7..9 => now.plus_micros(rng.u64(..1000)),
        _ => after(now, rng.u64(1..=5)),
    }
}
