//! Exact counts on a healthy store.

use std::sync::Arc;

use chaos::{Redis, until};
use futures_util::future::join_all;
use limiter::{Denial, Key, Outage, Policy, Source, StoreError, per_request};

use crate::{
    stores::{Kind, TestStore},
    support::{HOUR, Instance, admitted, ana, is_exact, left},
};

on_every_store!(
    a_crowd_on_two_instances_gets_exactly_the_limit,
    a_crowd_of_guesses_on_two_instances_gets_exactly_ten_tries,
    consuming_does_not_change_when_a_block_ends,
    a_changed_limit_applies_to_running_counts_and_leaves_blocks_alone,
);

async fn a_crowd_on_two_instances_gets_exactly_the_limit(kind: Kind) {
    let store = TestStore::start(kind).await;
    let instances = [(); 2].map(|()| store.instance());

    let callers = instances.iter().cycle().take(1000).map(|instance| {
        let calls = instance.calls.clone();
        tokio::spawn(async move { admitted(&calls, &ana(), 1).await })
    });
    let admitted: u32 = join_all(callers).await.into_iter().map(Result::unwrap).sum();
    assert_eq!(admitted, 100);
}

async fn a_crowd_of_guesses_on_two_instances_gets_exactly_ten_tries(kind: Kind) {
    let store = TestStore::start(kind).await;
    let instances = [(); 2].map(|()| Arc::new(store.instance()));

    let guesses = instances.iter().cycle().take(200).cloned().map(|instance| {
        tokio::spawn(async move {
            match instance.logins.attempt(&ana()).await {
                Ok(attempt) => (1, attempt.fail().await.source()),
                Err(Denial::Locked(lock)) => (0, lock.source()),
                Err(other) => panic!("{other:?}"),
            }
        })
    });
    let guesses: Vec<_> = join_all(guesses).await.into_iter().map(Result::unwrap).collect();
    assert!(guesses.iter().all(|(_, source)| is_exact(*source)));
    assert_eq!(guesses.iter().map(|(tried, _)| tried).sum::<u32>(), 10);
}

#[tokio::test]
async fn waiting_decisions_share_script_calls() {
    let redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    let keys: Vec<_> = (0..2000).map(|n| Key::new(n.to_string())).collect();

    let decisions = join_all(keys.iter().map(|key| instance.calls.consume(key))).await;

    assert!(decisions.iter().all(|d| d.remaining() == Some(99)));
    assert!(redis.script_calls().await.unwrap() < 200);
}

#[tokio::test]
async fn a_bad_key_fails_only_its_own_decision() {
    let redis = Redis::start().await.unwrap();
    redis.cli(&["LPUSH", "limiter:r2:calls:bad", "x"]).await.unwrap();
    redis.cli(&["EXPIRE", "limiter:r2:calls:bad", "3600"]).await.unwrap();
    redis.cli(&["SET", "limiter:r2:links:bad", "not json"]).await.unwrap();
    let instance = Instance::on(&redis.url());
    let keys = ["a", "bad", "b"].map(Key::new);

    for (quota, fallback) in
        [(&instance.calls, Source::Unmetered), (&instance.links, Source::Local)]
    {
        let decisions = join_all(keys.iter().map(|key| quota.consume(key))).await;
        let sources: Vec<_> = decisions.iter().map(|decision| decision.source()).collect();
        assert_eq!(sources, [Source::Redis, fallback, Source::Redis]);
        assert!(matches!(quota.show(&keys[1]).await, Err(StoreError::BadKey(_))));
    }
}

#[tokio::test]
async fn a_flood_on_a_refused_key_is_answered_locally_until_an_unlock_is_noticed() {
    let redis = Redis::start().await.unwrap();
    let (instance, support) = (Instance::on(&redis.url()), Instance::on(&redis.url()));

    assert_eq!(admitted(&instance.calls, &ana(), 20_100).await, 100);
    let calls = redis.script_calls().await.unwrap();
    assert!(calls < 300, "{calls} reached Redis");

    support.calls.unlock(&ana()).await.unwrap();
    let allowed = async || instance.calls.consume(&ana()).await.is_allowed();
    until("the unlock is noticed", allowed).await.unwrap();
}

async fn consuming_does_not_change_when_a_block_ends(kind: Kind) {
    let store = TestStore::start(kind).await;
    let instance = store.instance();
    instance.calls.block(&ana(), 24 * HOUR).await.unwrap();
    let ends = async || store.instance().calls.show(&ana()).await.unwrap().resets_at();
    let before = ends().await;

    let wait = instance.calls.consume(&ana()).await.retry_after().unwrap();

    assert!((23 * HOUR..=24 * HOUR).contains(&wait));
    assert_eq!(ends().await, before);
}

#[tokio::test]
async fn dropping_the_limiter_closes_its_connections() {
    let redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    instance.connected().await;
    drop(instance);
    let alone = async || redis.says(&["INFO", "clients"], "connected_clients:1\r").await;
    until("only redis-cli is connected", alone).await.unwrap();
}

#[tokio::test]
async fn a_bad_key_leaves_the_rest_of_its_request_metered() {
    let redis = Redis::start().await.unwrap();
    redis.cli(&["LPUSH", "limiter:r2:calls:ana", "x"]).await.unwrap();
    redis.cli(&["EXPIRE", "limiter:r2:calls:ana", "3600"]).await.unwrap();
    let instance = Instance::on(&redis.url());
    per_request(async {
        assert_eq!(instance.calls.consume(&ana()).await.source(), Source::Unmetered);
        assert_eq!(admitted(&instance.links, &ana(), 12).await, 10);
    })
    .await;
}

async fn a_changed_limit_applies_to_running_counts_and_leaves_blocks_alone(kind: Kind) {
    let store = TestStore::start(kind).await;
    let [spent, blocked] = ["spent", "blocked"].map(Key::new);
    for outage in [Outage::Allow, Outage::LimitLocally] {
        let restarted_with = |rate: &str| {
            let policy = Policy::new(&outage.to_string(), rate.parse().unwrap(), outage);
            store.instance().limiter.quota(policy).unwrap()
        };
        let daily = restarted_with("5/1d");
        assert_eq!(admitted(&daily, &spent, 6).await, 5);
        daily.block(&blocked, 12 * HOUR).await.unwrap();

        let _ = restarted_with("5/1ms").show(&spent).await.unwrap();
        assert_eq!(left(&daily, &spent).await, 0, "support changes nothing");
        let raised = restarted_with("7/1d");
        assert_eq!(admitted(&raised, &spent, 3).await, 2, "a refusal spent nothing");

        let hourly = restarted_with("5/1h");
        assert!(hourly.consume(&spent).await.retry_after().unwrap() <= HOUR);
        assert!(hourly.consume(&blocked).await.retry_after().unwrap() > 11 * HOUR);

        let brief = restarted_with("5/50ms");
        until("the window ends", async || brief.peek(&spent).await.is_allowed()).await.unwrap();
    }
}

#[tokio::test]
async fn an_unlock_replaces_a_bad_key() {
    let redis = Redis::start().await.unwrap();
    redis.cli(&["LPUSH", "limiter:r2:calls:ana", "x"]).await.unwrap();
    redis.cli(&["SET", "limiter:r2:links:ana", "not json"]).await.unwrap();
    let instance = Instance::on(&redis.url());
    for quota in [&instance.calls, &instance.links] {
        quota.unlock(&ana()).await.unwrap();
        assert_eq!(admitted(quota, &ana(), 1).await, 1);
    }
}
