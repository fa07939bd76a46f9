//! Asking quotas for points: a [`Claim`] ends in a [`Charge`] or a [`Refusal`].

mod charge;
mod part;
mod place;
mod refusal;

use std::{marker::PhantomData, sync::Arc, time::Duration};

use futures_util::future::{join_all, try_join_all};
use scopeguard::ScopeGuard;
use smallvec::{SmallVec, smallvec};
use tokio::time::{Instant, sleep, timeout_at};

pub(crate) use self::part::{Answered, AnsweredParts, Part, settle_each};
#[cfg(feature = "http")]
pub(crate) use self::place::Place;
pub use self::{
    charge::Charge,
    refusal::{Reason, Refusal},
};
use crate::{
    Decision, Key, Policy, Rate, StoreError, backoff::Backoff, counter::Counter, duration::LONGEST,
    per_request, rules::Op,
};

/// How many callers in this process can wait for one key. Any more get one try, and do not wait.
const MOST_WAITING_ON_A_KEY: usize = 10_000;

/// A request for points from one quota or several. Made by [`Quota::claim`](crate::Quota::claim),
/// for one point at the quota's rate.
///
/// The compiler infers the type parameter, whose one purpose is to allow [`rate`](Claim::rate) only before
/// [`and`](Claim::and). In your own signatures, write plain `Claim`, and give any rate where you make the claim.
#[derive(Clone, Debug)]
#[must_use = "a claim does nothing until it is spent"]
pub struct Claim<Limits = AnyLimits> {
    /// One for each limit, and never none.
    parts: SmallVec<[Part; 1]>,
    limits: PhantomData<Limits>,
}

/// The type parameter of a [`Claim`] that is known to be on a single limit.
#[derive(Clone, Debug)]
pub enum OneLimit {}

/// The type parameter of a [`Claim`] that may be on several limits.
#[derive(Clone, Debug)]
pub enum AnyLimits {}

impl<Limits> Claim<Limits> {
    pub(crate) fn new(counter: Arc<Counter>, key: Key, rate: Rate) -> Self {
        Self { parts: smallvec![Part { counter, key, rate, cost: None }], limits: PhantomData }
    }

    /// Asks for so many points, of every limit named so far.
    pub fn cost(mut self, points: u32) -> Self {
        self.parts.iter_mut().for_each(|part| part.cost = Some(points));
        self
    }
}

impl Claim<OneLimit> {
    /// Uses this rate in place of the quota's.
    ///
    /// A count survives a change of plan. Suppose that a key spends 30 points at `100/1h`. Calls at `50/1m`
    /// count those points for a minute, and calls at `500/1d` count them until the hour is over. Calls at
    /// `100/1h` also count them for that whole hour. For two limits that count apart, such as a day's and a
    /// month's, make two quotas.
    ///
    /// A move to [an end that you name](Rate::until) starts from zero, since that begins a new period.
    ///
    /// A rate is for one limit, so give it before the claim is joined with another:
    ///
    /// ```
    /// # fn claim(calls: limiter::Quota, tokens: limiter::Quota, key: &limiter::Key, plan: limiter::Rate) {
    /// let both = calls.claim(key).and(tokens.claim(key).rate(plan));
    /// # }
    /// ```
    ///
    /// This does not compile, since the plan would replace the limit on calls too:
    ///
    /// ```compile_fail,E0599
    /// # fn claim(calls: limiter::Quota, tokens: limiter::Quota, key: &limiter::Key, plan: limiter::Rate) {
    /// let both = calls.claim(key).and(tokens.claim(key)).rate(plan);
    /// # }
    /// ```
    pub fn rate(mut self, rate: Rate) -> Claim {
        self.parts[0].rate = rate;
        Claim { parts: self.parts, limits: PhantomData }
    }
}

impl Claim {
    /// Adds another claim, so that both are spent or neither. It may be on any key, quota or
    /// limiter.
    ///
    /// The limits are asked in order, and if one refuses, those before it get their points back.
    /// For that moment, others on those keys may be refused too early. So put first the limit that
    /// refuses most often.
    pub fn and(mut self, other: Self) -> Self {
        self.parts.extend(other.parts);
        self
    }

    /// Spends the points if they fit every limit, and else none. If its future is dropped half way, a
    /// claim on several limits hands back whatever it has spent.
    pub async fn spend(self) -> Result<Charge, Refusal> {
        report(self.try_to_spend().await)
    }

