//! Hosted services that differ from Redis. Each is a stand-in before a real server.

use chaos::{Hosted, Quirk, Redis};
use futures_util::future::join_all;
use limiter::Key;

use crate::{
    deployments::every_operation,
    support::{Instance, admitted},
};

#[tokio::test]
async fn a_sharded_service_that_looks_like_one_server_counts_every_call() {
    let redis = Redis::start().await.unwrap();
    let service = Hosted::start(redis.address(), Quirk::OneSlotPerScript).await.unwrap();
    every_operation(&service.url()).await;

    redis.expect_ok(&["CONFIG", "RESETSTAT"]).await.unwrap();
    let instance = Instance::on(&service.url());
    let keys: Vec<_> = (0..32).map(|n| Key::new(n.to_string())).collect();
    let crowd =
        async |tries| join_all(keys.iter().map(|key| admitted(&instance.calls, key, tries))).await;
    assert_eq!(crowd(60).await, [60; 32]);
    assert!(redis.says(&["INFO", "errorstats"], "CROSSSLOT").await);

    redis.expect_ok(&["CONFIG", "RESETSTAT"]).await.unwrap();
    assert_eq!(crowd(60).await, [40; 32]);
    assert!(!redis.says(&["INFO", "errorstats"], "CROSSSLOT").await, "it has learned");
}

#[tokio::test]
async fn a_service_that_refuses_a_script_with_no_keys_passes_the_probe() {
    let redis = Redis::start().await.unwrap();
    let service = Hosted::start(redis.address(), Quirk::ScriptNeedsAKey).await.unwrap();
    every_operation(&service.url()).await;

    let instance = Instance::on(&service.url());
    instance.limiter.check().await.unwrap();
    redis.set_memory_full(true).await.unwrap();
    instance.wait_for("store_down").await;
    redis.set_memory_full(false).await.unwrap();
    instance.wait_for("store_up").await;
}
