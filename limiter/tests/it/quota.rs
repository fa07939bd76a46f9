//! Quotas in memory, on a fake clock.

use std::time::Duration;

use limiter::{ConfigError, Key, Outage, Policy};
use tokio::time::advance;

use crate::support::{HOUR, Instance, MINUTE, ana};

#[tokio::test(start_paused = true)]
async fn a_window_is_fixed_and_starts_at_its_first_hit() {
    let instance = Instance::in_memory();
    for quota in [&instance.calls, &instance.links] {
        advance(7 * MINUTE).await;
        let limit = quota.policy().rate().limit();
        assert_eq!(quota.consume(&ana()).await.remaining(), Some(limit - 1));

        advance(59 * MINUTE).await;
        for _ in 1..limit {
            assert!(quota.consume(&ana()).await.is_allowed());
        }
        assert!(!quota.peek(&ana()).await.is_allowed());
        assert_eq!(quota.consume(&ana()).await.retry_after(), Some(MINUTE));
        assert!(quota.consume(&Key::new("bea")).await.is_allowed());

        advance(MINUTE).await;
        assert_eq!(quota.peek(&ana()).await.remaining(), Some(limit));
        assert_eq!(quota.consume(&ana()).await.resets_in(), Some(HOUR));
    }
}

#[tokio::test(start_paused = true)]
async fn waits_round_up_to_whole_seconds() {
    let calls = Instance::in_memory().calls;
    for (millis, seconds) in [(200, 1), (1000, 1), (1001, 2)] {
        calls.block(&ana(), Duration::from_millis(millis)).await.unwrap();
        let wait = calls.consume(&ana()).await.retry_after();
        assert_eq!(wait, Some(Duration::from_secs(seconds)));
    }
}

#[tokio::test(start_paused = true)]
async fn consuming_does_not_change_when_a_block_ends() {
    let instance = Instance::in_memory();
    for quota in [&instance.calls, &instance.links] {
        quota.block(&ana(), 24 * HOUR).await.unwrap();
        assert_eq!(quota.consume(&ana()).await.retry_after(), Some(24 * HOUR));
        advance(23 * HOUR).await;
        assert_eq!(quota.consume(&ana()).await.retry_after(), Some(HOUR));
        advance(HOUR).await;
        assert!(quota.consume(&ana()).await.is_allowed());
    }
}

#[tokio::test]
async fn two_policies_cannot_share_a_name() {
    let again = Policy::new("calls", "1/1m".parse().unwrap(), Outage::Allow);
    let error = Instance::in_memory().limiter.quota(again).unwrap_err();
    assert_eq!(error, ConfigError::DuplicatePolicy("calls".into()));
}

#[tokio::test]
async fn a_dropped_quota_frees_its_name_and_its_refusals_are_still_reported() {
    let instance = Instance::in_memory();
    let policy = Policy::new("brief", "1/1m".parse().unwrap(), Outage::Allow);
    for _ in 0..2 {
        let quota = instance.limiter.quota(policy.clone()).unwrap();
        assert!(quota.consume(&ana()).await.is_allowed());
        assert!(!quota.consume(&ana()).await.is_allowed());
    }
    instance.limiter.flush_events();
    assert_eq!(instance.events("violation").len(), 2);
}
