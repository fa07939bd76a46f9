//! A fixed window, which starts at its first spend.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    clock::{Millis, Moment},
    rules::{
        Algorithm, Call, Format, Locks, Op, Payload, Receipt, Rules, Terms, Usage, Verdict,
        keep_unbeaten,
    },
};

pub(super) const LUA: &str = include_str!("window.lua");

/// Can be merged after an outage.
const AS_JSON: Format = Format {
    name: "r1",
    lua: &[Format::LOCKS, LUA, "local count = window", Format::RECORD, Format::AS_JSON],
};

/// Usually one integer, which is as cheap as it gets.
const PLAIN: Format = Format {
    name: "w1",
    lua: &[
        Format::BEGIN_GENERAL,
        Format::LOCKS,
        LUA,
        "local count = window",
        Format::RECORD,
        include_str!("plain.lua"),
        Format::END_GENERAL,
        include_str!("short_cut.lua"),
    ],
};

/// Usually one tally. After an outage there may be one from each instance, and they are merged by
/// the law of [`Locks`]: all that are unbeaten stay, and the highest counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Window {
    #[serde(default, skip_serializing_if = "SmallVec::is_empty")]
    tallies: SmallVec<[Tally; 1]>,
}

/// The points spent in one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Tally {
    began: Millis,
    count: u32,
    /// The window's length, if the last call brought another than the policy's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    length: Option<NonZeroU64>,
}

impl Tally {
    fn ends(&self, rules: &Rules) -> Millis {
        self.began + self.length.map_or(rules.terms.window, NonZeroU64::get)
    }
}

impl Window {
    pub fn spent(&self, locks: &Locks) -> u32 {
        self.unpaid(locks).map(|tally| tally.count).max().unwrap_or(0)
    }

    pub fn add(&mut self, points: u32, locks: &Locks, rules: &Rules, terms: Terms, now: Moment) {
        if self.unpaid(locks).next().is_none() {
            let began = locks.beginning(now.millis());
            self.tallies.push(Tally { began, count: 0, length: own_length(rules, terms) });
        }
        let paid_until = locks.paid_until();
        for tally in self.tallies.iter_mut().filter(|tally| tally.began >= paid_until) {
            tally.count = tally.count.saturating_add(points);
        }
    }

    /// A tally that a lock has paid for is skipped but kept, as an unlock may yet void that lock.
    fn unpaid(&self, locks: &Locks) -> impl Iterator<Item = &Tally> {
        let paid_until = locks.paid_until();
        self.tallies.iter().filter(move |tally| tally.began >= paid_until)
    }
}

fn own_length(rules: &Rules, terms: Terms) -> Option<NonZeroU64> {
    NonZeroU64::new(terms.window).filter(|_| terms.window != rules.terms.window)
}

impl Algorithm for Window {
    const REFUNDS: bool = true;

    fn format(merged: bool) -> Format {
        if merged { AS_JSON } else { PLAIN }
    }

    fn serves(terms: Terms) -> bool {
        terms.burst.is_none()
    }

    fn tidy(&mut self, locks: &Locks, rules: &Rules, now: Moment) {
        self.tallies
            .retain(|t| t.count > 0 && t.ends(rules) > now.millis() && locks.spares(t.began));
        if self.tallies.len() > 1 {
            let beats = |a: &Tally, b: &Tally| a.count >= b.count && a.ends(rules) >= b.ends(rules);
            self.tallies = SmallVec::from_slice(&keep_unbeaten(&self.tallies, beats));
        }
    }

    fn adopt(&mut self, rules: &Rules, terms: Terms, now: Moment) -> bool {
        let length = own_length(rules, terms);
        let changed = self.tallies.iter().any(|tally| tally.length != length);
        if changed {
            self.tallies.iter_mut().for_each(|tally| tally.length = length);
            self.tallies.retain(|tally| tally.ends(rules) > now.millis());
        }
        changed
    }

    fn step(&mut self, locks: &mut Locks, rules: &Rules, call: Call, now: Moment) -> Verdict {
        match call.op {
            Op::Spend(cost) if !fits(self.spent(locks), cost, call.terms) => {
                return Verdict::Refused;
            }
            Op::Spend(points) | Op::Owe(points) => self.add(points, locks, rules, call.terms, now),
            Op::Refund(refund) => {
                for tally in self.tallies.iter_mut().filter(|t| t.began <= refund.receipt.began) {
                    tally.count = tally.count.saturating_sub(refund.points);
                }
            }
            _ => {}
        }
        Verdict::Allowed
    }

    fn usage(&self, locks: &Locks, Call { op, terms }: Call, now: Moment) -> Usage {
        let receipt = Receipt { began: self.began(), ..Receipt::default() };
        let mut usage = Usage { remaining: terms.limit, retry_at: now, resets_at: now, receipt };
        for tally in self.unpaid(locks) {
            let ends = Moment::from_millis(tally.began + terms.window);
            let remaining = terms.limit.saturating_sub(tally.count);
            if ends > now && remaining <= usage.remaining {
                (usage.remaining, usage.resets_at) = (remaining, ends);
            }
            if !fits(tally.count, op.cost(), terms) {
                usage.retry_at = usage.retry_at.max(ends);
            }
        }
        usage
    }

    fn merge(&mut self, other: &Self, _: Moment) {
        self.tallies.extend_from_slice(&other.tallies);
    }

    fn began(&self) -> Millis {
        self.tallies.iter().map(|tally| tally.began).max().unwrap_or(0)
    }

    fn expires(&self, rules: &Rules) -> Millis {
        self.tallies.iter().map(|tally| tally.ends(rules)).max().unwrap_or(0)
    }

    fn from_short_cut(count: u64, payload: &Payload, rules: &Rules) -> Option<Self> {
        let Payload::Number(ends) = payload else { return None };
        let began = ends.checked_sub(rules.terms.window)?;
        Some(Self {
            tallies: [Tally { began, count: count.try_into().ok()?, length: None }].into(),
        })
    }
}

fn fits(spent: u32, cost: u32, terms: Terms) -> bool {
    spent.checked_add(cost).is_some_and(|total| total <= terms.limit)
}
