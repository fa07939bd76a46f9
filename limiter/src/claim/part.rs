//! What a claim asks of one limit, and what that limit answered.

use std::sync::Arc;

use futures_util::future::join_all;
use scopeguard::ScopeGuard;
use smallvec::SmallVec;

use super::place::Place;
use crate::{
    Decision, Key, Policy, Rate,
    counter::Counter,
    per_request,
    rules::{Answer, Call, CountedIn, Moment, Op, Verdict},
};

#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub counter: Arc<Counter>,
    pub key: Key,
    pub rate: Rate,
    /// `None` if the limit merely counts calls.
    pub cost: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct Answered {
    pub part: Part,
    pub answer: Answer,
    /// Whether the points were asked for by a spend, and not by a peek.
    was_spent: bool,
    /// The place that was taken, at a limit on work in flight. It is freed when the last `Arc` is dropped.
    pub place: Option<Arc<Place>>,
}

pub(crate) type AnsweredParts = SmallVec<[Answered; 1]>;

impl Part {
    pub fn points(&self) -> u32 {
        if self.rate.is_in_flight() { 1 } else { self.cost.unwrap_or(1) }
    }

    pub fn can_never_fit(&self) -> bool {
        let is_too_large = self.points() > self.rate.capacity() && !self.key.is_exempt();
        is_too_large || self.rate == Rate::NOT_INCLUDED
    }

    pub fn is_known_to_refuse(&self) -> bool {
        if self.can_never_fit() {
            return !self.counter.policy.is_log_only();
        }
        self.counter.is_known_to_refuse(&self.key, &self.call(Op::Peek(self.points())))
    }

    /// `op` is `Op::Peek` or `Op::Spend`.
    pub async fn ask(self, op: fn(u32) -> Op) -> Answered {
        let op = op(self.points());
        if matches!(op, Op::Spend(_)) && self.rate.is_in_flight() {
            // Boxed, so that the future of every other claim stays small.
            let (answer, place) = Box::pin(Place::take(&self.counter, &self.key, self.rate)).await;
            let place = place.map(Arc::new);
            return Answered { part: self, answer, was_spent: false, place };
        }
        let mut answer = self.counter.decide(&self.key, self.call(op)).await;
        if self.can_never_fit() {
            answer.verdict = Verdict::NeverFits;
        }
        Answered { part: self, answer, was_spent: matches!(op, Op::Spend(_)), place: None }
    }

    /// As [`ask`](Self::ask), for one limit of several. The points are refunded if the result is dropped
    /// without being unwrapped, or if this future is dropped while the store has the spend.
    pub async fn ask_revocably(self, op: fn(u32) -> Op) -> ScopeGuard<Answered, fn(Answered)> {
        let refund: fn(Answered) = |mut answered| {
            answered.part.counter.background().detach(async move { answered.settle(0).await });
        };
        let background = self.counter.background();
        let ask = async move { scopeguard::guard(self.ask(op).await, refund) };
        background.finish(per_request(ask)).await
    }

    fn call(&self, op: Op) -> Call {
        Call::new(op, self.rate)
    }
}

impl Answered {
    /// Spends or refunds the difference between what was counted and `actual`. A place is freed instead.
    async fn settle(&mut self, actual: u32) {
        if self.part.rate.is_in_flight() {
            if let Some(place) = self.place.take().and_then(Arc::into_inner) {
                self.answer = Answer { verdict: Verdict::Allowed, ..place.free().await };
            }
            return;
        }
        // A limit that refused has nothing to settle, even if it is log-only and the work went ahead. Nor
        // has one that let the work through uncounted.
        let Self { part, answer, was_spent, .. } = &*self;
        let was_counted = *was_spent && answer.verdict == Verdict::Allowed && answer.is_metered();
        if !was_counted || actual == part.points() {
            return;
        }
        let (points, receipt) = (actual.abs_diff(part.points()), answer.receipt);
        let answer = if actual > part.points() {
            part.counter
                .decide(&part.key, part.call(Op::Add { points, at: Moment::MAX, receipt }))
                .await
        } else if receipt.counted_in == CountedIn::MemoryAndMaybeStore {
            // If the store lacks the spend, a refund there would free other callers' points.
            let refund = part.call(Op::Refund { points, receipt });
            part.counter.decide_without_the_store(&part.key, &refund, false)
        } else {
            part.counter.decide(&part.key, part.call(Op::Refund { points, receipt })).await
        };
        // This limit let the caller through, whatever is left of it now.
        self.answer = Answer { verdict: Verdict::Allowed, ..answer };
    }

    /// Whether it was refused because all places are taken, and not because the key is blocked.
    pub fn lacks_a_place(&self) -> bool {
        let is_full = self.answer.verdict == Verdict::Refused && self.answer.lock_step.is_none();
        self.part.rate.is_in_flight() && is_full
    }

    /// Whether its rate has a named end that comes before the call could pass, so that waiting is no use.
    pub fn ends_before_its_turn(&self) -> bool {
        self.part.rate.period().is_some_and(|period| period.ends <= self.answer.retry_at.millis())
    }

    pub fn decision(&self) -> (Policy, Decision) {
        (self.part.counter.policy.at(self.part.rate), Decision(self.answer))
    }
}

/// Settles each part at the cost that `actual` gives for it, and leaves it alone if that is `None`. Returns
/// how all parts then stand. The settlements are finished even if this future is dropped half way.
pub(crate) async fn settle_each(
    parts: AnsweredParts,
    actual: impl Fn(&Part) -> Option<u32>,
) -> AnsweredParts {
    let settlements = parts.into_iter().map(|mut answered| {
        let actual = actual(&answered.part);
        answered.part.counter.background().finish(async move {
            if let Some(actual) = actual {
                answered.settle(actual).await;
            }
            answered
        })
    });
    join_all(settlements).await.into()
}
