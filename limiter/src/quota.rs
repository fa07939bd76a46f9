use std::{sync::Arc, time::Duration};

use crate::{
    Claim, Decision, Key, Policy, Rate, StoreError,
    counter::Counter,
    rules::{Call, LockChange, Op},
};

/// So many points in so much time, for each key. Made by [`Limiter::quota`](crate::Limiter::quota),
/// and cheap to clone.
#[derive(Clone, Debug)]
pub struct Quota {
    pub(crate) counter: Arc<Counter>,
    /// The counter's policy, at the rate of this handle.
    policy: Policy,
}

impl Quota {
    pub(crate) fn new(counter: Arc<Counter>) -> Self {
        Self { policy: counter.policy.clone(), counter }
    }

    /// The same quota, with the same counts, at another rate. It does for every method what
    /// [`Claim::rate`] does for one claim.
    #[must_use]
    pub fn with_rate(&self, rate: Rate) -> Self {
        Self { counter: Arc::clone(&self.counter), policy: self.policy.at(rate) }
    }

    /// Spends one point, if one is left.
    ///
    /// At a limit on [work in flight](crate::Rate::in_flight), this only says whether a place is free.
    /// To keep one, use [`claim`](Self::claim), whose charge holds it.
    pub async fn consume(&self, key: &Key) -> Decision {
        let op = if self.policy.rate().is_in_flight() { Op::Peek(1) } else { Op::Spend(1) };
        let answer = self.counter.decide(key, Call::new(op, self.policy.rate())).await;
        self.counter.report_decision(key, &answer);
        Decision(answer)
    }

    /// Asks for more than [`consume`](Self::consume) can: a cost, another rate, several limits at
    /// once, a charge to settle later, or a wait for a turn.
    pub fn claim<Limits>(&self, key: &Key) -> Claim<Limits> {
        Claim::new(Arc::clone(&self.counter), key.clone(), self.policy.rate())
    }

    /// Says whether one point is left, and spends nothing.
    pub async fn peek(&self, key: &Key) -> Decision {
        Decision(self.counter.decide(key, Call::new(Op::Peek(1), self.policy.rate())).await)
    }

    /// Like [`peek`](Self::peek), but fails rather than use the outage mode.
    pub async fn show(&self, key: &Key) -> Result<Decision, StoreError> {
        self.counter.show(key, self.policy.rate()).await.map(Decision)
    }

    /// Gives the key all its points back, at every rate. A block stays, and so do the places of work in
    /// flight. A charge from before the reset then counts for nothing, however it is settled.
    ///
    /// If the limiter has a database, this succeeds once it is recorded there, even while Redis is down.
    /// Without a database, it needs the policy's store. If it fails, the points may be back all the same.
    pub async fn reset(&self, key: &Key) -> Result<(), StoreError> {
        self.counter.change_locks(key, LockChange::Reset).await
    }

    /// As [`reset`](Self::reset), and it also lifts a block.
    pub async fn unlock(&self, key: &Key) -> Result<(), StoreError> {
        self.counter.change_locks(key, LockChange::Unlock).await
    }

    /// Refuses the key for `length`, up to ten years, at any rate. It shortens no block, and gives
    /// no point back.
    ///
    /// It needs the same stores as [`reset`](Self::reset). If it fails, the block still holds in this
    /// process, which passes it on when it can. Until then, another process's reset cancels it.
    pub async fn block(&self, key: &Key, length: Duration) -> Result<(), StoreError> {
        self.counter.block(key, length).await
    }

    /// The policy that it enforces.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }
}
