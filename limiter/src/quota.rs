use std::{sync::Arc, time::Duration};

use crate::{Decision, Key, Policy, StoreError, counter::Counter, rules::Op};

/// So many per window, for each key. Made by [`Limiter::quota`](crate::Limiter::quota), and cheap
/// to clone.
#[derive(Clone, Debug)]
pub struct Quota(pub(crate) Arc<Counter>);

impl Quota {
    /// Spends one, if one is left.
    pub async fn consume(&self, key: &Key) -> Decision {
        let answer = self.0.decide(key, Op::Hit).await;
        self.0.report(key, answer);
        Decision(answer)
    }

    /// Says whether one is left, and spends nothing.
    pub async fn peek(&self, key: &Key) -> Decision {
        Decision(self.0.decide(key, Op::Look).await)
    }

    /// Like [`peek`](Self::peek), but fails rather than use the outage mode.
    pub async fn show(&self, key: &Key) -> Result<Decision, StoreError> {
        self.0.administer(key, Op::Look).await.map(Decision)
    }

    /// Gives the key its whole quota back, and lifts a block.
    pub async fn unlock(&self, key: &Key) -> Result<(), StoreError> {
        self.0.unlock(key).await
    }

    /// Refuses the key for `length`, up to ten years.
    pub async fn block(&self, key: &Key, length: Duration) -> Result<(), StoreError> {
        self.0.block(key, length).await
    }

    /// The policy that it enforces.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }
}
