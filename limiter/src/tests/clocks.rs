use std::time::Duration;

use crate::{Health, Key, Limiter, Outage, Policy, Source};

#[tokio::test]
async fn instances_whose_clocks_differ_by_a_minute_admit_exactly_the_limit() {
    let mut redis = chaos::Redis::start().await.unwrap();
    let instances = [0, 60].map(|ahead| {
        let mut builder = Limiter::builder().redis(redis.url()).timeout(chaos::PATIENCE);
        builder.system_time += Duration::from_secs(ahead);
        let limiter = builder.start().unwrap();
        let policy = Policy::new("calls", "20/59s".parse().unwrap(), Outage::LimitLocally);
        (limiter.quota(policy).unwrap(), limiter)
    });
    let key = Key::new("ana");

    let mut admitted = 0;
    for (quota, _) in instances.iter().cycle().take(40) {
        let decision = quota.consume(&key).await;
        assert!(matches!(decision.source(), Source::Redis | Source::Cache));
        admitted += u32::from(decision.is_allowed());
    }
    assert_eq!(admitted, 20);

    // By its own clock the window is over. It must go by Redis's, even when Redis is gone.
    redis.kill();
    let (ahead, limiter) = &instances[1];
    let down = async || limiter.health() == Health::Down;
    chaos::until("the breaker opens", down).await.unwrap();
    assert!(!ahead.consume(&key).await.is_allowed());
}
