//! Random operations through the public interface, in memory and in a store side by side.
//!
//! Windows and locks last for days, so within a run only short blocks end by themselves.

use std::time::Duration;

use fastrand::Rng;
use limiter::{Decision, Guard, Key, Limiter, Policy, Quota, Standing};

use tokio::time::sleep;

use crate::{
    stores::{Kind, TestStore},
    support::{HOUR, Instance, MODES},
};

on_every_store!(memory_and_each_store_give_the_same_answers_and_keep_the_laws,);

const LIMIT: u32 = 4;

const BRIEFLY: Duration = Duration::from_millis(2);

/// More than a run takes, and far less than any wrong rule would add.
const SLACK: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    Peek,
    Spend,
    /// For a guard, an attempt that succeeds.
    Succeed,
    Block(Duration),
    /// A block, and the wait for its end.
    BriefBlock,
    Unlock,
}

/// What a caller can see of a key.
#[derive(Clone, Copy, Debug)]
struct View {
    remaining: u32,
    wait: Option<Duration>,
}

enum Subject {
    Quota(Quota),
    Guard(Guard),
}

impl Subject {
    fn all(limiter: &Limiter) -> Vec<Self> {
        let rate = format!("{LIMIT}/2d").parse().unwrap();
        let of_mode = |outage| {
            let policy = |kind| Policy::new(&format!("{kind}-{outage}"), rate, outage);
            let guard = limiter.guard(policy("guard"), "3d,4d".parse().unwrap());
            [Self::Quota(limiter.quota(policy("quota")).unwrap()), Self::Guard(guard.unwrap())]
        };
        MODES.into_iter().flat_map(of_mode).collect()
    }

    /// Returns whether the operation was let through.
    async fn apply(&self, key: &Key, op: Op) -> bool {
        match (self, op) {
            (_, Op::BriefBlock) => {
                let blocked = Box::pin(self.apply(key, Op::Block(BRIEFLY))).await;
                sleep(3 * BRIEFLY).await;
                blocked
            }
            (Self::Quota(quota), Op::Peek | Op::Succeed) => quota.peek(key).await.is_allowed(),
            (Self::Quota(quota), Op::Spend) => quota.consume(key).await.is_allowed(),
            (Self::Quota(quota), Op::Block(length)) => quota.block(key, length).await.is_ok(),
            (Self::Quota(quota), Op::Unlock) => quota.unlock(key).await.is_ok(),
            (Self::Guard(guard), Op::Peek) => guard.peek(key).await.lock().is_none(),
            (Self::Guard(guard), Op::Block(length)) => guard.block(key, length).await.is_ok(),
            (Self::Guard(guard), Op::Unlock) => guard.unlock(key).await.is_ok(),
            (Self::Guard(guard), Op::Spend | Op::Succeed) => {
                let Ok(attempt) = guard.attempt(key).await else { return false };
                match op {
                    Op::Spend => drop(attempt.fail().await),
                    _ => attempt.release().await,
                }
                true
            }
        }
    }

    async fn view(&self, key: &Key) -> View {
        let of_quota = |seen: Decision| View {
            remaining: seen.remaining().unwrap(),
            wait: seen.retry_after(),
        };
        let of_guard = |seen: Standing| View {
            remaining: seen.remaining().unwrap(),
            wait: seen.lock().map(|lock| lock.retry_after()),
        };
        match self {
            Self::Quota(quota) => of_quota(quota.show(key).await.unwrap()),
            Self::Guard(guard) => of_guard(guard.show(key).await.unwrap()),
        }
    }

    /// Applies `op`, and checks what must hold under any right rule.
    async fn checked(&self, key: &Key, op: Op) -> (bool, View) {
        let before = self.view(key).await;
        let passed = self.apply(key, op).await;
        let after = self.view(key).await;
        let story = format!("{op:?} on {key}: {before:?}, then {after:?}");
        let (waited, waits) = (before.wait.unwrap_or_default(), after.wait.unwrap_or_default());

        match op {
            Op::Unlock => assert_eq!((after.remaining, after.wait), (LIMIT, None), "{story}"),
            Op::Block(length) => {
                assert!(waits.abs_diff(waited.max(length)) < SLACK, "{story}");
                assert!(after.remaining <= before.remaining, "a block refills nothing: {story}");
            }
            Op::BriefBlock => {
                assert_eq!(after.remaining, before.remaining, "a block refills nothing: {story}");
                assert!(waits <= waited && waited - waits < SLACK, "{story}");
            }
            Op::Peek | Op::Succeed | Op::Spend => {
                assert_eq!(passed, before.wait.is_none(), "{story}");
                let spent = u32::from(op == Op::Spend && passed);
                assert_eq!(after.remaining, before.remaining - spent, "{story}");
                let spent_the_last = spent == 1 && after.remaining == 0;
                assert_eq!(after.wait.is_some(), !passed || spent_the_last, "{story}");
                assert!(spent_the_last || (waits <= waited && waited - waits < SLACK), "{story}");
            }
        }
        (passed, after)
    }
}

fn random_op(rng: &mut Rng) -> Op {
    match rng.u8(..20) {
        0..2 => Op::Unlock,
        2 => Op::Block(rng.u32(1..=120) * HOUR),
        3 => Op::BriefBlock,
        4..6 => Op::Peek,
        6..9 => Op::Succeed,
        _ => Op::Spend,
    }
}

async fn memory_and_each_store_give_the_same_answers_and_keep_the_laws(kind: Kind) {
    let mut rng = Rng::with_seed(chaos::seed());
    let store = TestStore::start(kind).await;
    let [in_memory, in_the_store] =
        [Instance::in_memory(), store.instance()].map(|one| Subject::all(&one.limiter));

    for _ in 0..2000 {
        let (subject, op) = (rng.usize(..in_memory.len()), random_op(&mut rng));
        let key = Key::new(format!("{subject}-{}", rng.u8(..2)));
        let (passed, local) = in_memory[subject].checked(&key, op).await;
        let (passed_there, shared) = in_the_store[subject].checked(&key, op).await;

        let story = format!("{op:?} on {key}: {local:?} in memory, {shared:?} in the store");
        assert_eq!((passed, local.remaining), (passed_there, shared.remaining), "{story}");
        let waits = [local, shared].map(|view| view.wait.unwrap_or_default());
        assert!(waits[0].abs_diff(waits[1]) < SLACK, "{story}");
    }
}