    /// Like [`spend`](Self::spend), but waits for a turn. It gives up as soon as it knows that the
    /// turn is more than `longest` away, or after an end that the rate [names](Rate::until).
    ///
    /// For work in flight, it cannot know when a place will be free. So it asks again after 10 ms, and
    /// then at pauses that grow to 200 ms.
    ///
    /// Callers in one process who wait for the same first key go in the order in which they came,
    /// apart from a last try when their time is up. Waiting spends nothing. A caller that is cancelled
    /// while its call is on the way to the store may have spent that one turn.
    pub async fn wait(self, longest: Duration) -> Result<Charge, Refusal> {
        let deadline = Instant::now() + longest.min(LONGEST);
        let Part { counter, key, .. } = &self.parts[0];
        // Only the front of the queue asks, so a crowd costs the store no more than one caller does.
        let waiter = counter.wait_queues.join(key.id(), MOST_WAITING_ON_A_KEY);
        let front = match &waiter {
            Some(waiter) => timeout_at(deadline, waiter.front.lock()).await.ok(),
            None => None,
        };
        let mut backoff = Backoff::new();
        loop {
            let outcome = self.try_to_spend().await;
            let time_left = deadline.saturating_duration_since(Instant::now());
            let pause = match &outcome {
                Err(_) if front.is_none() || time_left.is_zero() => None,
                Err(refusal) if refusal.refusing().any(Answered::ends_before_its_turn) => None,
                Err(refusal) if refusal.refusing().all(Answered::lacks_a_place) => {
                    Some(backoff.next_pause().min(time_left))
                }
                Err(refusal) => refusal.retry_after().filter(|wait| *wait <= time_left),
                Ok(_) => None,
            };
            match pause {
                Some(pause) => sleep(pause).await,
                None => return report(outcome),
            }
        }
    }

    /// Says whether the points would fit, and spends nothing. Each decision comes with its policy,
    /// at the rate of this claim.
    pub async fn peek(self) -> Vec<(Policy, Decision)> {
        self.peek_all().await.iter().map(Answered::decision).collect()
    }

    /// Like [`Quota::show`](crate::Quota::show) for each limit, at the rate of this claim. It is for a
    /// support page, and so fails rather than use the outage mode. It ignores any cost.
    pub async fn show(self) -> Result<Vec<(Policy, Decision)>, StoreError> {
        let shown = self.parts.into_iter().map(async |Part { counter, key, rate, .. }| {
            let answer = counter.show(&key, rate).await?;
            Ok((counter.policy.at(rate), Decision(answer)))
        });
        try_join_all(shown).await
    }

    async fn try_to_spend(&self) -> Result<Charge, Refusal> {
        let parts = match &self.parts[..] {
            [only] => smallvec![only.clone().ask(Op::Spend).await],
            // Boxed, so that the future of a claim on one limit stays small.
            _ => Box::pin(per_request(self.spend_all_or_none())).await,
        };
        if any_refused(&parts) { Err(Refusal(parts.into_vec())) } else { Ok(Charge::new(parts)) }
    }

    async fn spend_all_or_none(&self) -> AnsweredParts {
        // A refusal that is known beforehand saves spending on the others and handing it back.
        if self.parts.iter().any(Part::is_known_to_refuse) {
            let parts = self.peek_all().await;
            if any_refused(&parts) {
                return parts;
            }
        }
        let mut answers = Vec::with_capacity(self.parts.len());
        let mut is_refused = false;
        for part in self.parts.iter().cloned() {
            // After a refusal the rest are still asked, so that the answer can name them all.
            let answered = part.ask_revocably(if is_refused { Op::Peek } else { Op::Spend }).await;
            is_refused |= !answered.answer.is_allowed();
            answers.push(answered);
        }
        let parts = answers.into_iter().map(ScopeGuard::into_inner).collect();
        if is_refused { settle_each(parts, |_| Some(0)).await } else { parts }
    }

    async fn peek_all(&self) -> AnsweredParts {
        join_all(self.parts.iter().map(|part| part.clone().ask(Op::Peek))).await.into()
    }
}

fn any_refused(parts: &[Answered]) -> bool {
    parts.iter().any(|part| !part.answer.is_allowed())
}

/// Counts the outcome in the metrics and the events. A refusal counts only for the limits that refused.
fn report(outcome: Result<Charge, Refusal>) -> Result<Charge, Refusal> {
    let report =
        |Answered { part, answer, .. }: &_| part.counter.report_decision(&part.key, answer);
    match &outcome {
        Ok(charge) => charge.parts.iter().for_each(report),
        Err(refusal) => refusal.refusing().for_each(report),
    }
    outcome
}
