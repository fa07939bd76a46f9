//! Limits on work in flight.

use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use chaos::{Link, PATIENCE, Proxy, Redis, until};
use futures_util::{FutureExt, future::join_all};
use limiter::{Charge, Outage, Quota, Reason, Source};
use tokio::time::{Instant, advance, sleep, timeout};

use crate::{
    stores::{Kind, TestStore},
    support::{HOUR, Instance, MINUTE, MODES, ana, left},
};

on_every_store!(
    a_crowd_on_two_instances_is_all_served_and_never_runs_more_than_the_limit,
    a_freed_place_can_be_taken_at_once_here_and_on_an_instance_that_was_just_refused,
    each_mode_keeps_its_bound_and_all_running_work_is_counted_after_the_outage,
    a_block_stops_new_work_and_an_unlock_frees_no_place,
);

on_every_server!(a_place_that_was_freed_while_the_link_was_cut_is_free_when_that_outage_has_ended,);

fn jobs(instance: &Instance, limit: u32, outage: Outage) -> Quota {
    instance.quota(&format!("jobs-{outage}"), &format!("{limit} in flight"), outage)
}

/// The places that `tries` claims get.
async fn take(jobs: &Quota, tries: u32) -> Vec<Charge> {
    let claims = (0..tries).map(|_| jobs.claim(&ana()).spend());
    join_all(claims).await.into_iter().flatten().collect()
}

async fn until_the_store_counts(jobs: &Quota, places: usize) {
    let counts =
        async || jobs.show(&ana()).await.is_ok_and(|shown| shown.used() == Some(places as u32));
    until(&format!("{} has {places} places", jobs.policy().name()), counts).await.unwrap();
}

async fn a_crowd_on_two_instances_is_all_served_and_never_runs_more_than_the_limit(kind: Kind) {
    let store = TestStore::start(kind).await;
    let quotas = [(); 2].map(|()| jobs(&store.instance(), 3, Outage::LimitLocally));
    let running = AtomicU32::new(0);
    let callers = quotas.iter().cycle().take(100).map(async |quota| {
        let _charge = quota.claim(&ana()).wait(PATIENCE).await.unwrap();
        let at_once = running.fetch_add(1, SeqCst) + 1;
        sleep(Duration::from_millis(10)).await;
        running.fetch_sub(1, SeqCst);
        at_once
    });
    assert_eq!(join_all(callers).await.into_iter().max(), Some(3));
    until_the_store_counts(&quotas[0], 0).await;
    if let TestStore::Redis(redis) = store {
        assert!(redis.says(&["EXISTS", "limiter:r2:jobs-limit_locally:ana"], "0").await);
    }
}

