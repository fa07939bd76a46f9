//! What a process waits for before it ends.

use std::time::Duration;

use chaos::{Link, PATIENCE, Redis, until};
use futures_util::FutureExt;
use limiter::{Health, Key, StoreError};

use crate::support::{HOUR, Instance, ana, behind_proxy, left, passed};

#[tokio::test]
async fn it_waits_for_a_settlement_that_nobody_awaits_but_not_beyond_its_deadline() {
    let mut redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    let charge = instance.calls.claim(&ana()).cost(50).spend().await.unwrap();

    redis.freeze().unwrap();
    assert!(charge.settle(7).now_or_never().is_none());
    let deadline = Duration::from_millis(200);
    assert_eq!(instance.limiter.flush(deadline).await, Err(StoreError::Timeout(deadline)));

    redis.thaw().unwrap();
    instance.limiter.flush(PATIENCE).await.unwrap();
    assert_eq!(left(&Instance::on(&redis.url()).calls, &ana()).await, 93);
}

#[tokio::test]
async fn it_waits_for_the_write_back_of_an_outage() {
    let (redis, proxy, url) = behind_proxy().await;
    let instance = Instance::on(&url);
    let elsewhere = Instance::on(&redis.url());
    proxy.set(Link::Cut);
    instance.wait_for("store_down").await;
    let keys: Vec<_> = (0..2000).map(|number| Key::new(number.to_string())).collect();
    for key in &keys {
        assert_eq!(passed(&instance.links, key, 3).await, 3);
    }

    proxy.set(Link::Open);
    until("it is up", async || instance.limiter.health() == Health::Up).await.unwrap();
    instance.limiter.flush(PATIENCE).await.unwrap();
    proxy.set(Link::Cut);
    for key in &keys {
        assert_eq!(left(&elsewhere.links, key).await, 7);
    }
}

#[tokio::test]
async fn it_does_not_wait_for_a_redis_that_is_down_and_still_reports_the_events() {
    let instance = Instance::on("redis://127.0.0.1:0");
    assert_eq!(passed(&instance.links, &ana(), 11).await, 10);

    let error = instance.limiter.flush(HOUR).await.unwrap_err();
    assert!(matches!(error, StoreError::Unreachable(_)), "{error}");
    assert_eq!(instance.events("violation").len(), 1);
}

#[tokio::test]
async fn it_writes_back_what_a_quota_counted_before_it_was_dropped() {
    let (redis, proxy, url) = behind_proxy().await;
    let instance = Instance::on(&url);
    proxy.set(Link::Cut);
    instance.wait_for("store_down").await;
    assert_eq!(passed(&instance.links, &ana(), 3).await, 3);
    drop(instance.links);

    proxy.set(Link::Open);
    until("it is flushed", async || instance.limiter.flush(PATIENCE).await.is_ok()).await.unwrap();
    assert_eq!(left(&Instance::on(&redis.url()).links, &ana()).await, 7);
}
