//! How the keys of earlier releases get moved. `upgrade.rs` tests that each format is read whole.

use std::{collections::BTreeSet, num::NonZeroU8};

use chaos::{Cluster, Link, PATIENCE, Proxy, Redis, until};
use futures_util::future::{join_all, try_join_all};
use limiter::{Key, Limiter, Source};

use crate::{
    deployments::{add_documented_user, add_user, as_user},
    support::{Instance, ana, left, passed},
};

/// More than one page of a scan.
const KEYS: usize = 2500;

/// Leaves `calls` with 42 points for each of the keys, as the first release would.
async fn with_old_keys() -> Redis {
    let redis = Redis::start().await.unwrap();
    let fill =
        "for id = 1, ARGV[1] do redis.call('SET', 'limiter:w1:calls:' .. id, 42, 'EX', 3000) end
        return 'OK'";
    redis.expect_ok(&["EVAL", fill, "0", &KEYS.to_string()]).await.unwrap();
    redis
}

async fn old_keys(redis: &Redis) -> usize {
    redis.cli(&["KEYS", "*:w1:*"]).await.unwrap().lines().count()
}

async fn assert_all_are_moved(redis: &Redis, instance: &Instance) {
    assert_eq!(old_keys(redis).await, 0);
    let keys: Vec<_> = (1..=KEYS).map(|id| Key::new(id.to_string())).collect();
    assert_eq!(join_all(keys.iter().map(|key| left(&instance.calls, key))).await, [58; KEYS]);
}

#[tokio::test]
async fn instances_that_start_together_move_each_count_once_and_later_ones_do_not_scan() {
    let redis = with_old_keys().await;
    add_documented_user(&redis).await;
    let instances = [(); 3].map(|()| Instance::on(&as_user(&redis.url())));
    try_join_all(instances.iter().map(|instance| instance.limiter.ready())).await.unwrap();
    assert_all_are_moved(&redis, &instances[0]).await;

    redis.expect_ok(&["CONFIG", "RESETSTAT"]).await.unwrap();
    Instance::on(&redis.url()).limiter.ready().await.unwrap();
    assert!(!redis.says(&["INFO", "commandstats"], "cmdstat_scan").await);
}

#[tokio::test]
async fn the_counts_of_one_id_in_two_old_formats_add_up_whichever_instance_moves_them() {
    let redis = with_old_keys().await;
    // Each id has 42 points as `w1`. A change of the outage mode then made the old release count 8 as `r1`.
    let fill = r#"local value = '{"tallies":[{"began":' .. redis.call('TIME')[1] .. '000,"count":8}]}'
        for id = 1, ARGV[1] do redis.call('SET', 'limiter:r1:calls:' .. id, value, 'EX', 3600) end
        return 'OK'"#;
    redis.expect_ok(&["EVAL", fill, "0", &KEYS.to_string()]).await.unwrap();
    let instances = [(); 3].map(|()| Instance::on(&redis.url()));
    try_join_all(instances.iter().map(|instance| instance.limiter.ready())).await.unwrap();

    let keys: Vec<_> = (1..=KEYS).map(|id| Key::new(id.to_string())).collect();
    let left = join_all(keys.iter().map(|key| left(&instances[0].calls, key))).await;
    assert_eq!(left.into_iter().collect::<BTreeSet<_>>(), [100 - 42 - 8].into());
}

#[tokio::test]
async fn a_first_call_waits_for_it_and_so_adds_to_the_old_count() {
    let redis = with_old_keys().await;
    let instance = Instance::on(&redis.url());
    let decision = instance.calls.consume(&Key::new("7")).await;
    assert_eq!((decision.source(), decision.used()), (Source::Redis, Some(43)));
}

#[tokio::test]
async fn a_policy_that_is_never_used_moves_nothing() {
    let redis = with_old_keys().await;
    let instance = Instance::on(&redis.url());
    instance.limiter.check().await.unwrap();
    assert_eq!(passed(&instance.links, &ana(), 1).await, 1);
    instance.limiter.flush(PATIENCE).await.unwrap();
    assert_eq!(old_keys(&redis).await, KEYS);
}

