//! One Redis, broken in many ways.

use std::time::Duration;

use chaos::{Link, PATIENCE, Redis, until};
use futures_util::{FutureExt, future::join_all};
use limiter::{Event, Health, Key, Source, StoreError, per_request};
use tokio::time::timeout;

use crate::support::{Instance, SHORT_TIMEOUT, admitted, ana, behind_proxy};

#[tokio::test]
async fn it_starts_without_redis_and_finds_it_later() {
    let mut redis = Redis::start().await.unwrap();
    redis.kill();
    let instance = Instance::on(&redis.url());

    assert_eq!(instance.calls.consume(&ana()).await.source(), Source::Unmetered);
    assert_eq!(instance.guesses(&ana()).await, 10);
    assert!(matches!(instance.logins.unlock(&ana()).await, Err(StoreError::Unreachable(_))));
    instance.wait_for("store_down").await;

    redis.restart_empty().await.unwrap();
    instance.wait_for("store_up").await;
    assert_eq!(admitted(&instance.calls, &ana(), 105).await, 100);
    assert_eq!(Instance::on(&redis.url()).guesses(&ana()).await, 0);
}

#[tokio::test]
async fn a_connection_that_breaks_while_it_is_being_made_is_not_waited_for() {
    for command in ["PING", "CLIENT", "INFO\r\n$6\r\nserver", "*1\r\n$4\r\nINFO"] {
        let (_redis, proxy, url) = behind_proxy().await;
        proxy.set(Link::CutAt(command));
        // This instance's timeout is as long as the test's own, so it cannot be what ends the wait.
        Instance::on(&url).wait_for("store_down").await;
    }
}

#[tokio::test]
async fn local_limits_go_on_from_what_was_last_known() {
    let mut redis = Redis::start().await.unwrap();
    let (here, elsewhere) = (Instance::on(&redis.url()), Instance::on(&redis.url()));
    let [locked, failing] = ["locked", "failing"].map(Key::new);
    elsewhere.fail(&locked, 10).await;
    assert!(here.locked_for(&locked).await.is_some());
    elsewhere.fail(&failing, 6).await;
    here.fail(&failing, 1).await;
    assert_eq!(admitted(&here.links, &ana(), 9).await, 9);
    assert_eq!(admitted(&here.calls, &ana(), 101).await, 100);

    redis.kill();
    here.wait_for("store_down").await;

    assert_eq!(here.guesses(&locked).await, 0);
    assert_eq!(here.guesses(&failing).await, 3);
    assert!(here.links.consume(&ana()).await.is_allowed());
    assert!(!here.links.consume(&ana()).await.is_allowed());
    assert!(here.calls.consume(&ana()).await.is_allowed(), "even over its limit");
}

#[tokio::test]
async fn a_flushed_redis_frees_nobody() {
    let redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    instance.fail(&ana(), 7).await;
    redis.expect_ok(&["FLUSHALL"]).await.unwrap();
    assert_eq!(instance.guesses(&ana()).await, 3);
}

#[tokio::test]
async fn a_write_back_does_not_undo_an_unlock() {
    let (redis, proxy, url) = behind_proxy().await;
    let instance = Instance::on(&url);
    instance.fail(&ana(), 10).await;
    proxy.set(Link::Cut);
    instance.wait_for("store_down").await;

    Instance::on(&redis.url()).logins.unlock(&ana()).await.unwrap();
    proxy.set(Link::Open);
    instance.wait_for("store_up").await;

    assert_eq!(instance.guesses(&ana()).await, 10);
}

#[tokio::test]
async fn calls_made_during_an_outage_never_reach_redis_late() {
    let (_redis, proxy, url) = behind_proxy().await;
    let instance = Instance::on(&url);
    assert_eq!(admitted(&instance.calls, &ana(), 1).await, 1);
    proxy.set(Link::Cut);
    instance.wait_for("store_down").await;

    for _ in 0..50 {
        assert!(instance.calls.consume(&ana()).await.is_allowed());
    }
    proxy.set(Link::Open);
    instance.wait_for("store_up").await;

    assert_eq!(instance.calls.show(&ana()).await.unwrap().remaining(), Some(99));
    let Event::StoreUp { fallbacks, .. } = &instance.events("store_up")[0] else { unreachable!() };
    assert_eq!((fallbacks[0].policy.name(), fallbacks[0].requests), ("calls", 50));
}

#[tokio::test]
async fn a_silent_link_times_out_and_is_replaced() {
    let (_redis, proxy, url) = behind_proxy().await;
    let instance = Instance::impatient(&url);
    instance.connected().await;

    proxy.set(Link::Swallow);
    let decision = timeout(PATIENCE, instance.calls.consume(&ana())).await.unwrap();
    assert_eq!(decision.source(), Source::Unmetered);
    instance.wait_for("store_down").await;

    proxy.set(Link::Open);
    instance.connected().await;
}

#[tokio::test]
async fn a_request_waits_for_one_timeout_however_many_limits_it_meets() {
    let (_redis, proxy, url) = behind_proxy().await;
    let instance = Instance::impatient(&url);
    instance.connected().await;
    proxy.set(Link::Swallow);

    per_request(async {
        assert_eq!(instance.calls.consume(&ana()).await.source(), Source::Unmetered);
        assert!(instance.fail(&ana(), 3).now_or_never().is_some());
        let links = instance.links.clone();
        let spawned = per_request(async move { links.consume(&ana()).now_or_never() });
        assert_eq!(tokio::spawn(spawned).await.unwrap().unwrap().source(), Source::Local);
    })
    .await;
    assert_eq!(instance.limiter.health(), Health::Up, "requests never move the breaker");
}

