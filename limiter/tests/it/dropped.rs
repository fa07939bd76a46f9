//! Work that was begun is finished, whatever becomes of the caller's future or of its runtime.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use axum::{Router, body::Body, http::Request};
use chaos::{PATIENCE, Redis, until};
use futures_util::{FutureExt, future::join_all};
use limiter::{Event, Limiter, Observer, Outage, Outcome, Policy, Source, http::QuotaLayer};
use tokio::{
    runtime,
    task::{spawn_blocking, unconstrained},
    time::timeout,
};
use tower::ServiceExt;

use crate::{
    stores::{Kind, TestStore},
    support::{HOUR, Instance, admitted, ana, left},
};

on_every_store!(clients_that_hang_up_are_charged_by_both_limits_or_by_neither,);

async fn clients_that_hang_up_are_charged_by_both_limits_or_by_neither(kind: Kind) {
    let store = TestStore::start(kind).await;
    let instance = store.instance();
    let day = instance.quota("day", "10000/1d", Outage::Allow);
    let month = instance.quota("month", "10000/30d", Outage::LimitLocally);
    let claim = day.claim(&ana()).and(month.claim(&ana()));
    let layer = QuotaLayer::from_fn(move |_| Some(claim.clone()));
    let app = Router::new().fallback(async || ()).layer(layer);
    instance.connected().await;

    let clients = (0..200).map(|n| {
        let request = app.clone().oneshot(Request::new(Body::empty()));
        tokio::spawn(timeout(Duration::from_micros(10 * n), request))
    });
    let served = join_all(clients).await.iter().filter(|call| matches!(call, Ok(Ok(_)))).count();

    let expected = 10_000 - served as u32;
    let only_the_served_paid =
        async || (left(&day, &ana()).await, left(&month, &ana()).await) == (expected, expected);
    until("only those who were served have paid", only_the_served_paid).await.unwrap();
}

#[tokio::test]
async fn a_claim_that_is_dropped_while_redis_has_its_spend_hands_that_back_too() {
    let mut redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    instance.connected().await;
    redis.freeze().unwrap();

    let claim = instance.calls.claim(&ana()).and(instance.links.claim(&ana()));
    assert!(timeout(Duration::from_millis(100), claim.spend()).await.is_err());
    redis.thaw().unwrap();
    until("it is back", async || left(&instance.calls, &ana()).await == 100).await.unwrap();
    assert_eq!(left(&instance.links, &ana()).await, 10);
}

#[tokio::test]
async fn whatever_reports_or_changes_something_is_finished_after_its_first_poll() {
    let mut redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    let (calls, links) = (&instance.calls, &instance.links);
    let charge = calls.claim(&ana()).and(links.claim(&ana())).cost(2).spend().await.unwrap();
    instance.fail(&ana(), 9).await;
    let attempt = instance.attempt(&ana()).await;
    let blocked = instance.quota("blocked", "10/1h", Outage::Allow);

    redis.freeze().unwrap();
    assert!(charge.settle(7).now_or_never().is_none());
    assert!(attempt.fail().now_or_never().is_none());
    assert!(blocked.block(&ana(), HOUR).now_or_never().is_none());
    redis.thaw().unwrap();

    let settled = async || (left(calls, &ana()).await, left(links, &ana()).await) == (93, 3);
    until("both limits are settled", settled).await.unwrap();
    until("both locks are told", async || instance.events("locked").len() == 2).await.unwrap();
    let smooth = blocked.claim(&ana()).rate("1/1s burst 1".parse().unwrap());
    assert!(smooth.spend().await.is_err(), "the block holds for both kinds of rate");
}

#[tokio::test]
async fn calls_that_are_dropped_in_the_queue_are_not_sent_nor_reported_as_sent() {
    let mut redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    instance.connected().await;
    let calls_before = instance.store_calls();

    redis.freeze().unwrap();
    let key = ana();
    let mut waiting: Vec<_> = (0..2000).map(|_| instance.calls.consume(&key).boxed()).collect();
    assert!(waiting.iter_mut().all(|call| unconstrained(call).now_or_never().is_none()));
    drop(waiting);
    redis.thaw().unwrap();

    instance.connected().await;
    let four_batches_and_a_peek = 5;
    assert!(instance.store_calls() - calls_before <= four_batches_and_a_peek);
}

/// Runs `work` on a runtime of its own, and drops that.
async fn on_a_brief_runtime<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    let runtime = || runtime::Builder::new_current_thread().enable_all().build().unwrap();
    spawn_blocking(move || runtime().block_on(work)).await.unwrap()
}

#[tokio::test]
async fn counting_and_events_go_on_when_the_runtime_that_built_the_limiter_is_gone() {
    let mut redis = Redis::start().await.unwrap();
    let url = redis.url();
    let (shared, alone) =
        on_a_brief_runtime(async move { (Instance::on(&url), Instance::in_memory()) }).await;

    assert_eq!(admitted(&shared.calls, &ana(), 105).await, 100);
    alone.fail(&ana(), 10).await;
    redis.kill();
    shared.wait_for("store_down").await;
    shared.wait_for("violation").await;
    alone.wait_for("violation").await;
}

#[tokio::test]
async fn a_settlement_outlives_the_runtime_that_began_it() {
    let mut redis = Redis::start().await.unwrap();
    let Instance { calls, links, .. } = Instance::on(&redis.url());
    let charge = links.claim(&ana()).and(calls.claim(&ana())).cost(10).spend().await.unwrap();

    redis.freeze().unwrap();
    on_a_brief_runtime(async move { assert!(charge.settle(5).now_or_never().is_none()) }).await;
    redis.thaw().unwrap();
    until("it is settled", async || left(&calls, &ana()).await == 95).await.unwrap();
}

/// Panics at the first call of each of its methods.
#[derive(Default)]
struct Clumsy([AtomicBool; 3]);

impl Observer for Clumsy {
    fn event(&self, _: &Event) {
        assert!(self.0[0].swap(true, Relaxed), "the first event");
    }

    fn decision(&self, _: &Policy, _: Outcome, _: Source) {
        assert!(self.0[1].swap(true, Relaxed), "the first decision");
    }

    fn store_call(&self, _: Duration) {
        assert!(self.0[2].swap(true, Relaxed), "the first call");
    }
}

#[tokio::test]
async fn an_observer_that_panics_stops_neither_counting_nor_the_write_back() {
    let mut redis = Redis::start().await.unwrap();
    let builder = Limiter::builder().redis(redis.url()).timeout(PATIENCE);
    let limiter = builder.observer(Clumsy::default()).start().unwrap();
    let policy = Policy::new("links", "10/1h".parse().unwrap(), Outage::LimitLocally);
    let links = limiter.quota(policy).unwrap();
    assert_eq!(admitted(&links, &ana(), 7).await, 7);

    redis.kill();
    until("it is down", async || limiter.health() == limiter::Health::Down).await.unwrap();
    redis.restart_empty().await.unwrap();
    let elsewhere = Instance::on(&redis.url()).links;
    until("it is written back", async || left(&elsewhere, &ana()).await == 3).await.unwrap();
}