#[tokio::test]
async fn it_can_be_cut_off_half_way_and_is_finished_by_the_next_instance() {
    let redis = with_old_keys().await;
    let link = Proxy::start(redis.address()).await.unwrap();
    link.set(Link::CutAfter("r2:calls:777\r"));
    let first = Instance::on(&format!("redis://{}", link.address()));
    first.limiter.ready().await.unwrap();
    link.set(Link::Cut);
    drop(first);
    assert!(old_keys(&redis).await > 0);

    let second = Instance::on(&redis.url());
    second.limiter.ready().await.unwrap();
    assert_all_are_moved(&redis, &second).await;

    // This brings an old key back, as if an instance had died between merging and deleting it.
    let ends = "return redis.call('SET', 'limiter:w1:calls:7', 42, 'PXAT',
        select(4, struct.unpack('<BdI4dd', redis.call('GET', 'limiter:r2:calls:7'))) + 3600000)";
    redis.expect_ok(&["EVAL", ends, "0"]).await.unwrap();
    second.calls.claim(&Key::new("7")).cost(9).spend().await.unwrap().refund().await;
    assert!(redis.says(&["DEL", "limiter:migrated:calls:0:0"], "1").await);
    let third = Instance::on(&redis.url());
    third.limiter.ready().await.unwrap();
    assert_all_are_moved(&redis, &third).await;
}

#[tokio::test]
async fn if_redis_is_down_at_the_start_the_calls_of_that_time_are_added_to_the_old_count() {
    let mut redis = Redis::start().await.unwrap();
    let old = r#"{"tallies":[{"began":NOW,"count":4}]}"#;
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis().to_string();
    redis
        .expect_ok(&["SET", "limiter:r1:links:ana", &old.replace("NOW", &now), "EX", "3000"])
        .await
        .unwrap();
    redis.expect_ok(&["SAVE"]).await.unwrap();
    redis.kill();

    let instance = Instance::on(&redis.url());
    instance.limiter.ready().await.unwrap();
    assert_eq!(passed(&instance.links, &ana(), 3).await, 3);
    instance.wait_for("store_down").await;
    redis.restart_from_disk().await.unwrap();
    instance.wait_for("store_up").await;
    assert_eq!(left(&Instance::on(&redis.url()).links, &ana()).await, 3);
}

#[tokio::test]
async fn on_a_cluster_each_key_moves_to_the_shard_of_its_new_name() {
    let cluster = Cluster::start().await.unwrap();
    let many: Vec<_> = (0..20).map(|id| Key::new(id.to_string())).collect();
    for (buckets, prefix, keys) in
        [(None, "limiter", many), (NonZeroU8::new(3), "limiter:{16418}", vec![ana()])]
    {
        let builder = Limiter::builder().redis(cluster.url()).timeout(PATIENCE);
        for key in &keys {
            let set = ["-c", "SET", &format!("{prefix}:w1:calls:{key}"), "42", "EX", "3000"];
            cluster.shards[0].expect_ok(&set).await.unwrap();
        }
        let instance =
            Instance::new(buckets.into_iter().fold(builder, limiter::Builder::cluster_buckets));
        instance.limiter.ready().await.unwrap();
        assert_eq!(
            join_all(keys.iter().map(|key| left(&instance.calls, key))).await,
            vec![58; keys.len()]
        );
        assert_eq!(join_all(cluster.shards.iter().map(old_keys)).await, [0; 3]);
    }
}

#[tokio::test]
async fn without_scan_limits_go_on_and_the_old_keys_wait_for_a_start_that_has_it() {
    let redis = with_old_keys().await;
    add_user(&redis, "~limiter:* +@all -scan").await;
    let instance = Instance::on(&as_user(&redis.url()));
    assert!(instance.limiter.check().await.unwrap().unwrap().forbids_scan);
    instance.limiter.ready().await.unwrap();
    assert_eq!(instance.calls.consume(&ana()).await.source(), Source::Redis);
    until("it is told", async || instance.events("migration_failed").len() == 1).await.unwrap();

    let allowed = Instance::on(&redis.url());
    assert!(!allowed.limiter.check().await.unwrap().unwrap().forbids_scan);
    allowed.limiter.ready().await.unwrap();
    assert_all_are_moved(&redis, &allowed).await;
}
