use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until};

use crate::{
    Key, Ladder, Lock, Policy, Source, Standing, StoreError,
    backoff::Backoff,
    counter::Counter,
    per_request,
    rules::{Answer, Id, LockChange, Op, Verdict},
};

/// How long a caller waits for a point that attempts under way are holding.
const WAIT_FOR_A_POINT: Duration = Duration::from_secs(10);
/// So that a crowd on one key cannot take all of a server's room for requests.
const MOST_WAITING_ON_A_KEY: usize = 256;

/// Counts failures, and locks a key that has too many. Made by
/// [`Limiter::guard`](crate::Limiter::guard), and cheap to clone.
///
/// A point is reserved *before* the work, so a burst of guesses gets no more than the limit.
/// Only a failure uses the point up, so a burst of right answers is never locked.
#[derive(Clone, Debug)]
pub struct Guard {
    pub(crate) counter: Arc<Counter>,
    pub(crate) ladder: Ladder,
}

/// Why [`Guard::attempt`] reserved no point. After any but `Locked`, ask the caller to try again.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Denial {
    /// The key is locked.
    Locked(Lock),
    /// Attempts under way held every point for ten seconds.
    PointsHeld,
    /// 256 callers in this process are waiting for a point of this key already.
    TooManyWaiting,
    /// The store is down, and the policy [refuses](crate::Outage::Refuse).
    StoreDown,
}

impl Guard {
    /// Reserves a point for one attempt. If others hold them all, up to 256 callers in this process
    /// wait for one, for up to ten seconds.
    pub async fn attempt(&self, key: &Key) -> Result<Attempt, Denial> {
        let (answer, hold) = per_request(self.wait_for_a_point(key)).await;
        self.counter.report_decision(key, &answer);
        let counter = Arc::clone(&self.counter);
        Ok(Attempt { counter, key: key.clone(), hold: hold?, source: answer.source })
    }

    /// Returns the last answer, and what came of the wait.
    async fn wait_for_a_point(&self, key: &Key) -> (Answer, Result<Id, Denial>) {
        let deadline = Instant::now() + WAIT_FOR_A_POINT;
        let mut backoff = Backoff::new();
        let mut waiter = None;
        loop {
            // Each try has its own id, since a write-back may be about to release that of an earlier one.
            let hold = Id::random();
            let answer = self.counter.decide(key, self.counter.call(Op::Reserve(hold))).await;
            if answer.is_allowed() {
                return (answer, Ok(hold));
            } else if let Some(lock) = Standing(answer).lock() {
                return (answer, Err(Denial::Locked(lock)));
            } else if answer.source == Source::Unavailable {
                return (answer, Err(Denial::StoreDown));
            } else if Instant::now() >= deadline {
                return (answer, Err(Denial::PointsHeld));
            }
            waiter =
                waiter.or_else(|| self.counter.wait_queues.join(key.id(), MOST_WAITING_ON_A_KEY));
            if waiter.is_none() {
                return (answer, Err(Denial::TooManyWaiting));
            }
            sleep_until(deadline.min(Instant::now() + backoff.next_pause())).await;
        }
    }

    /// Counts a failure that reserved nothing here, such as one that another guard admitted.
    pub async fn add_failure(&self, key: &Key) -> Standing {
        self.count_the_failure(key, None).await
    }

    /// As [`add_failure`](Self::add_failure), with a target. See [`Attempt::fail_against`].
    pub async fn add_failure_against(&self, key: &Key, target: &Key) -> Standing {
        self.count_the_failure(key, Some(target.clone())).await
    }

    async fn count_the_failure(&self, key: &Key, target: Option<Key>) -> Standing {
        let counter = Arc::clone(&self.counter);
        let key = key.clone();
        let work = async move {
            let answer = counter.decide(&key, counter.call(Op::Fail(None))).await;
            counter.report.failure(&key, &answer, false);
            record_a_new_lock(&counter, &key, target, answer).await
        };
        self.counter.background().finish(work).await
    }

