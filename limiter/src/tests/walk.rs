//! Random calls on one record. The numbers are small, so that steps often land exactly on a boundary.

use std::time::Duration;

use fastrand::Rng;

use super::{START, after};
use crate::{
    Rate,
    rate::Kind,
    rules::{
        Call, CountedIn, Id, IdempotencyKey, LockChange, Moment, Op, Period, Receipt, Record,
        Rules, Verdict, system_time,
    },
};

/// A kind of policy, by the calls that it gets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Usage {
    /// Mostly single points at the policy's own fixed window, which Redis keeps as a bare count.
    SinglePoints,
    Windows,
    Smooth,
    Periods,
    InFlight,
    Guard,
    /// A guard whose calls come at several windows and periods, as they do while its setting changes.
    ChangingGuard,
    /// A quota whose calls come at rates of every kind.
    Everything,
}

impl Usage {
    fn rate(self, rng: &mut Rng) -> Rate {
        let window = Rate::new(rng.u32(1..=5), Duration::from_millis(rng.u64(5..=40))).unwrap();
        match self {
            Self::SinglePoints | Self::Windows | Self::Guard => window,
            Self::ChangingGuard if rng.u8(..5) > 0 => window,
            // Large enough that the level is no longer exact.
            Self::Smooth if rng.u8(..8) == 0 => {
                let window = Duration::from_millis(rng.u64(1 << 30..1 << 36));
                Rate::new(rng.u32(1 << 30..), window).unwrap().with_burst(u32::MAX).unwrap()
            }
            Self::Smooth => window.with_burst(rng.u32(1..=5)).unwrap(),
            // A walk takes about a second, so some of these periods begin or end during it.
            Self::Periods | Self::ChangingGuard => {
                let ends = START.millis() + 100 * rng.u64(1..=20);
                let mut rate = Rate::until(rng.u32(1..=30), system_time(ends)).unwrap();
                if rng.bool() {
                    rate.kind = Kind::Period(Period { begins: ends - 100 * rng.u64(3..=9), ends });
                }
                rate
            }
            Self::InFlight => Rate::in_flight(rng.u32(1..=4)).unwrap(),
            Self::Everything => {
                let kinds = [Self::Windows, Self::Smooth, Self::Periods, Self::InFlight];
                kinds[rng.usize(..kinds.len())].rate(rng)
            }
        }
    }
}

/// One copy of a key, which takes random steps.
#[derive(Clone)]
pub(crate) struct Walk {
    pub record: Record,
    pub rate: Rate,
    pub rules: Rules,
    usage: Usage,
    /// The spends that can be settled, with their rates.
    receipts: Vec<(Receipt, Rate)>,
    /// The calls that can be sent again.
    sent: Vec<Call>,
}

impl Walk {
    pub fn new(usage: Usage, rng: &mut Rng) -> Self {
        let rate = usage.rate(rng);
        let steps =
            if matches!(usage, Usage::Guard | Usage::ChangingGuard) { rng.u64(1..=3) } else { 0 };
        let ladder = (1..=steps).map(|step| step * 10).collect();
        let rules =
            Rules { ladder, hold_for: 15, remember_locks_for: 30, ..super::rules(rate, None) };
        Self {
            record: Record::default(),
            rate,
            rules,
            usage,
            receipts: Vec::new(),
            sent: Vec::new(),
        }
    }

    /// Makes a random call, and returns it. Now and then it blocks or unlocks the key instead.
    pub fn step(&mut self, rng: &mut Rng, now: Moment) -> Option<Call> {
        let is_plain = self.usage == Usage::SinglePoints && rng.u8(..20) > 0;
        let call = match rng.u8(..30) {
            _ if is_plain => Call::new(Op::Spend(1), self.rate),
            0..2 => {
                let block = LockChange::Block(rng.u64(1..50));
                let change = rng.choice([block, LockChange::Unlock, LockChange::Reset]).unwrap();
                self.record.advance_to(&self.rules, now);
                self.record.change_locks(&change, &self.rules, now);
                return None;
            }
            2..5 => Call::new(Op::Peek(1), self.rate),
            5..7 if !self.sent.is_empty() => self.sent[rng.usize(..self.sent.len())],
            _ => self.counting_call(rng, now),
        };
        let answer = self.record.apply(&call, &self.rules, now);
        if matches!(call.op, Op::Spend(_) | Op::Fail(_)) && answer.verdict == Verdict::Allowed {
            let counted_in = if rng.bool() { CountedIn::Store } else { CountedIn::Memory };
            self.receipts.push((Receipt { counted_in, ..answer.receipt }, call.rate));
        }
        if let Some(key) = call.idempotency_key {
            let idempotency_key = Some(IdempotencyKey { first_sent: Some(now), ..key });
            self.sent.push(Call { idempotency_key, ..call });
        }
        Some(call)
    }

    fn counting_call(&mut self, rng: &mut Rng, now: Moment) -> Call {
        let changes_rate = match self.usage {
            Usage::Everything => true,
            Usage::Guard => false,
            _ => rng.u8(..5) == 0,
        };
        let mut rate = if changes_rate { self.usage.rate(rng) } else { self.rate };
        let held = rng.choice(&self.record.holds.0).map(|hold| hold.id);
        let hold = held.filter(|_| rng.u8(..4) > 0).unwrap_or_else(Id::random);
        let is_guard = self.rules.is_guard();
        let op = match rng.u8(..12) {
            0..4 if !self.receipts.is_empty() && !rate.is_in_flight() => {
                let recent = self.receipts.len() - 1 - rng.usize(..self.receipts.len().min(3));
                let receipt;
                (receipt, rate) = self.receipts.swap_remove(recent);
                let at = if rng.bool() { Moment::MAX } else { now.min(receipt.spent_at) };
                match rng.bool() || is_guard {
                    true => Op::Add { points: rng.u32(..4), at, receipt },
                    false => Op::Refund { points: rng.u32(..=receipt.points), receipt },
                }
            }
            8.. if is_guard => Op::Fail(held),
            _ if is_guard || rate.is_in_flight() => {
                [Op::Renew(hold), Op::Release(hold), Op::Reserve(Id::random())]
                    [rng.usize(..4).min(2)]
            }
            4..8 => Op::Spend(rng.u32(..4)),
            _ => Op::Spend(1),
        };
        Call { op, rate, idempotency_key: op.reports_points().then(IdempotencyKey::random) }
    }
}

pub(crate) fn later(rng: &mut Rng, now: Moment) -> Moment {
    match rng.u8(..20) {
        0 => after(now, rng.u64(..150)),
        1..7 => now,
        7..9 => now.plus_micros(rng.u64(..1000)),
        _ => after(now, rng.u64(1..=5)),
    }
}