async fn a_freed_place_can_be_taken_at_once_here_and_on_an_instance_that_was_just_refused(
    kind: Kind,
) {
    let store = TestStore::start(kind).await;
    let [here, elsewhere] = [(); 2].map(|()| jobs(&store.instance(), 1, Outage::Allow));
    for _ in 0..200 {
        drop(here.claim(&ana()).spend().await.unwrap());
    }
    for _ in 0..20 {
        let charge = here.claim(&ana()).spend().await.unwrap();
        let refusal = elsewhere.claim(&ana()).spend().await.unwrap_err();
        assert_eq!(refusal.reason(), Reason::Wait(Duration::from_secs(1)));
        assert!(refusal.to_string().contains("1 in flight is in full use"), "{refusal}");
        charge.settle(5).await;
        elsewhere.claim(&ana()).spend().await.unwrap().refund().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_waits_for_a_place_until_its_time_is_up_and_no_place_lapses_without_redis() {
    let jobs = jobs(&Instance::in_memory(), 1, Outage::Allow);
    let charge = jobs.claim(&ana()).cost(7).spend().await.unwrap();
    advance(24 * HOUR).await;

    let start = Instant::now();
    jobs.claim(&ana()).wait(Duration::from_millis(500)).await.unwrap_err();
    assert_eq!(start.elapsed(), Duration::from_millis(500));

    let finish = sleep(Duration::from_millis(4500)).map(|()| drop(charge));
    let ((), next) = tokio::join!(finish, jobs.claim(&ana()).wait(MINUTE));
    assert!(next.is_ok());
    assert!(start.elapsed() <= Duration::from_millis(5200));
}

#[tokio::test]
async fn a_claim_that_is_refused_by_another_limit_or_dropped_half_way_keeps_no_place() {
    let mut redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    let jobs = jobs(&instance, 1, Outage::Allow);
    instance.links.claim(&ana()).cost(5).spend().await.unwrap();
    let too_much = jobs.claim(&ana()).and(instance.links.claim(&ana()).cost(6));
    let _refusal = too_much.spend().await.unwrap_err();
    assert_eq!(left(&jobs, &ana()).await, 1);

    for claim in [jobs.claim(&ana()), jobs.claim(&ana()).and(instance.calls.claim(&ana()))] {
        redis.freeze().unwrap();
        assert!(timeout(Duration::from_millis(100), claim.spend()).await.is_err());
        redis.thaw().unwrap();
        instance.limiter.flush(PATIENCE).await.unwrap();
        assert_eq!(left(&jobs, &ana()).await, 1);
    }
}

async fn each_mode_keeps_its_bound_and_all_running_work_is_counted_after_the_outage(kind: Kind) {
    let mut store = TestStore::start(kind).await;
    let instance = store.instance();
    let mut running = Vec::new();
    for outage in MODES {
        let jobs = jobs(&instance, 7, outage);
        running.push((take(&jobs, 2).await, jobs));
    }

    store.take_down().await;
    instance.wait_for("store_down").await;
    for ((charges, jobs), expected) in running.iter_mut().zip([20, 7, 3, 2]) {
        charges.extend(take(jobs, 18).await);
        assert_eq!(charges.len(), expected, "{:?}", jobs.policy());
        // One piece of the older work ends during the outage, and makes room for one more.
        charges.remove(0);
        let room = take(jobs, 1).await.len();
        assert_eq!(room, usize::from(jobs.policy().outage() != Outage::Refuse));
    }

    store.bring_back_empty().await;
    let elsewhere = store.instance();
    for (charges, theirs) in running {
        let ours = jobs(&elsewhere, 7, theirs.policy().outage());
        until_the_store_counts(&ours, charges.len()).await;
        drop(charges);
        until_the_store_counts(&ours, 0).await;
    }
}

async fn a_place_that_was_freed_while_the_link_was_cut_is_free_when_that_outage_has_ended(
    kind: Kind,
) {
    let store = TestStore::start(kind).await;
    let proxy = Proxy::start(store.address()).await.unwrap();
    let url = store.url_at(proxy.address());
    let instance = Instance::on(&url);
    let quotas = MODES.map(|outage| jobs(&instance, 1, outage));
    let charges = join_all(quotas.iter().map(|jobs| take(jobs, 1))).await;

    proxy.set(Link::Cut);
    instance.wait_for("store_down").await;
    drop(charges);
    proxy.set(Link::Open);
    instance.wait_for("store_up").await;
    for jobs in &quotas {
        assert_eq!(left(jobs, &ana()).await, 1, "{:?}", jobs.policy());
    }
}

#[tokio::test]
async fn a_place_whose_answer_was_lost_is_kept_if_its_work_runs_and_freed_if_not() {
    let mut redis = Redis::start().await.unwrap();
    let instance = Instance::impatient(&redis.url());
    let [lenient, strict] =
        [Outage::LimitLocally, Outage::Refuse].map(|outage| jobs(&instance, 1, outage));
    // This also loads the script, so that Redis can run the calls below when it thaws.
    for jobs in [&lenient, &strict] {
        assert_eq!(jobs.peek(&ana()).await.source(), Source::Redis);
    }

    redis.freeze().unwrap();
    let (granted, refused) = tokio::join!(take(&lenient, 1), take(&strict, 1));
    assert_eq!(granted[0].decisions().next().unwrap().1.source(), Source::Local);
    assert!(refused.is_empty());
    redis.thaw().unwrap();

    until("all is written back", async || instance.limiter.flush(PATIENCE).await.is_ok())
        .await
        .unwrap();
    assert_eq!((left(&lenient, &ana()).await, left(&strict, &ana()).await), (0, 1));
}

async fn a_block_stops_new_work_and_an_unlock_frees_no_place(kind: Kind) {
    let store = TestStore::start(kind).await;
    let jobs = jobs(&store.instance(), 2, Outage::Allow);
    let _running = take(&jobs, 1).await;

    jobs.block(&ana(), HOUR).await.unwrap();
    let refusal = jobs.claim(&ana()).wait(MINUTE).await.unwrap_err();
    assert!(refusal.retry_after().unwrap() > 59 * MINUTE);
    jobs.unlock(&ana()).await.unwrap();
    assert_eq!(take(&jobs, 2).await.len(), 1);
}
