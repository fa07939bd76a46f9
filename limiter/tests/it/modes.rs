//! The four outage modes, side by side.

use chaos::{Link, Proxy};
use limiter::{ConfigError, Denial, Key, Limiter, Outage, Policy, Reason, Source};

use crate::{
    stores::{Kind, TestStore},
    support::{HOUR, Instance, MODES, admitted, ana, guesses, is_exact, passed},
};

on_every_store!(
    each_mode_admits_what_it_promises,
    a_shared_guard_locks_at_its_part_and_a_second_outage_adds_no_second_part,
    a_refusal_for_want_of_a_store_is_told_from_one_for_the_limit,
    a_known_lock_or_block_refuses_in_every_mode,
    a_block_that_misses_the_store_fails_but_holds_here_and_is_written_back,
);

on_every_server!(
    a_guard_that_allows_counts_nothing_in_an_outage_and_goes_on_after_it,
    work_that_ends_in_an_outage_has_its_failure_and_extra_cost_counted_in_every_mode,
);

async fn take_down(store: &mut TestStore, instance: &Instance) {
    store.take_down().await;
    instance.wait_for("store_down").await;
}

async fn each_mode_admits_what_it_promises(kind: Kind) {
    let mut store = TestStore::start(kind).await;
    let instance = store.instance();
    let mut quotas = Vec::new();
    for (kind, rate) in [("fixed", "11/1h"), ("smooth", "1/1h burst 11")] {
        for (outage, expected) in MODES.into_iter().zip([(30, 30), (11, 3), (5, 3), (0, 0)]) {
            let quota = instance.quota(&format!("{kind}-{outage}"), rate, outage);
            assert_eq!(admitted(&quota, &ana(), 8).await, 8);
            quotas.push((quota, expected));
        }
    }
    take_down(&mut store, &instance).await;

    for (quota, expected) in quotas {
        let got = (passed(&quota, &Key::new("new"), 30).await, passed(&quota, &ana(), 30).await);
        assert_eq!(got, expected, "{:?}", quota.policy());
    }
}

async fn a_shared_guard_locks_at_its_part_and_a_second_outage_adds_no_second_part(kind: Kind) {
    let mut store = TestStore::start(kind).await;
    let instance = store.instance();
    let guard = instance.guard("shared", Outage::Share);
    let quota = instance.quota("calls-shared", "10/1h", Outage::Share);
    take_down(&mut store, &instance).await;
    assert_eq!(guard.peek(&ana()).await.remaining(), Some(5));
    assert_eq!((guesses(&guard, &ana()).await, passed(&quota, &ana(), 9).await), (5, 5));
    let too_much = quota.claim(&Key::new("bea")).cost(6).spend().await.unwrap_err();
    assert!(matches!(too_much.reason(), Reason::StoreDown(_)));

    store.bring_back_empty().await;
    instance.wait_for("store_up").await;
    assert_eq!(admitted(&quota, &ana(), 1).await, 1);
    assert_eq!(guesses(&store.instance().guard("shared", Outage::Share), &ana()).await, 0);

    store.take_down().await;
    assert_eq!(passed(&quota, &ana(), 9).await, 0);
}

async fn a_refusal_for_want_of_a_store_is_told_from_one_for_the_limit(kind: Kind) {
    let mut store = TestStore::start(kind).await;
    let instance = store.instance();
    let quota = instance.quota("strict", "1/1h", Outage::Refuse);
    let guard = instance.guard("strict-guard", Outage::Refuse);
    take_down(&mut store, &instance).await;

    let decision = quota.consume(&ana()).await;
    assert_eq!((decision.source(), decision.remaining()), (Source::Unavailable, None));
    assert!(!decision.is_allowed() && decision.retry_after().is_some());
    let refusal = quota.claim(&ana()).spend().await.unwrap_err();
    assert!(matches!(refusal.reason(), Reason::StoreDown(_)));
    for _ in 0..20 {
        assert!(matches!(guard.attempt(&ana()).await, Err(Denial::StoreDown)));
        assert!(guard.add_failure(&ana()).await.lock().is_none());
    }
    instance.limiter.flush_events();
    assert!(instance.events("violation").is_empty() && instance.events("locked").is_empty());
}

