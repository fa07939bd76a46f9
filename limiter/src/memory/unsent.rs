//! The calls that tell a store what it missed of one key.

use super::Setup;
use crate::rules::{
    Answer, Call, CountedIn, Id, IdempotencyKey, Millis, Moment, Op, Receipt, Verdict,
};

/// Calls on the same window are combined, so a key usually has two at most, and one for each hold that
/// has ended. Beyond this many, such a hold is left to lapse.
const MOST_CALLS: usize = 1000;

/// Each call comes with the time after which it would change nothing. It stays here until the store
/// has answered it.
#[derive(Debug, Default)]
pub(super) struct Unsent(Vec<(Call, Millis)>);

impl Unsent {
    /// Keeps whatever the store must hear of a call that got this `answer` without it.
    pub fn add(&mut self, call: &Call, answer: &Answer, may_have_run: bool, setup: &Setup) {
        let now = answer.now;
        self.0.retain(|(_, expires)| *expires > now.millis());

        let is_allowed = answer.verdict == Verdict::Allowed;
        let (is_locked, receipt) = (answer.lock_step.is_some(), answer.receipt);
        let points = match call.op {
            // A spend has no idempotency key, so one that may have run is not sent again.
            Op::Spend(points @ 1..) if is_allowed && setup.keeps_counts() && !may_have_run => {
                // It must go into the very windows that a refund will take it from.
                let is_smooth = call.rate.burst().is_some();
                let at = if is_smooth { now } else { Moment::from_millis(receipt.began) };
                Some(Op::Add { points, at, receipt })
            }
            // In the modes that keep no counts, only an attempt that the store admitted is counted.
            Op::Fail(hold) if !is_locked && (setup.keeps_counts() || hold.is_some()) => {
                Some(Op::Add { points: 1, at: now, receipt })
            }
            Op::Add { points, receipt, .. } => Some(Op::Add { points, at: now, receipt }),
            Op::Refund { receipt, .. } if receipt.counted_in != CountedIn::MemoryAndMaybeStore => {
                Some(call.op)
            }
            _ => None,
        };
        if let Some(op) = points {
            let idempotency_key = call.idempotency_key.filter(|_| may_have_run);
            self.push(Call { op, idempotency_key, ..*call });
        }

        let ended_hold = match call.op {
            Op::Release(hold) | Op::Fail(Some(hold)) => Some(hold),
            // The store may have made this hold, and only a job that goes ahead will renew it.
            Op::Reserve(hold) if may_have_run && !(call.rate.is_in_flight() && is_allowed) => {
                Some(hold)
            }
            _ => None,
        };
        if let Some(hold) = ended_hold {
            self.release(hold, call, now.millis() + setup.rules.hold_for);
        }
    }

    fn push(&mut self, call: Call) {
        let same_window = self
            .0
            .iter_mut()
            .find_map(|(earlier, expires)| Some((combine(earlier, &call)?, earlier, expires)));
        if let Some((both, earlier, expires)) = same_window {
            (*earlier, *expires) = (both, matters_until(&both));
        } else if self.0.len() < 2 * MOST_CALLS {
            self.0.push((call, matters_until(&call)));
        }
    }

    fn release(&mut self, hold: Id, call: &Call, lapses: Millis) {
        if self.0.len() < MOST_CALLS {
            self.0.push((Call::new(Op::Release(hold), call.rate), lapses));
        }
    }

    /// The calls to send now. From here on each may have run, so nothing more is combined with it.
    pub fn prepare_to_send(&mut self, now: Moment) -> Vec<Call> {
        self.0.retain(|(_, expires)| *expires > now.millis());
        let calls = self.0.iter_mut().map(|(call, _)| {
            if call.op.reports_points() {
                call.idempotency_key.get_or_insert_with(IdempotencyKey::random);
            }
            let this_try = *call;
            if let Some(key) = &mut call.idempotency_key {
                key.first_sent.get_or_insert(now);
            }
            this_try
        });
        calls.collect()
    }

    /// Drops the call, if it is one of these, since the store has answered it.
    pub fn remove(&mut self, answered: &Call) {
        let id = |call: &Call| call.idempotency_key.map(|key| key.id);
        self.0.retain(|(call, _)| call.op != answered.op || id(call) != id(answered));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The points of its largest call.
    pub fn points(&self) -> u64 {
        let points = self.0.iter().map(|(call, _)| match call.op {
            Op::Add { points, .. } | Op::Refund { points, .. } => points,
            _ => 0,
        });
        points.max().unwrap_or(0).into()
    }

    pub fn expires(&self) -> Millis {
        self.0.iter().map(|(_, expires)| *expires).max().unwrap_or(0)
    }
}

/// One call that does the work of both, if they are on the same window or bucket and neither was sent.
fn combine(earlier: &Call, later: &Call) -> Option<Call> {
    let (first, second) = (earlier.op.receipt()?, later.op.receipt()?);
    let were_not_sent = earlier.idempotency_key.is_none() && later.idempotency_key.is_none();
    if !were_not_sent || earlier.rate != later.rate || first.began != second.began {
        return None;
    }
    let op = match (earlier.op, later.op) {
        (Op::Add { points, at, receipt }, Op::Add { points: more, at: also_at, .. }) => {
            Op::Add { points: points.checked_add(more)?, at: at.min(also_at), receipt }
        }
        (Op::Refund { points, .. }, Op::Refund { points: more, .. }) => {
            let oldest = if first.spent_at <= second.spent_at { first } else { second };
            let receipt = Receipt { points: first.points.saturating_add(second.points), ..oldest };
            Op::Refund { points: points.checked_add(more)?, receipt }
        }
        _ => return None,
    };
    Some(Call { op, ..*earlier })
}

/// When the points that a call adds or refunds would have come back by themselves.
fn matters_until(Call { op, rate, .. }: &Call) -> Millis {
    let (points, at, receipt) = match *op {
        Op::Add { points, at, receipt } => (points, at.millis(), receipt),
        Op::Refund { receipt, .. } => (receipt.points, receipt.spent_at.millis(), receipt),
        _ => return 0,
    };
    let window = rate.window_millis();
    if let Some(period) = rate.period() {
        period.ends
    } else if rate.burst().is_some() {
        let points = u64::from(points.max(rate.capacity()));
        at + points.saturating_mul(window).div_ceil(rate.limit().into())
    } else if receipt.began + window > at {
        receipt.began + window
    } else {
        at + window
    }
}
