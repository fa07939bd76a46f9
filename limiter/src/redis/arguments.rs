//! Packs the arguments of the scripts. Every number is a little-endian double, every word ends in a zero
//! byte, and a list starts with its length in bytes.

use std::mem;

use bytes::BufMut;

use crate::rules::{Call, CountedIn, Moment, Op, Period, Rules, Swap};

/// Stands for a missing id or time.
const NONE: f64 = -1.0;

/// What a script is told about one key.
pub(super) trait Arguments: Clone + PartialEq + Send + Sync + 'static {
    /// Packs the part that neighbouring keys of a batch can have in common.
    fn pack(&self, packed: &mut Vec<u8>);

    /// Whether `pack` gives the same for both, so that it need be sent only once.
    fn packs_like(&self, other: &Self) -> bool {
        self == other
    }

    /// Packs the rest. It follows the common part, for each of those keys in turn.
    fn pack_the_rest(&self, _packed: &mut Vec<u8>) {}
}

impl Arguments for () {
    fn pack(&self, _: &mut Vec<u8>) {}
}

/// `lua/record.lua` reads this.
pub(super) fn pack_rules(rules: &Rules) -> Vec<u8> {
    let mut packed = Vec::new();
    put_numbers(&mut packed, [rules.window, rules.hold_for, rules.remember_locks_for]);
    packed.put_u32_le((rules.ladder.len() * size_of::<f64>()) as u32);
    put_numbers(&mut packed, rules.ladder.iter().copied());
    packed
}

/// `lua/call.lua` reads this.
impl Arguments for Call {
    fn pack(&self, packed: &mut Vec<u8>) {
        let Self { op, rate, .. } = *self;
        let (name, points, added_at) = match op {
            Op::Peek(points) => ("peek", points, Moment::MAX),
            Op::Spend(points) => ("spend", points, Moment::MAX),
            Op::Add { points, at, .. } => ("add", points, at),
            Op::Refund { points, .. } => ("refund", points, Moment::MAX),
            Op::Reserve(_) => ("reserve", 1, Moment::MAX),
            Op::Renew(_) => ("renew", 1, Moment::MAX),
            Op::Release(_) => ("release", 1, Moment::MAX),
            Op::Fail(_) => ("fail", 1, Moment::MAX),
        };
        put_word(packed, name);
        put_numbers(packed, [points.into(), added_at.micros]);

        let kind = match rate {
            _ if rate.is_in_flight() => "in flight",
            _ if rate.burst().is_some() => "smooth",
            _ if rate.period().is_some() => "period",
            _ => "window",
        };
        let Period { begins, ends } = rate.period().unwrap_or(Period { begins: 0, ends: 0 });
        put_word(packed, kind);
        put_numbers(packed, [rate.limit().into(), rate.window_millis(), rate.capacity().into()]);
        put_numbers(packed, [begins, ends]);

        let receipt = op.receipt().unwrap_or_default();
        put_numbers(packed, [receipt.points.into(), receipt.spent_at.micros, receipt.began]);
        packed.put_f64_le(receipt.level);
        packed.put_f64_le(u8::from(receipt.counted_in == CountedIn::Store).into());
    }

    fn packs_like(&self, other: &Self) -> bool {
        let differ_only_in_their_holds = mem::discriminant(&self.op)
            == mem::discriminant(&other.op)
            && matches!(self.op, Op::Reserve(_) | Op::Renew(_) | Op::Release(_) | Op::Fail(_));
        self.rate == other.rate && (self.op == other.op || differ_only_in_their_holds)
    }

    fn pack_the_rest(&self, packed: &mut Vec<u8>) {
        if matches!(self.op, Op::Peek(_) | Op::Spend(_)) {
            return;
        }
        let first_sent = self.idempotency_key.and_then(|key| key.first_sent);
        packed.put_f64_le(self.op.hold().map_or(NONE, |hold| hold.0 as f64));
        packed.put_f64_le(self.idempotency_key.map_or(NONE, |key| key.id.0 as f64));
        packed.put_f64_le(first_sent.map_or(NONE, |sent| sent.micros as f64));
    }
}

/// `lua/swap.lua` reads this.
impl Arguments for Option<Swap> {
    fn pack(&self, packed: &mut Vec<u8>) {
        packed.put_u8(self.is_none().into());
        let Some(swap) = self else { return };
        swap.expected.encode(packed);
        swap.locks.encode(packed);
        put_numbers(packed, [swap.clear_before]);
        swap.restore.encode(packed);
        put_numbers(packed, [swap.expires]);
    }
}

fn put_numbers(packed: &mut Vec<u8>, numbers: impl IntoIterator<Item = u64>) {
    numbers.into_iter().for_each(|number| packed.put_f64_le(number as f64));
}

fn put_word(packed: &mut Vec<u8>, word: &str) {
    packed.put_slice(word.as_bytes());
    packed.put_u8(0);
}
