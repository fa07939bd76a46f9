//! A smooth rate: at most `burst + rate × t` points in any span `t`.
//!
//! This is the generic cell rate algorithm, in its form as a leaky bucket. A spend pours its points
//! in, the bucket drains at the rate, and what would overflow the burst is refused. Unlike the form
//! that stores one arrival time, this one can carry its level over to another rate.
//!
//! So that nothing is rounded, the level is kept in units of which a point has as many as the
//! window has microseconds. Exactly `limit` of them drain each microsecond. They are whole numbers
//! in doubles, as Lua has no others: exact up to 2^53, and beyond that off by one part in 10^16.

use serde::{Deserialize, Serialize};

use crate::{
    clock::{Millis, Moment},
    rate::LONGEST,
    rules::{
        Algorithm, Call, Format, Locks, Op, Payload, Receipt, Refund, Rules, Terms, Usage, Verdict,
    },
};

const FORMAT: Format = Format {
    name: "g1",
    lua: &[
        // A letter, the fields of `Bucket` in order, and the key's expiry, as little-endian doubles.
        "local PACKED, LETTER = '<Bdddddddd', string.byte('b')",
        Format::BEGIN_GENERAL,
        Format::LOCKS,
        include_str!("gcra.lua"),
        Format::RECORD,
        include_str!("packed.lua"),
        Format::END_GENERAL,
        include_str!("short_cut.lua"),
    ],
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gcra {
    /// `None` while it is empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bucket: Option<Bucket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Bucket {
    /// When it was last empty, in microseconds.
    began: u64,
    /// When it had this `level`, in microseconds.
    at: u64,
    level: f64,
    /// The units that have drained since it began, and those that were refunded.
    drained: f64,
    refunded: f64,
    /// The rate at which it drains.
    limit: u32,
    window: Millis,
}

fn units_a_point(window: Millis) -> f64 {
    window as f64 * 1000.0
}

impl Bucket {
    fn empty(began: u64, Terms { limit, window, .. }: Terms) -> Self {
        Self { began, at: began, level: 0.0, drained: 0.0, refunded: 0.0, limit, window }
    }

    fn units(&self, points: u32) -> f64 {
        f64::from(points) * units_a_point(self.window)
    }

    fn as_of(mut self, now: Moment) -> Self {
        let elapsed = now.micros.saturating_sub(self.at);
        self.at += elapsed;
        self.drained += self.take_out(elapsed as f64 * f64::from(self.limit));
        self
    }

    /// The same points, draining at another rate.
    fn converted(self, Terms { limit, window, .. }: Terms) -> Self {
        let [level, drained, refunded] = [self.level, self.drained, self.refunded]
            .map(|units| rescale(units, self.window, window).ceil());
        let mut bucket = Self { level: 0.0, drained, refunded, limit, window, ..self };
        bucket.pour_in(level);
        bucket
    }

    /// A debt is capped at ten years, which keeps every time in range.
    fn pour_in(&mut self, units: f64) {
        self.level = (self.level + units).min(LONGEST.as_micros() as f64 * f64::from(self.limit));
    }

    /// Returns how many there were to take.
    fn take_out(&mut self, units: f64) -> f64 {
        let units = units.min(self.level).max(0.0);
        self.level -= units;
        units
    }

    /// For the `cost` that was just poured in.
    fn receipt(&self, cost: f64) -> Receipt {
        let marks = [self.drained + cost, self.drained + self.refunded + self.level];
        Receipt { began: self.began, marks }
    }

    /// Only points that are still in the bucket can go back, or they would be someone else's. Two
    /// amounts surely are: the spend less all that has drained since; and, since the first in is the
    /// first out, the level just after the spend less all that has left since.
    fn refund(&mut self, Refund { points, receipt, .. }: Refund, terms: Terms) {
        if receipt.began == self.began {
            let [spend, level] =
                receipt.marks.map(|mark| rescale(mark, terms.window, self.window).floor());
            let still_there = spend.max(level - self.refunded) - self.drained;
            self.refunded += self.take_out(self.units(points).min(still_there));
        }
    }

    /// When the level will be down to `level`.
    fn falls_to(&self, level: f64) -> Moment {
        let wait = ((self.level - level) / f64::from(self.limit)).ceil();
        Moment { micros: self.at.saturating_add(wait as u64) }
    }

    fn points(&self) -> f64 {
        self.level / units_a_point(self.window)
    }
}

fn rescale(units: f64, from: Millis, to: Millis) -> f64 {
    if from == to { units } else { units / from as f64 * to as f64 }
}

impl Algorithm for Gcra {
    const REFUNDS: bool = true;

    fn format(_merged: bool) -> Format {
        FORMAT
    }

    fn serves(terms: Terms) -> bool {
        terms.burst.is_some()
    }

    fn tidy(&mut self, locks: &Locks, _: &Rules, now: Moment) {
        self.bucket.take_if(|b| b.as_of(now).level <= 0.0 || !locks.spares(b.began / 1000));
    }

    fn adopt(&mut self, _: &Rules, terms: Terms, now: Moment) -> bool {
        let other = self.bucket.filter(|b| (b.limit, b.window) != (terms.limit, terms.window));
        if let Some(bucket) = other {
            self.bucket = Some(bucket.as_of(now).converted(terms));
        }
        other.is_some()
    }

    fn step(&mut self, locks: &mut Locks, _: &Rules, call: Call, now: Moment) -> Verdict {
        let began = now.max(Moment::from_millis(locks.beginning(now.millis())));
        let mut bucket = self.bucket.unwrap_or(Bucket::empty(began.micros, call.terms)).as_of(now);
        let room = bucket.units(call.terms.capacity()) - bucket.level;
        match call.op {
            Op::Spend(cost) if bucket.units(cost) > room => return Verdict::Refused,
            Op::Spend(points) | Op::Owe(points) => bucket.pour_in(bucket.units(points)),
            Op::Refund(refund) => bucket.refund(refund, call.terms),
            _ => {}
        }
        self.bucket = Some(bucket);
        Verdict::Allowed
    }

    fn usage(&self, _: &Locks, Call { op, terms }: Call, now: Moment) -> Usage {
        let bucket = self.bucket.unwrap_or(Bucket::empty(now.micros, terms));
        let bucket = bucket.as_of(now).converted(terms);
        let (full, cost) = (bucket.units(terms.capacity()), bucket.units(op.cost()));
        Usage {
            remaining: ((full - bucket.level) / bucket.units(1)) as u32,
            retry_at: if cost > full - bucket.level { bucket.falls_to(full - cost) } else { now },
            resets_at: bucket.falls_to(0.0),
            receipt: bucket.receipt(cost),
        }
    }

    fn merge(&mut self, other: &Self, now: Moment) {
        let points = |gcra: &Self| gcra.bucket.map_or(0.0, |bucket| bucket.as_of(now).points());
        if points(other) > points(self) {
            self.bucket = other.bucket;
        }
    }

    fn began(&self) -> Millis {
        self.bucket.map_or(0, |bucket| bucket.began / 1000)
    }

    fn expires(&self, _: &Rules) -> Millis {
        self.bucket.map_or(0, |bucket| bucket.falls_to(0.0).micros.div_ceil(1000))
    }

    fn from_short_cut(_: u64, payload: &Payload, _: &Rules) -> Option<Self> {
        let Payload::Bytes(packed) = payload else { return None };
        let fields: [_; 8] = packed.strip_prefix(b"b")?.as_chunks().0.try_into().ok()?;
        let [began, at, level, drained, refunded, limit, window, _] =
            fields.map(f64::from_le_bytes);
        let (began, at, limit, window) = (began as u64, at as u64, limit as u32, window as Millis);
        Some(Self { bucket: Some(Bucket { began, at, level, drained, refunded, limit, window }) })
    }
}