    /// Where the key stands. Spends nothing.
    pub async fn peek(&self, key: &Key) -> Standing {
        Standing(self.counter.decide(key, self.counter.call(Op::Peek(1))).await)
    }

    /// Like [`peek`](Self::peek), but fails rather than use the outage mode.
    pub async fn show(&self, key: &Key) -> Result<Standing, StoreError> {
        self.counter.show(key, self.policy().rate()).await.map(Standing)
    }

    /// Clears the key's failures, its lock and its place on the ladder. It needs the store or the
    /// database, as [`Quota::reset`](crate::Quota::reset) does.
    pub async fn unlock(&self, key: &Key) -> Result<(), StoreError> {
        self.counter.change_locks(key, LockChange::Unlock).await
    }

    /// Locks the key for `length`, up to ten years. It shortens no lock, climbs no step and
    /// forgives no failure.
    ///
    /// If it fails, it still holds in this process, as with [`Quota::block`](crate::Quota::block).
    pub async fn block(&self, key: &Key, length: Duration) -> Result<(), StoreError> {
        self.counter.block(key, length).await
    }

    /// The policy that it enforces.
    pub fn policy(&self) -> &Policy {
        &self.counter.policy
    }

    /// How long its locks last.
    pub fn ladder(&self) -> &Ladder {
        &self.ladder
    }
}

/// A reserved point. Dropped unsettled, it counts as no failure and lapses after 30 seconds, so
/// do the work in a task that a client cannot cancel by hanging up. Once [`release`](Self::release)
/// or [`fail`](Self::fail) has been polled, it is finished even if its future is dropped.
#[derive(Debug)]
#[must_use = "an attempt must be released or failed"]
pub struct Attempt {
    counter: Arc<Counter>,
    key: Key,
    hold: Id,
    source: Source,
}

impl Attempt {
    /// Gives the point back. Earlier failures stay.
    pub async fn release(self) {
        let background = self.counter.background();
        background.finish(async move { self.settle(Op::Release(self.hold)).await }).await;
    }

    /// Counts a failure. The one that reaches the limit starts the lock. If the limiter has a database, that
    /// lock is recorded there before this returns, or else as soon as the database is back.
    pub async fn fail(self) -> Standing {
        self.count_the_failure(None).await
    }

    /// As [`fail`](Self::fail), and names what the attempt was aimed at, such as an account. If it starts a
    /// lock, [`Limiter::locks_against`](crate::Limiter::locks_against) finds that lock by this `target`.
    pub async fn fail_against(self, target: &Key) -> Standing {
        self.count_the_failure(Some(target.clone())).await
    }

    async fn count_the_failure(self, target: Option<Key>) -> Standing {
        let background = self.counter.background();
        let work = async move {
            let answer = self.settle(Op::Fail(Some(self.hold))).await;
            self.counter.report.failure(&self.key, &answer, true);
            record_a_new_lock(&self.counter, &self.key, target, answer).await
        };
        background.finish(work).await
    }

    /// Where the point was reserved.
    pub fn source(&self) -> Source {
        self.source
    }

    async fn settle(&self, op: Op) -> Answer {
        if self.source == Source::Unmetered {
            // An attempt that was let through uncounted stays uncounted.
            let peek = self.counter.call(Op::Peek(1));
            return self.counter.decide_without_the_store(&self.key, &peek, false);
        }
        self.counter.decide(&self.key, self.counter.call(op)).await
    }
}

async fn record_a_new_lock(
    counter: &Counter,
    key: &Key,
    target: Option<Key>,
    answer: Answer,
) -> Standing {
    if answer.verdict == Verdict::JustLocked {
        // The lock holds either way. The lock log reports a failure, and tries again.
        let _ = counter.record_locks(key, target.as_ref()).await;
    }
    Standing(answer)
}
