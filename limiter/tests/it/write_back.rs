//! When the write-back runs, and that it gets through.

use std::time::Duration;

use chaos::{Link, Redis, until};
use limiter::{Key, Outage};

use crate::stores::{Kind, TestStore};
use crate::support::{HOUR, Instance, Linked, MODES, admitted, ana, behind_proxy, left};

/// Waits for the probe to run twice, which gives any write-back several chances to start.
async fn two_probes(redis: &Redis) {
    let before = redis.script_calls().await.unwrap();
    let ran_twice = async || redis.script_calls().await.unwrap() >= before + 2;
    until("the probe has run twice", ran_twice).await.unwrap();
}

#[tokio::test]
async fn decisions_on_a_healthy_redis_take_one_call_each_and_need_no_write_back() {
    let redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    for outage in MODES {
        for (kind, rate) in [("fixed", "10/1h"), ("smooth", "1/1h burst 10")] {
            let quota = instance.quota(&format!("{kind}-{outage}"), rate, outage);
            quota.claim(&ana()).cost(9).spend().await.unwrap().settle(8).await;
            assert_eq!(admitted(&quota, &ana(), 3).await, 2);
        }
    }
    instance.fail(&ana(), 10).await;

    two_probes(&redis).await;
    assert_eq!(instance.store_calls(), 4 * 2 * 5 + 10 * 2);
}

#[tokio::test]
async fn a_redis_that_was_emptied_behind_an_open_connection_gets_its_keys_back_unasked() {
    let redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    instance.fail(&ana(), 10).await;
    assert_eq!(admitted(&instance.links, &ana(), 7).await, 7);
    two_probes(&redis).await;

    redis.expect_ok(&["FLUSHALL"]).await.unwrap();
    let elsewhere = Instance::on(&redis.url());
    until("the lock is back", async || elsewhere.locked_for(&ana()).await.is_some()).await.unwrap();
    until("the count is back", async || left(&elsewhere.links, &ana()).await == 3).await.unwrap();
    assert!(instance.events("store_down").is_empty());
}

#[tokio::test]
async fn a_reply_that_lacks_a_known_block_is_refused_and_the_block_is_written_back() {
    let redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    let elsewhere = Instance::on(&redis.url());
    instance.calls.block(&ana(), HOUR).await.unwrap();
    assert!(redis.says(&["DEL", "limiter:r2:calls:ana"], "1").await);
    assert!(elsewhere.calls.consume(&ana()).await.is_allowed());

    assert!(!instance.calls.consume(&ana()).await.is_allowed());
    until("the block is back", async || left(&elsewhere.calls, &ana()).await == 0).await.unwrap();
}

#[tokio::test]
async fn a_block_gets_through_on_a_key_that_changes_between_every_read_and_write() {
    let (redis, proxy, url) = behind_proxy().await;
    let quota = |url: &str| Instance::on(url).quota("busy", "1000000000/1h", Outage::Allow);
    let near = quota(&redis.url());
    let far = quota(&url);
    assert_eq!(left(&far, &ana()).await, 1_000_000_000);
    proxy.set(Link::Delay(Duration::from_millis(20)));

    let key = ana();
    let flood = async { while near.consume(&key).await.is_allowed() {} };
    let both = async { tokio::join!(far.block(&key, HOUR), flood) };
    let (blocked, ()) = tokio::time::timeout(chaos::PATIENCE, both).await.unwrap();
    assert_eq!(blocked, Ok(()));
}

/// As behind a proxy whose server fails over to a replica that lagged: no connection is lost.
#[tokio::test]
async fn each_instance_notices_older_data_behind_its_open_connection() {
    let redis = Redis::start().await.unwrap();
    let instances = [(); 3].map(|()| Instance::on(&redis.url()));
    let keys = ["a", "b", "c"].map(Key::new);
    let spend = async |points| {
        for (instance, key) in instances.iter().zip(&keys) {
            assert_eq!(admitted(&instance.links, key, points).await, points);
        }
    };
    let markers = async || {
        let read = "local counts = {}
            for _, key in ipairs(redis.call('KEYS', '*probe-marker*')) do counts[#counts + 1] = redis.call('GET', key) end
            return counts";
        let counts = redis.cli(&["EVAL", read, "0"]).await.unwrap();
        counts.lines().map(|count| count.parse().unwrap()).collect::<Vec<u32>>()
    };
    spend(2).await;
    until("all have probed", async || markers().await.len() == 3).await.unwrap();
    let copy =
        "for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', key, key, 'DB', 1) end
        return 'OK'";
    redis.expect_ok(&["EVAL", copy, "0"]).await.unwrap();
    spend(5).await;
    let highest = markers().await.into_iter().max();
    until("all have probed again", async || markers().await.into_iter().min() > highest)
        .await
        .unwrap();

    redis.expect_ok(&["SWAPDB", "0", "1"]).await.unwrap();
    let elsewhere = Instance::on(&redis.url());
    for key in &keys {
        until("the count is back", async || left(&elsewhere.links, key).await == 3).await.unwrap();
    }
}

#[tokio::test]
async fn a_redis_that_has_kept_its_data_is_sent_nothing_after_an_outage() {
    let mut store = TestStore::start(Kind::Redis).await;
    let instance = Linked::to(&store).await;
    let redis = store.redis();
    instance.fail(&ana(), 10).await;
    assert_eq!(admitted(&instance.links, &ana(), 7).await, 7);
    two_probes(redis).await;

    instance.cut().await;
    let before = instance.store_calls();
    instance.link.set(Link::Open);
    instance.wait_for("store_up").await;
    assert_eq!(instance.store_calls(), before);
}
