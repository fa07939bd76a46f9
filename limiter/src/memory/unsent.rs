//! The calls that tell a store what it missed of one key.

use super::Setup;
use crate::rules::{Answer, Call, CountedIn, IdempotencyKey, Millis, Moment, Op, Receipt, Verdict};

/// Calls on the same window are combined, so a key usually has two at most, and one for each hold that
/// has ended. Holds get only half of this room. Any further one is left to lapse.
const MOST_CALLS: usize = 2000;

/// A call stays here until the store has answered it.
#[derive(Debug, Default)]
pub(super) struct Unsent(Vec<Missed>);

#[derive(Debug)]
struct Missed {
    /// It has an idempotency key while any try at it is open, and is not changed then.
    call: Call,
    /// After this time the call would change nothing.
    expires: Millis,
    /// How many tries at it are under way, or have lost their reply.
    open_tries: u32,
}

impl Unsent {
    /// Keeps whatever the store must hear of a call that got this `answer` without it.
    pub fn add(&mut self, call: &Call, answer: &Answer, may_have_run: bool, setup: &Setup) {
        let now = answer.now;
        self.0.retain(|missed| missed.expires > now.millis());

        let is_allowed = answer.verdict == Verdict::Allowed;
        let (is_locked, receipt) = (answer.lock_step.is_some(), answer.receipt);
        let counting_op = match call.op {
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
        if let Some(op) = counting_op {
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
        if let Some(hold) = ended_hold.filter(|_| self.0.len() < MOST_CALLS / 2) {
            let (call, expires) =
                (Call::new(Op::Release(hold), call.rate), now.millis() + setup.rules.hold_for);
            self.0.push(Missed { call, expires, open_tries: 0 });
        }
    }

    fn push(&mut self, call: Call) {
        let combined =
            self.0.iter_mut().find_map(|earlier| Some((combine(&earlier.call, &call)?, earlier)));
        let missed = |call: Call| {
            let open_tries = call.idempotency_key.is_some().into();
            Missed { call, expires: matters_until(&call), open_tries }
        };
        if let Some((both, earlier)) = combined {
            *earlier = missed(both);
        } else if self.0.len() < MOST_CALLS {
            self.0.push(missed(call));
        }
    }

    /// Opens a try at the calls that are next, and returns them. The order is this:
    ///
    /// 1. Points that were tried before. The others wait for those, and so go on being combined.
    /// 2. Points to add, since a refund may be of those points.
    /// 3. The rest.
    pub fn open_the_next_tries(&mut self, now: Moment) -> Vec<Call> {
        self.0.retain(|missed| missed.expires > now.millis());
        let turn = |Missed { call, .. }: &Missed| match call.op {
            _ if call.idempotency_key.is_some() => 1,
            Op::Add { .. } => 2,
            _ => 3,
        };
        let first_turn = self.0.iter().map(turn).min();
        let next = self.0.iter_mut().filter(|missed| Some(turn(missed)) == first_turn);
        let tries = next.map(|Missed { call, open_tries, .. }| {
            if !call.op.reports_points() {
                return *call;
            }
            *open_tries = open_tries.saturating_add(1);
            let key = call.idempotency_key.unwrap_or_else(IdempotencyKey::random);
            let first_sent = key.first_sent.or(Some(now));
            call.idempotency_key = Some(IdempotencyKey { first_sent, ..key });
            Call { idempotency_key: Some(key), ..*call }
        });
        tries.collect()
    }

    /// Closes a try that is known not to have run.
    pub fn close_a_try(&mut self, failed: &Call) {
        for missed in self.0.iter_mut().filter(|missed| is_the_same(&missed.call, failed)) {
            missed.open_tries = missed.open_tries.saturating_sub(1);
            missed.call.idempotency_key.take_if(|_| missed.open_tries == 0);
        }
    }

    /// Drops the call, if it is one of these, since the store has answered it.
    pub fn remove(&mut self, answered: &Call) {
        self.0.retain(|missed| !is_the_same(&missed.call, answered));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The points of its largest call.
    pub fn points(&self) -> u64 {
        let points = self.0.iter().map(|missed| match missed.call.op {
            Op::Add { points, .. } | Op::Refund { points, .. } => points,
            _ => 0,
        });
        points.max().unwrap_or(0).into()
    }

    pub fn expires(&self) -> Millis {
        self.0.iter().map(|missed| missed.expires).max().unwrap_or(0)
    }
}

fn is_the_same(a: &Call, b: &Call) -> bool {
    let id = |call: &Call| call.idempotency_key.map(|key| key.id);
    a.op == b.op && id(a) == id(b)
}

/// One call that does the work of both, if they are on the same window or bucket and neither may have run.
fn combine(earlier: &Call, later: &Call) -> Option<Call> {
    let (first, second) = (earlier.op.receipt()?, later.op.receipt()?);
    let have_not_run = earlier.idempotency_key.is_none() && later.idempotency_key.is_none();
    if !have_not_run || earlier.rate != later.rate || first.began != second.began {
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