async fn a_known_lock_or_block_refuses_in_every_mode(kind: Kind) {
    let mut store = TestStore::start(kind).await;
    let (here, elsewhere) = (store.instance(), store.instance());
    let mut known = Vec::new();
    for outage in MODES {
        let [(guard, quota), (their_guard, their_quota)] = [&here, &elsewhere].map(|instance| {
            let guard = instance.guard(&format!("guard-{outage}"), outage);
            (guard, instance.quota(&format!("quota-{outage}"), "10/1h", outage))
        });
        assert_eq!(guesses(&their_guard, &ana()).await, 10);
        their_quota.block(&ana(), HOUR).await.unwrap();
        assert_eq!((guesses(&guard, &ana()).await, admitted(&quota, &ana(), 1).await), (0, 0));
        known.push((guard, quota));
    }
    take_down(&mut store, &here).await;

    for (guard, quota) in known {
        assert_eq!(guesses(&guard, &ana()).await, 0);
        let refusal = quota.claim(&ana()).spend().await.unwrap_err();
        assert!(matches!(refusal.reason(), Reason::Wait(wait) if wait > HOUR / 2));
    }
}

async fn a_guard_that_allows_counts_nothing_in_an_outage_and_goes_on_after_it(kind: Kind) {
    let store = TestStore::start(kind).await;
    let proxy = Proxy::start(store.address()).await.unwrap();
    let url = store.url_at(proxy.address());
    let instance = Instance::on(&url);
    let guard = instance.guard("lenient", Outage::Allow);
    for _ in 0..7 {
        guard.add_failure(&ana()).await;
    }
    proxy.set(Link::Cut);
    instance.wait_for("store_down").await;
    for _ in 0..30 {
        let attempt = guard.attempt(&ana()).await.unwrap();
        assert_eq!(attempt.source(), Source::Unmetered);
        assert_eq!(attempt.fail().await.remaining(), None);
    }
    proxy.set(Link::Open);
    instance.wait_for("store_up").await;
    assert_eq!(guesses(&guard, &ana()).await, 3);
}

async fn work_that_ends_in_an_outage_has_its_failure_and_extra_cost_counted_in_every_mode(
    kind: Kind,
) {
    let store = TestStore::start(kind).await;
    let proxy = Proxy::start(store.address()).await.unwrap();
    let url = store.url_at(proxy.address());
    let instance = Instance::on(&url);
    let mut in_progress = Vec::new();
    for outage in MODES {
        let guard = instance.guard(&format!("guard-{outage}"), outage);
        let quota = instance.quota(&format!("quota-{outage}"), "10/1h", outage);
        let attempt = guard.attempt(&ana()).await.unwrap();
        assert!(is_exact(attempt.source()));
        let charge = quota.claim(&ana()).spend().await.unwrap();
        in_progress.push((guard, attempt, quota, charge));
    }

    proxy.set(Link::Cut);
    instance.wait_for("store_down").await;
    let mut limits = Vec::new();
    for (guard, attempt, quota, charge) in in_progress {
        attempt.fail().await;
        // The claim spent 1 point, so this adds 3.
        charge.settle(4).await;
        limits.push((guard, quota));
    }
    proxy.set(Link::Open);
    instance.wait_for("store_up").await;

    for (guard, quota) in limits {
        let outage = guard.policy().outage();
        assert_eq!(guesses(&guard, &ana()).await, 9, "{outage}");
        assert_eq!(admitted(&quota, &ana(), 10).await, 6, "{outage}");
    }
}

#[tokio::test]
async fn sharing_needs_the_number_of_instances_and_means_nothing_without_redis() {
    let policy = Policy::new("shared", "10/1h".parse().unwrap(), Outage::Share);
    let error = Limiter::builder().start().unwrap().quota(policy).unwrap_err();
    assert_eq!(error, ConfigError::Instances("shared".into()));

    for outage in MODES {
        assert_eq!(
            passed(&Instance::in_memory().quota("q", "10/1h", outage), &ana(), 12).await,
            10
        );
    }
}

async fn a_block_that_misses_the_store_fails_but_holds_here_and_is_written_back(kind: Kind) {
    let mut store = TestStore::start(kind).await;
    let here = store.instance();
    take_down(&mut store, &here).await;
    let policies = |instance: &Instance| {
        MODES.map(|outage| {
            let quota = instance.quota(&format!("quota-{outage}"), "10/1h", outage);
            (quota, instance.guard(&format!("guard-{outage}"), outage))
        })
    };
    let blocked = policies(&here);
    for (quota, guard) in &blocked {
        assert!(quota.block(&ana(), HOUR).await.is_err());
        assert!(guard.block(&ana(), HOUR).await.is_err());
        assert_eq!(quota.consume(&ana()).await.retry_after(), Some(HOUR));
        assert_eq!(guesses(guard, &ana()).await, 0);
    }

    store.bring_back_empty().await;
    here.wait_for("store_up").await;
    for (quota, guard) in policies(&store.instance()) {
        assert_eq!((admitted(&quota, &ana(), 1).await, guesses(&guard, &ana()).await), (0, 0));
    }
}
