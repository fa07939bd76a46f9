//! Today's crate on what commit ed9b015 stored.

use std::{fs, num::NonZeroU8, time::Duration};

use chaos::{Age, PATIENCE, Redis};
use limiter::{Key, Limiter, Outage, Quota};

use crate::support::{HOUR, Instance, MINUTE, admitted, left};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/ed9b015");

async fn left_by_ed9b015() -> Redis {
    let fixture = fs::read_to_string(format!("{FIXTURE}/redis.txt")).unwrap();
    let (made_at, keys) = fixture.split_once('\n').unwrap();
    let redis = Redis::start().await.unwrap();
    Age::since(made_at.parse().unwrap()).load(keys, &redis).await.unwrap();
    redis
}

/// The fixture's quotas, which are stored as `w1`, `r1` and `g1`.
fn quotas(instance: &Instance) -> [Quota; 3] {
    [
        instance.quota("plain", "100/1h", Outage::Allow),
        instance.quota("local", "100/1h", Outage::LimitLocally),
        instance.quota("smooth", "1/1h burst 100", Outage::Allow),
    ]
}

#[track_caller]
fn assert_about(wait: Option<Duration>, expected: Duration) {
    assert!(wait.is_some_and(|wait| wait.abs_diff(expected) < 2 * MINUTE), "{wait:?}");
}

#[tokio::test]
async fn every_quota_that_ed9b015_stored_is_read_whole() {
    let redis = left_by_ed9b015().await;
    for quota in quotas(&Instance::on(&redis.url())) {
        println!("{:?}", quota.policy());
        let is_smooth = quota.policy().rate().burst().is_some();
        for (key, points_left) in [("spent", 58), ("refunded", 70), ("unlocked", 97)] {
            assert_eq!(admitted(&quota, &Key::new(key), 101).await, points_left, "{key}");
        }
        let wait = async |key| quota.consume(&Key::new(key)).await.retry_after();
        assert_about(wait("overrun").await, if is_smooth { 51 * HOUR } else { HOUR });
        assert_about(wait("blocked").await, 24 * HOUR);
        assert_about(wait("briefly-blocked").await, 20 * MINUTE);

        let own_rate = if is_smooth { "1/1d burst 1000" } else { "1000/1d" };
        let claim = quota.claim(&Key::new("own-rate")).rate(own_rate.parse().unwrap());
        let (_, decision) = claim.spend().await.unwrap().decisions().next().unwrap();
        assert_eq!(decision.remaining(), Some(399));
        assert_about(decision.resets_in(), if is_smooth { 601 * 24 * HOUR } else { 24 * HOUR });
    }
}

#[tokio::test]
async fn every_guard_that_ed9b015_stored_is_read_whole() {
    let redis = left_by_ed9b015().await;
    let instance = Instance::on(&redis.url());
    assert_eq!(instance.guesses(&Key::new("spent")).await, 3);

    let lock = instance.logins.peek(&Key::new("locked")).await.lock().unwrap();
    assert_about(Some(lock.retry_after()), 30 * MINUTE);
    assert_eq!(lock.next_lock(), HOUR);

    assert_eq!(instance.attempt(&Key::new("held")).await.fail().await.remaining(), Some(1));
    assert!(redis.says(&["GET", "limiter:r1:logins:held"], "76702646668123").await);
}

#[tokio::test]
async fn what_ed9b015_stored_in_buckets_is_found() {
    let redis = left_by_ed9b015().await;
    let spent = Key::new("spent");
    let without_buckets = ["w1:plain", "r1:local", "g1:smooth", "r1:logins"];
    for store in without_buckets {
        assert!(redis.says(&["DEL", &format!("limiter:{store}:spent")], "1").await);
    }
    let builder = Limiter::builder().redis(redis.url()).timeout(PATIENCE);
    let instance = Instance::new(builder.cluster_buckets(NonZeroU8::new(3).unwrap()));

    for quota in quotas(&instance) {
        assert_eq!(left(&quota, &spent).await, 58);
    }
    assert_eq!(instance.guesses(&spent).await, 3);
}
