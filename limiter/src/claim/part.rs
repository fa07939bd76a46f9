//! What a claim asks of one limit, and what that limit answered.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{
    Decision, Key, Policy, Rate, Source, background,
    counter::Counter,
    per_request,
    redis::Epoch,
    rules::{Answer, Call, Op, Verdict},
};

#[derive(Clone, Debug)]
pub(super) struct Part {
    pub counter: Arc<Counter>,
    pub key: Key,
    pub rate: Rate,
    /// `None` if the limit merely counts calls.
    pub cost: Option<u32>,
}

#[derive(Clone, Debug)]
pub(super) struct Answered {
    pub part: Part,
    pub answer: Answer,
    /// The points that were counted, and so can be given back.
    counted: u32,
    /// Redis's epoch when they were counted.
    epoch: Option<Epoch>,
}

pub(super) type AnsweredParts = SmallVec<[Answered; 1]>;

impl Part {
    pub fn new(counter: Arc<Counter>, key: Key) -> Self {
        Self { rate: counter.policy.rate(), counter, key, cost: None }
    }

    pub fn points(&self) -> u32 {
        self.cost.unwrap_or(1)
    }

    pub fn can_never_fit(&self) -> bool {
        self.points() > self.rate.capacity()
    }

    pub fn is_known_to_refuse(&self) -> bool {
        self.counter.is_known_to_refuse(&self.key, self.call(Op::Peek(self.points())))
            || (self.can_never_fit() && !self.counter.policy.is_log_only())
    }

    pub async fn peek(self) -> Answered {
        let mut answer = self.counter.decide(&self.key, self.call(Op::Peek(self.points()))).await;
        if self.can_never_fit() {
            answer.verdict = Verdict::NeverFits;
        }
        Answered { part: self, answer, counted: 0, epoch: None }
    }

    pub async fn spend(self) -> Answered {
        if self.can_never_fit() {
            return self.peek().await;
        }
        let epoch = self.epoch();
        let answer = self.counter.decide(&self.key, self.call(Op::Spend(self.points()))).await;
        let was_counted = answer.verdict == Verdict::Allowed && answer.is_metered();
        let counted = if was_counted { self.points() } else { 0 };
        Answered { part: self, answer, counted, epoch }
    }

    fn call(&self, op: Op) -> Call {
        Call { op, rate: self.rate }
    }

    fn epoch(&self) -> Option<Epoch> {
        self.counter.shared.redis.as_ref().map(|redis| redis.epoch())
    }
}

impl Answered {
    /// Spends or refunds the difference between what was counted and `actual`.
    async fn settle(&mut self, actual: u32) {
        // A log-only limit that would have refused would never have seen the work.
        if self.answer.verdict != Verdict::Allowed || actual == self.counted {
            return;
        }
        let Part { counter, key, .. } = &self.part;
        let difference = actual.abs_diff(self.counted);
        let refund = self.part.call(Op::Refund(difference, self.answer.receipt));
        let answer = if actual > self.counted {
            counter.decide(key, self.part.call(Op::Overrun(difference))).await
        } else if self.answer.source == Source::Local {
            counter.decide_without_redis(key, refund)
        } else if self.epoch == self.part.epoch() {
            counter.decide(key, refund).await
        } else {
            // Redis may have lost the spend since, and the refund would then free others' points.
            return;
        };
        // This limit let the caller through, whatever is left of it now.
        self.answer = Answer { verdict: Verdict::Allowed, ..answer };
    }

    pub fn report(&self) {
        self.part.counter.report.decision(&self.part.key, &self.answer);
    }

    pub fn decision(&self) -> (Policy, Decision) {
        (self.part.counter.policy.at(self.part.rate), Decision(self.answer))
    }
}

/// Settles every part, even if this future is dropped half way, and returns how they then stand.
pub(super) async fn settle_all(mut parts: AnsweredParts, actual: u32) -> AnsweredParts {
    let thread = parts.iter().find_map(|answered| answered.part.counter.thread());
    let settle = per_request(async move {
        for part in &mut parts {
            part.settle(actual).await;
        }
        parts
    });
    background::finish(thread, settle).await
}

/// The answer of one limit, while others of the claim are still being asked. If the claim is dropped
/// meanwhile, this hands its points back.
pub(super) struct RefundOnDrop(Option<Answered>);

impl RefundOnDrop {
    pub fn new(answered: Answered) -> Self {
        Self(Some(answered))
    }

    /// If this future is dropped while Redis has the spend, the answer is awaited and then refunded.
    pub async fn spend(part: Part) -> Self {
        let thread = part.counter.thread();
        background::finish(thread, per_request(async move { Self::new(part.spend().await) })).await
    }

    pub fn is_refused(&self) -> bool {
        self.0.as_ref().is_some_and(|answered| !answered.answer.is_allowed())
    }

    pub fn keep(mut self) -> Option<Answered> {
        self.0.take()
    }
}

impl Drop for RefundOnDrop {
    fn drop(&mut self) {
        if let Some(mut answered) = self.0.take() {
            let thread = answered.part.counter.thread();
            background::detach(thread.as_ref(), async move { answered.settle(0).await });
        }
    }
}
