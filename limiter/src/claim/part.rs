//! What a claim asks of one limit, and what that limit answered.

use std::{mem, sync::Arc};

use smallvec::SmallVec;
use tokio::runtime::Handle;

use crate::{
    Decision, Key, Policy, Rate, Source,
    answer::Answer,
    counter::Counter,
    rules::{Call, Op, Refund, Verdict},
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
    /// The connection to Redis that they were counted over.
    connection: Option<u32>,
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

    pub fn is_sure_to_fail(&self) -> bool {
        let look = self.call(Op::Look(self.points()));
        self.counter.foreseen_refusal(&self.key, look).is_some()
            || (self.can_never_fit() && !self.counter.policy.is_log_only())
    }

    pub async fn look(self) -> Answered {
        let mut answer = self.counter.decide(&self.key, self.call(Op::Look(self.points()))).await;
        if self.can_never_fit() {
            answer.reading.verdict = Verdict::Refused;
        }
        Answered { part: self, answer, counted: 0, connection: None }
    }

    pub async fn spend(self) -> Answered {
        if self.can_never_fit() {
            return self.look().await;
        }
        let connection = self.connection();
        let answer = self.counter.decide(&self.key, self.call(Op::Spend(self.points()))).await;
        let counted = answer.if_metered(self.points());
        let counted = counted.filter(|_| answer.reading.verdict == Verdict::Allowed).unwrap_or(0);
        Answered { part: self, answer, counted, connection }
    }

    fn call(&self, op: Op) -> Call {
        Call { op, terms: self.rate.into() }
    }

    fn connection(&self) -> Option<u32> {
        self.counter.shared.redis.as_ref().map(|redis| redis.connection_number())
    }
}

impl Answered {
    /// Makes what was counted `actual`.
    pub async fn settle(&mut self, actual: u32) {
        let Self { part, answer, counted, connection } = &*self;
        let Part { counter, key, .. } = part;
        let (receipt, revision) = (answer.reading.receipt, answer.reading.revision);
        let refund = |points| part.call(Op::Refund(Refund { points, receipt, revision }));
        self.answer = match (counted.saturating_sub(actual), answer.source) {
            // A log-only limit that would have refused would never have seen the work.
            _ if answer.reading.verdict != Verdict::Allowed => return,
            (0, _) if actual == *counted => return,
            (0, _) => counter.decide(key, part.call(Op::Owe(actual - counted))).await,
            // Points go back where they were counted, or nowhere. Behind another connection may be
            // a Redis that never counted them.
            (points, Source::Local) => counter.without_redis(key, refund(points)),
            (points, _) if *connection == part.connection() => {
                counter.decide(key, refund(points)).await
            }
            _ => return,
        };
        // The caller was let through, whatever is left now.
        self.answer.reading.verdict = Verdict::Allowed;
    }

    pub fn report(&self) {
        self.part.counter.report(&self.part.key, &self.answer);
    }

    pub fn decision(&self) -> (Policy, Decision) {
        (self.part.counter.policy.at(self.part.rate), Decision(self.answer))
    }
}

/// The parts of a claim that have answered so far. If the claim is cancelled half way, their points
/// are handed back.
#[derive(Default)]
pub(super) struct Spending(AnsweredParts);

impl Spending {
    pub fn push(&mut self, part: Answered) {
        self.0.push(part);
    }

    pub fn is_refused(&self) -> bool {
        self.0.iter().any(|part| !part.answer.is_allowed())
    }

    pub fn keep(mut self) -> AnsweredParts {
        mem::take(&mut self.0)
    }

    pub async fn hand_back(mut self) -> AnsweredParts {
        for index in 0..self.0.len() {
            // Taken out first, so that a cancellation here cannot hand it back twice.
            let mut part = self.0[index].clone();
            if mem::take(&mut self.0[index].counted) > 0 {
                part.settle(0).await;
                self.0[index].answer = part.answer;
            }
        }
        self.keep()
    }
}

impl Drop for Spending {
    fn drop(&mut self) {
        if self.0.iter().any(|part| part.counted > 0)
            && let Ok(runtime) = Handle::try_current()
        {
            let parts = mem::take(&mut self.0).into_iter().filter(|part| part.counted > 0);
            runtime.spawn(async move {
                for mut part in parts {
                    part.settle(0).await;
                }
            });
        }
    }
}
