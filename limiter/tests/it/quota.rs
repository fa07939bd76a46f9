//! Quotas in memory, on a fake clock.

use std::time::Duration;

use limiter::{ConfigError, Event, Key, Limiter, Outage, Policy, StoreError};
use tokio::time::advance;

use crate::support::{HOUR, Instance, MINUTE, ana, passed};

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

#[tokio::test(start_paused = true)]
async fn a_full_memory_drops_no_block_to_make_room() {
    let calls = Instance::new(Limiter::builder().max_local_keys(2)).calls;
    assert!(calls.consume(&ana()).await.is_allowed());
    calls.block(&ana(), HOUR).await.unwrap();

    for newcomer in (0..50).map(|n| Key::new(n.to_string())) {
        assert_eq!(calls.consume(&newcomer).await.remaining(), Some(99));
    }
    assert!(!calls.consume(&ana()).await.is_allowed());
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

#[tokio::test(start_paused = true)]
async fn a_full_memory_that_allows_drops_its_smallest_counts_and_says_so() {
    let instance = Instance::in_memory();
    for rate in ["100/1h", "1/1h burst 100"] {
        let quota = instance.quota("full", rate, Outage::Allow);
        let (spent, blocked) = (Key::new("spent"), Key::new("blocked"));
        assert_eq!(passed(&quota, &spent, 100).await, 100);
        quota.block(&blocked, HOUR).await.unwrap();
        for newcomer in (0..120_000).map(|n| Key::new(n.to_string())) {
            assert_eq!(quota.consume(&newcomer).await.remaining(), Some(99));
        }

        assert_eq!(passed(&quota, &ana(), 1000).await, 100);
        assert_eq!((passed(&quota, &spent, 1).await, passed(&quota, &blocked, 1).await), (0, 0));
    }
    instance.limiter.flush_events();
    assert!(matches!(
        instance.events("store_degraded")[0],
        Event::StoreDegraded { cause: StoreError::MemoryFull, .. }
    ));
}

#[tokio::test(start_paused = true)]
async fn busy_keys_leave_the_overflow_counters_once_there_is_room() {
    let instance = Instance::new(Limiter::builder().max_local_keys(2000));
    let quota = instance.quota("smooth", "1/1s burst 10", Outage::LimitLocally);
    let refusals_among = async |group: &str, cost| {
        let mut refusals = 0;
        for key in (0..2000).map(|n| Key::new(format!("{group}-{n}"))) {
            refusals += u32::from(quota.claim(&key).cost(cost).spend().await.is_err());
        }
        refusals
    };
    assert_eq!(refusals_among("early", 10).await, 0);

    // Each late key keeps to its rate, so it is refused only while it shares a counter.
    let mut refusals = Vec::new();
    for _ in 0..20 {
        refusals.push(refusals_among("late", 1).await);
        advance(Duration::from_secs(1)).await;
    }
    assert!(refusals[9] > 0 && refusals[19] == 0, "{refusals:?}");
}