#[tokio::test]
async fn a_backlog_behind_a_frozen_redis_waits_for_one_timeout_too() {
    let mut redis = Redis::start().await.unwrap();
    let instance = Instance::impatient(&redis.url());
    instance.connected().await;
    redis.freeze().unwrap();

    let before = instance.store_calls();
    let keys: Vec<_> = (0..3000).map(|n| Key::new(n.to_string())).collect();
    let decisions = join_all(keys.iter().map(|key| instance.calls.consume(key))).await;
    assert!(decisions.iter().all(|decision| decision.source() == Source::Unmetered));
    assert!(instance.store_calls() - before <= 4, "only the calls in flight were waited for");
}

#[tokio::test]
async fn nobody_waits_while_the_breaker_is_open() {
    let mut redis = Redis::start().await.unwrap();
    let instance = Instance::impatient(&redis.url());
    redis.freeze().unwrap();
    instance.wait_for("store_down").await;

    assert!(instance.calls.consume(&ana()).now_or_never().is_some());
    assert!(instance.fail(&ana(), 10).now_or_never().is_some());
}

#[tokio::test]
async fn points_held_when_the_link_broke_are_given_back() {
    let (redis, proxy, url) = behind_proxy().await;
    let instance = Instance::on(&url);
    let mut attempts = join_all((0..10).map(async |_| instance.attempt(&ana()).await)).await;

    proxy.set(Link::Cut);
    instance.wait_for("store_down").await;
    attempts.remove(0).fail().await;
    join_all(attempts.into_iter().map(|attempt| attempt.release())).await;
    proxy.set(Link::Open);
    instance.wait_for("store_up").await;

    // A hold that was left would make one of these wait, and then fail.
    let elsewhere = Instance::on(&redis.url());
    let _attempts = join_all((0..9).map(async |_| elsewhere.attempt(&ana()).await)).await;
    assert_eq!(elsewhere.logins.peek(&ana()).await.remaining(), Some(9));
}

#[tokio::test]
async fn redis_is_found_again_after_hundreds_of_attempts() {
    let (_redis, proxy, url) = behind_proxy().await;
    let instance = Instance::on(&url);
    instance.connected().await;
    proxy.set(Link::Cut);
    until("200 attempts failed", async || proxy.accepted() >= 200).await.unwrap();

    proxy.set(Link::Open);
    println!("found again after {:?}", instance.connected().await);
    instance.wait_for("store_up").await;
    assert_eq!(instance.events("store_down").len(), 1);
}

#[tokio::test]
async fn a_full_redis_is_down_without_flapping_though_it_answers_ping() {
    let redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    redis.set_memory_full(true).await.unwrap();
    instance.wait_for("store_down").await;
    assert!(redis.says(&["PING"], "PONG").await);

    redis.expect_ok(&["CONFIG", "RESETSTAT"]).await.unwrap();
    let probed = async || redis.script_calls().await.unwrap() >= 8;
    until("eight more probes have failed", probed).await.unwrap();
    assert_eq!(instance.limiter.health(), Health::Down);
    assert!(instance.events("store_up").is_empty());

    redis.set_memory_full(false).await.unwrap();
    instance.wait_for("store_up").await;
    assert_eq!(instance.events("store_down").len(), 1);
}

#[tokio::test]
async fn a_long_job_is_metered_again_once_redis_is_healthy() {
    let mut redis = Redis::start().await.unwrap();
    let instance = Instance::impatient(&redis.url());
    instance.connected().await;
    per_request(async {
        redis.freeze().unwrap();
        assert_eq!(instance.links.consume(&ana()).await.source(), Source::Local);
        redis.thaw().unwrap();
        instance.connected().await;
        assert_eq!(admitted(&instance.calls, &ana(), 500).await, 100);
    })
    .await;
}

#[tokio::test]
async fn a_request_that_gave_up_on_one_redis_still_asks_another() {
    let (mut frozen, healthy) = (Redis::start().await.unwrap(), Redis::start().await.unwrap());
    let (first, second) = (Instance::impatient(&frozen.url()), Instance::on(&healthy.url()));
    first.connected().await;
    frozen.freeze().unwrap();
    per_request(async {
        assert_eq!(first.calls.consume(&ana()).await.source(), Source::Unmetered);
        assert_eq!(second.calls.consume(&ana()).await.source(), Source::Redis);
    })
    .await;
}

#[tokio::test]
async fn a_runtime_that_is_blocked_for_many_timeouts_leaves_no_decision_unmetered() {
    let redis = Redis::start().await.unwrap();
    let instance = Instance::impatient(&redis.url());
    instance.connected().await;

    let hog = tokio::spawn(async {
        loop {
            std::thread::sleep(SHORT_TIMEOUT + Duration::from_millis(100));
            tokio::task::yield_now().await;
        }
    });
    let decisions = join_all((0..105).map(async |_| admitted(&instance.calls, &ana(), 1).await));
    assert_eq!(decisions.await.iter().sum::<u32>(), 100);
    hog.abort();
    assert!(instance.events("store_down").is_empty());
}
