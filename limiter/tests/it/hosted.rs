//! Hosted services and proxies that differ from Redis. Each is a stand-in before real servers.

use chaos::{Hosted, Quirk, Redis, ShardingOptions, ShardingProxy, until};
use futures_util::future::join_all;
use limiter::{Key, Source};

use crate::{
    deployments::{every_operation, with_buckets},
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

async fn three_servers_behind_a_proxy(options: ShardingOptions) -> (Vec<Redis>, ShardingProxy) {
    let servers = join_all((0..3).map(async |_| Redis::start().await.unwrap())).await;
    let addresses = servers.iter().map(Redis::address).collect();
    (servers, ShardingProxy::start(addresses, options).await.unwrap())
}

/// How many calls pass when each of 32 clients tries 30 times, at a limit of 10. The clients take
/// turns at going first, so a batch does not always start with the same key.
async fn passed_by_a_crowd(instance: &Instance) -> u32 {
    let quota = instance.quota("crowd", "10/1h", limiter::Outage::Allow);
    let mut keys: Vec<_> = (0..32).map(|n| Key::new(n.to_string())).collect();
    let mut passed = 0;
    for _ in 0..30 {
        passed +=
            join_all(keys.iter().map(|key| admitted(&quota, key, 1))).await.iter().sum::<u32>();
        keys.rotate_left(1);
    }
    passed
}

#[tokio::test]
async fn a_proxy_that_sends_a_script_to_the_server_of_its_first_key_counts_every_call() {
    for (hash_tags, claims_to_be_a_cluster) in [(false, false), (true, false), (false, true)] {
        let options = ShardingOptions { hash_tags, claims_to_be_a_cluster };
        let (_servers, proxy) = three_servers_behind_a_proxy(options).await;
        assert_eq!(passed_by_a_crowd(&Instance::on(&proxy.url())).await, 320, "{options:?}");
        assert_eq!(passed_by_a_crowd(&with_buckets(&proxy.url(), 3)).await, 320, "{options:?}");
    }
}

#[tokio::test]
async fn keys_of_one_bucket_share_calls_behind_a_proxy_that_honours_hash_tags() {
    let options = ShardingOptions { hash_tags: true, ..ShardingOptions::default() };
    let (servers, proxy) = three_servers_behind_a_proxy(options).await;
    let instance = with_buckets(&proxy.url(), 3);
    let keys: Vec<_> = (0..2000).map(|n| Key::new(n.to_string())).collect();
    let decisions = join_all(keys.iter().map(|key| instance.calls.consume(key))).await;
    assert!(decisions.iter().all(|decision| decision.remaining() == Some(99)));

    let calls = join_all(servers.iter().map(async |server| server.script_calls().await.unwrap()));
    let calls: u64 = calls.await.iter().sum();
    assert!((3..1000).contains(&calls), "{calls}");
}

#[tokio::test]
async fn keys_share_calls_once_a_redis_that_refused_the_test_of_batches_accepts_it() {
    let redis = Redis::start().await.unwrap();
    let allow_keys = async |keys: &[&str]| {
        let command = [&["ACL", "SETUSER", "default", "resetkeys"], keys].concat();
        redis.expect_ok(&command).await.unwrap();
    };
    allow_keys(&["~limiter:probe-marker:*", "~limiter:r2:*"]).await;
    let instance = Instance::on(&redis.url());
    let keys: Vec<_> = (0..500).map(|n| Key::new(n.to_string())).collect();
    let calls_for_all_keys = async || {
        let before = redis.script_calls().await.unwrap();
        let decisions = join_all(keys.iter().map(|key| instance.calls.peek(key))).await;
        assert!(decisions.iter().all(|decision| decision.source() == Source::Redis));
        redis.script_calls().await.unwrap() - before
    };
    assert!(calls_for_all_keys().await >= 500, "each key goes alone until the test has passed");

    allow_keys(&["~*"]).await;
    until("keys share calls", async || calls_for_all_keys().await < 250).await.unwrap();
}
