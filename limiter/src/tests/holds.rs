//! Holds of work in flight that lapse so soon that a test outlasts them, or so late that no renewal falls due.

use std::time::Duration;

use chaos::{PATIENCE, Redis, until};

use crate::{
    Key, Limiter, Outage, Policy, Quota, Source,
    rules::{Id, Op},
};

const BRIEFLY: Duration = Duration::from_secs(2);

fn one_at_a_time(redis: &Redis, outage: Outage, hold_for: Duration) -> Quota {
    let mut builder = Limiter::builder().redis(redis.url()).timeout(PATIENCE);
    builder.hold_jobs_for = hold_for;
    let policy = Policy::new("jobs", "1 in flight".parse().unwrap(), outage);
    builder.start().unwrap().quota(policy).unwrap()
}

/// Takes a place that nothing renews, and waits for it to lapse.
async fn outlast_a_hold(jobs: &Quota) {
    let key = Key::new("abandoned");
    assert!(
        jobs.counter.decide(&key, jobs.counter.call(Op::Reserve(Id::random()))).await.is_allowed()
    );
    assert!(!jobs.consume(&key).await.is_allowed());
    until("it lapses", async || jobs.peek(&key).await.is_allowed()).await.unwrap();
}

#[tokio::test]
async fn a_place_that_is_held_is_renewed_in_redis_and_through_an_outage() {
    let mut redis = Redis::start().await.unwrap();
    let here = one_at_a_time(&redis, Outage::LimitLocally, BRIEFLY);
    let elsewhere = one_at_a_time(&redis, Outage::Allow, BRIEFLY);
    let key = Key::new("ana");
    let _charge = here.claim(&key).spend().await.unwrap();

    outlast_a_hold(&elsewhere).await;
    assert_eq!(elsewhere.show(&key).await.unwrap().used(), Some(1));

    redis.kill();
    outlast_a_hold(&here).await;
    let decision = here.peek(&key).await;
    assert_eq!((decision.source(), decision.used()), (Source::Local, Some(1)));
}

#[tokio::test]
async fn an_emptied_redis_gets_a_place_back_before_its_renewal_is_due() {
    let redis = Redis::start().await.unwrap();
    let jobs = one_at_a_time(&redis, Outage::Refuse, Duration::from_secs(3600));
    let key = Key::new("ana");
    let _charge = jobs.claim(&key).spend().await.unwrap();

    for _ in 0..2 {
        let is_probed = async || redis.says(&["KEYS", "*"], "probe-marker").await;
        until("the probe has left its mark", is_probed).await.unwrap();
        redis.expect_ok(&["FLUSHALL"]).await.unwrap();
        until("the place is back", async || !jobs.peek(&key).await.is_allowed()).await.unwrap();
    }
}
