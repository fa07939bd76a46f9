//! Waiting for a turn.

use std::time::Duration;

use futures_util::future::join_all;
use limiter::{Outage, Reason};
use tokio::time::{Instant, timeout};

use crate::support::{HOUR, Instance, MINUTE, ana, left};

const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[tokio::test(start_paused = true)]
async fn turns_come_in_order_and_to_the_millisecond() {
    let instance = Instance::in_memory();
    for (rate, expected) in [("50/1s burst 2", [0, 0, 20, 40, 60]), ("2/70ms", [0, 0, 70, 70, 140])]
    {
        let (quota, start) = (instance.quota("paced", rate, Outage::Allow), Instant::now());
        let turns = join_all((0..5).map(async |_| {
            quota.claim(&ana()).wait(MINUTE).await.unwrap();
            start.elapsed().as_millis()
        }));
        assert_eq!(turns.await, expected);
    }
    instance.limiter.flush_events();
    assert!(instance.events("violation").is_empty(), "a wait is no refusal");
}

#[tokio::test(start_paused = true)]
async fn giving_up_or_being_cancelled_spends_nothing() {
    let quota = Instance::in_memory().quota("paced", "1/1s burst 1", Outage::Allow);
    let (claim, start) = (quota.claim(&ana()), Instant::now());
    claim.clone().spend().await.unwrap();

    let refusal = claim.clone().wait(millis(999)).await.unwrap_err();
    assert_eq!((refusal.reason(), start.elapsed()), (Reason::Wait(millis(1000)), Duration::ZERO));
    let never = claim.clone().cost(2).wait(HOUR).await.unwrap_err();
    assert_eq!(never.reason(), Reason::NeverFits);
    let cancelled = join_all((0..9).map(|_| timeout(millis(500), claim.clone().wait(HOUR))));
    assert!(cancelled.await.iter().all(Result::is_err));

    claim.wait(millis(500)).await.unwrap();
    assert_eq!((start.elapsed(), left(&quota, &ana()).await), (millis(1000), 0));
}

#[tokio::test]
async fn a_waiting_crowd_does_not_spin_on_redis() {
    let redis = chaos::Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    let quota = instance.quota("paced", "200/1s burst 1", Outage::Allow);
    let turns = join_all((0..100).map(|_| quota.claim(&ana()).wait(chaos::PATIENCE))).await;
    assert!(turns.iter().all(Result::is_ok));
    assert!(instance.store_calls() <= 300, "{} calls for 100 turns", instance.store_calls());
}
