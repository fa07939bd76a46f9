//! Costs, plans, settling and several limits at once.

use std::time::Duration;

use axum::response::IntoResponse;
use chaos::{Cluster, Redis, until};
use futures_util::{FutureExt, future::join_all};
use limiter::{
    Charge, ConfigError, Event, Key, Outage, Outcome, Policy, Quota, Rate, Reason, Source,
};
use tokio::time::advance;

use crate::{
    stores::{Kind, TestStore},
    support::{HOUR, Instance, MINUTE, MODES, admitted, ana, left, passed},
};

on_every_store!(
    a_refused_cost_spends_nothing_and_a_cheaper_call_still_fits,
    a_change_of_plan_applies_at_once_to_the_same_count,
    a_quota_at_another_rate_shares_the_count,
    a_plan_may_have_a_longer_window_than_its_policy,
    a_charge_is_settled_up_or_down_and_another_instances_copy_does_not_undo_that,
    settling_gives_the_new_figures_with_what_another_instance_has_spent_since,
    a_refund_after_an_unlock_frees_nobody_elses_points,
    a_reset_gives_every_point_back_on_every_instance_and_leaves_a_block,
    a_log_only_policy_counts_and_tells_but_refuses_nobody,
    a_cost_that_never_fits_gets_no_advice_to_retry,
    support_sees_what_was_used_beyond_the_limit_at_the_customers_own_rate,
);

/// Runs `check` on a quota of 100 points in each form that there is: in memory, and on two
/// instances of one store. It also gets the same kind of rate with 1,000 points.
async fn in_every_form(kind: Kind, check: impl AsyncFn(&Quota, &Quota, Rate)) {
    let store = TestStore::start(kind).await;
    let instances = [Instance::in_memory(), store.instance(), store.instance()];
    for (kind, rate, bigger) in
        [("fixed", "100/1d", "1000/1d"), ("smooth", "1/1d burst 100", "1/2d burst 1000")]
    {
        for outage in [Outage::Allow, Outage::LimitLocally] {
            println!("{kind}, {outage}");
            let [alone, here, there] = instances
                .each_ref()
                .map(|one| one.quota(&format!("{kind}-{outage}"), rate, outage));
            check(&alone, &alone, bigger.parse().unwrap()).await;
            check(&here, &there, bigger.parse().unwrap()).await;
        }
    }
}

async fn charge(quota: &Quota, cost: u32) -> Charge {
    quota.claim(&ana()).cost(cost).spend().await.unwrap()
}

async fn a_refused_cost_spends_nothing_and_a_cheaper_call_still_fits(kind: Kind) {
    in_every_form(kind, async |here, there, _| {
        charge(here, 40).await;
        charge(there, 40).await;
        let refusal = here.claim(&ana()).cost(40).spend().await.unwrap_err();
        assert!(matches!(refusal.reason(), Reason::Wait(wait) if wait > HOUR));
        assert!(refusal.to_string().contains("has 20 left, and this costs 40"), "{refusal}");
        charge(here, 20).await;
        assert_eq!(left(there, &ana()).await, 0);

        let never = here.claim(&Key::new("bea")).cost(101).spend().await.unwrap_err();
        assert_eq!((never.reason(), never.retry_after()), (Reason::NeverFits, None));
        assert_eq!(left(there, &Key::new("bea")).await, 100);
    })
    .await;
}

async fn a_change_of_plan_applies_at_once_to_the_same_count(kind: Kind) {
    in_every_form(kind, async |here, there, pro| {
        assert_eq!(passed(here, &ana(), 150).await, 100);
        let upgraded = here.claim(&ana()).rate(pro).spend().await.unwrap();
        let (policy, decision) = upgraded.decisions().next().unwrap();
        assert_eq!((policy.rate(), decision.remaining()), (pro, Some(899)));
        assert!(!there.consume(&ana()).await.is_allowed(), "back on the free plan");
    })
    .await;
}

async fn a_quota_at_another_rate_shares_the_count(kind: Kind) {
    in_every_form(kind, async |here, there, bigger| {
        here.claim(&ana()).cost(100).spend().await.unwrap();
        let generous = there.with_rate(bigger);
        assert_eq!(generous.policy().rate(), bigger);
        assert_eq!(generous.peek(&ana()).await.remaining(), Some(900));
        assert_eq!(generous.consume(&ana()).await.remaining(), Some(899));
        generous.claim(&ana()).cost(99).spend().await.unwrap();
        assert_eq!((left(&generous, &ana()).await, left(there, &ana()).await), (800, 0));
    })
    .await;
}

async fn a_plan_may_have_a_longer_window_than_its_policy(kind: Kind) {
    let store = TestStore::start(kind).await;
    let instance = store.instance();
    for outage in [Outage::Allow, Outage::LimitLocally] {
        for (name, plan) in [("daily", "2/1d"), ("smooth", "1/1d burst 2")] {
            let quota = instance.quota(&format!("{name}-{outage}"), "5/1ms", outage);
            let claim = || quota.claim(&ana()).rate(plan.parse().unwrap());
            claim().cost(2).spend().await.unwrap();
            until("the policy's window is over", async || left(&quota, &ana()).await == 5)
                .await
                .unwrap();
            assert!(claim().spend().await.is_err());
            quota.unlock(&ana()).await.unwrap();
            assert!(claim().peek().await[0].1.is_allowed());
            quota.block(&ana(), HOUR).await.unwrap();
            assert!(claim().spend().await.is_err());
        }
    }
}

async fn a_charge_is_settled_up_or_down_and_another_instances_copy_does_not_undo_that(kind: Kind) {
    in_every_form(kind, async |here, there, _| {
        let estimate = charge(here, 80).await;
        assert!(there.consume(&ana()).await.is_allowed());
        assert!(here.claim(&ana()).cost(50).spend().await.is_err());
        estimate.settle(9).await;
        assert_eq!(left(there, &ana()).await, 90);

        charge(here, 50).await.refund().await;
        charge(there, 10).await.settle(30).await;
        assert_eq!((left(here, &ana()).await, left(there, &ana()).await), (60, 60));

        let (small, overrun) = (charge(here, 10).await, charge(here, 10).await);
        overrun.settle(200).await;
        small.refund().await;
        assert!(!there.consume(&ana()).await.is_allowed(), "the overrun is owed");
    })
    .await;
}

async fn settling_gives_the_new_figures_with_what_another_instance_has_spent_since(kind: Kind) {
    in_every_form(kind, async |here, there, _| {
        let spend = async |quota: &Quota| quota.claim(&ana()).cost(20).spend().await.unwrap();
        let (first, mut second, third) = (spend(here).await, spend(here).await, spend(there).await);

        let [(policy, settled)] = &first.settle(45).await[..] else { panic!("not one limit") };
        assert_eq!(
            (policy, settled.used(), settled.remaining()),
            (here.policy(), Some(85), Some(15))
        );
        assert_eq!(second.settle_one(here, 5).await.unwrap().used(), Some(70));
        assert!(second.settle_one(here, 5).await.is_none());
        assert_eq!(third.refund().await[0].1.used(), Some(50));
    })
    .await;
}

async fn a_refund_after_an_unlock_frees_nobody_elses_points(kind: Kind) {
    in_every_form(kind, async |here, there, _| {
        let old = charge(here, 60).await;
        there.unlock(&ana()).await.unwrap();
        charge(there, 70).await;
        old.refund().await;
        assert_eq!(left(there, &ana()).await, 30);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn points_never_go_into_a_later_window_or_above_a_burst() {
    let instance = Instance::in_memory();
    let fixed = instance.quota("fixed", "100/1m", Outage::Allow);
    let smooth = instance.quota("smooth", "60/1m burst 100", Outage::Allow);
    let (old, half_drained) = (charge(&fixed, 80).await, charge(&smooth, 80).await);
    advance(MINUTE).await;
    charge(&fixed, 30).await;
    charge(&smooth, 30).await;

    old.refund().await;
    half_drained.refund().await;
    assert_eq!((left(&fixed, &ana()).await, left(&smooth, &ana()).await), (70, 70));

    charge(&smooth, 70).await.settle(100).await;
    assert_eq!(smooth.consume(&ana()).await.retry_after(), Some(Duration::from_secs(31)));
}

#[tokio::test(start_paused = true)]
async fn a_busy_smooth_rate_refunds_a_slow_call_in_full() {
    let quota = Instance::in_memory().quota("smooth", "1000/1s burst 60000", Outage::Allow);
    charge(&quota, 50_000).await;
    let estimate = charge(&quota, 2000).await;
    advance(Duration::from_secs(5)).await;
    estimate.settle(300).await;
    assert_eq!(left(&quota, &ana()).await, 10_000 + 5000 - 300);
}

#[tokio::test(flavor = "multi_thread")]
async fn several_limits_are_spent_together_or_not_at_all_on_a_cluster() {
    let cluster = Cluster::start().await.unwrap();
    let quotas = [(); 2].map(|()| {
        let instance = Instance::on(&cluster.url());
        (
            instance.quota("user", "10/1h", Outage::Allow),
            instance.quota("company", "25/1d", Outage::LimitLocally),
        )
    });
    let company = Key::new("acme");
    let burst = async |user: &str| {
        let calls = quotas.iter().cycle().take(100).map(|(users, companies)| {
            tokio::spawn(companies.claim(&company).and(users.claim(&Key::new(user))).spend())
        });
        let served = join_all(calls).await.into_iter().filter(|call| matches!(call, Ok(Ok(_))));
        served.count() as u32
    };
    let (users, companies) = &quotas[0];

    let mut served = 0;
    for user in ["ana", "bea", "eva"] {
        let own = burst(user).await;
        served += own;
        assert!(own <= 10);
        assert_eq!(left(users, &Key::new(user)).await, 10 - own);
        assert_eq!(left(companies, &company).await, 25 - served);
    }

    // A claim can be refused while others hold points that they will hand back. Without a crowd, all fit.
    for user in ["ana", "bea", "eva"].map(Key::new) {
        let claim = companies.claim(&company).and(users.claim(&user));
        // This also drops any refusal that the instance would repeat.
        claim.clone().show().await.unwrap();
        while claim.clone().spend().await.is_ok() {
            served += 1;
        }
    }
    assert_eq!((served, left(companies, &company).await), (25, 0));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_names_each_limit_that_refused_and_the_longest_wait() {
    let instance = Instance::in_memory();
    let [second, hour, day] = [("second", "1/1s"), ("hour", "9/1h"), ("day", "1/1d")]
        .map(|(name, rate)| instance.quota(name, rate, Outage::Allow));
    let claim = second.claim(&ana()).and(hour.claim(&ana())).and(day.claim(&ana()));
    claim.clone().spend().await.unwrap();

    let refusal = claim.spend().await.unwrap_err();
    assert_eq!(refusal.policies().collect::<Vec<_>>(), ["second", "day"]);
    assert_eq!((refusal.reason(), left(&hour, &ana()).await), (Reason::Wait(24 * HOUR), 8));
    assert_eq!(instance.outcomes()[3..], [Outcome::Refused; 2]);
}

#[tokio::test]
async fn settling_leaves_a_limit_that_counts_calls_alone() {
    let instance = Instance::in_memory();
    let claim = instance.links.claim(&ana()).and(instance.calls.claim(&ana()).cost(50));
    claim.spend().await.unwrap().settle(5).await;
    assert_eq!((left(&instance.links, &ana()).await, left(&instance.calls, &ana()).await), (9, 95));
}

#[tokio::test]
async fn a_claim_that_is_cancelled_half_way_hands_its_points_back() {
    let mut frozen = Redis::start().await.unwrap();
    let (quick, slow) = (Instance::in_memory(), Instance::on(&frozen.url()));
    frozen.freeze().unwrap();

    let claim = quick.calls.claim(&ana()).and(slow.calls.claim(&ana()));
    let mut spend = Box::pin(claim.spend());
    assert!((&mut spend).now_or_never().is_none());
    assert_eq!(left(&quick.calls, &ana()).await, 99);
    drop(spend);
    until("it is back", async || left(&quick.calls, &ana()).await == 100).await.unwrap();
}

async fn a_reset_gives_every_point_back_on_every_instance_and_leaves_a_block(kind: Kind) {
    in_every_form(kind, async |here, there, _| {
        let open = here.claim(&ana()).cost(100).spend().await.unwrap();
        there.reset(&ana()).await.unwrap();
        there.claim(&ana()).cost(30).spend().await.unwrap();
        open.refund().await;
        assert_eq!(left(here, &ana()).await, 70);

        here.block(&ana(), HOUR).await.unwrap();
        there.reset(&ana()).await.unwrap();
        for quota in [here, there] {
            let shown = quota.show(&ana()).await.unwrap();
            assert_eq!(shown.used(), Some(0));
            assert!((HOUR - MINUTE..=HOUR).contains(&shown.retry_after().unwrap()), "{shown:?}");
        }
        here.unlock(&ana()).await.unwrap();
        assert_eq!(left(there, &ana()).await, 100);
    })
    .await;
}

async fn a_log_only_policy_counts_and_tells_but_refuses_nobody(kind: Kind) {
    let store = TestStore::start(kind).await;
    let instance = store.instance();
    let trial = |name| Policy::new(name, "2/1h".parse().unwrap(), Outage::Refuse).log_only();
    let quota = instance.limiter.quota(trial("trial")).unwrap();
    let guard = instance.limiter.guard(trial("trial-guard"), "1h".parse().unwrap()).unwrap();

    assert_eq!(admitted(&quota, &ana(), 4).await, 4);
    quota.claim(&ana()).cost(3).spend().await.unwrap().refund().await;
    assert_eq!(left(&quota, &ana()).await, 0, "what was not counted is not refunded");
    assert_eq!(instance.outcomes()[1..3], [Outcome::Allowed, Outcome::WouldRefuse]);
    for _ in 0..4 {
        let attempt = guard.attempt(&ana()).await.unwrap();
        assert!(attempt.fail().await.lock().is_none());
    }

    instance.limiter.flush_events();
    assert!(instance.events("violation").is_empty() && instance.events("locked").is_empty());
    let counts = instance.events("would_refuse").into_iter().map(|event| match event {
        Event::WouldRefuse { count, .. } => count,
        _ => unreachable!(),
    });
    assert_eq!(counts.sum::<u64>(), 3 + 3);
}

#[tokio::test]
async fn a_guard_takes_no_burst() {
    let policy = Policy::new("g", "1/1s burst 2".parse().unwrap(), Outage::Allow);
    let error = Instance::in_memory().limiter.guard(policy, "1h".parse().unwrap()).unwrap_err();
    assert_eq!(error, ConfigError::GuardWithBurst("g".into()));
}

async fn a_cost_that_never_fits_gets_no_advice_to_retry(kind: Kind) {
    in_every_form(kind, async |here, _, _| {
        let claim = here.claim(&ana()).cost(101);
        let refusal = claim.clone().spend().await.unwrap_err();
        for (_, decision) in claim.peek().await.into_iter().chain(refusal.decisions()) {
            assert_eq!((decision.is_allowed(), decision.retry_after()), (false, None));
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn one_limit_of_several_is_settled_alone_and_only_once() {
    let Instance { calls, links, .. } = Instance::in_memory();
    let claim = links.claim(&ana()).cost(5).and(calls.claim(&ana()).cost(90));
    let mut charge = claim.spend().await.unwrap();

    charge.settle_one(&calls, 70).await;
    assert_eq!((left(&links, &ana()).await, left(&calls, &ana()).await), (5, 30));
    charge.settle_one(&calls, 0).await;
    charge.refund().await;
    assert_eq!((left(&links, &ana()).await, left(&calls, &ana()).await), (10, 30));

    // The limit with no cost still counts one call, though the limit with a cost has left the charge.
    let mut charge = links.claim(&ana()).and(calls.claim(&ana()).cost(20)).spend().await.unwrap();
    charge.settle_one(&calls, 5).await;
    charge.settle(5).await;
    assert_eq!((left(&links, &ana()).await, left(&calls, &ana()).await), (9, 25));
}

async fn support_sees_what_was_used_beyond_the_limit_at_the_customers_own_rate(kind: Kind) {
    let mut store = TestStore::start(kind).await;
    let servers = store.instance();
    let support = store.instance();
    for plan in ["1000/1d", "1/1d burst 1000"] {
        let (customer, plan) = (Key::new(plan), plan.parse().unwrap());
        servers
            .calls
            .claim(&customer)
            .rate(plan)
            .cost(900)
            .spend()
            .await
            .unwrap()
            .settle(1200)
            .await;

        let shown = support.calls.claim(&customer).rate(plan).show().await.unwrap();
        let (policy, decision) = &shown[0];
        assert_eq!(policy.rate(), plan);
        assert_eq!((decision.used(), decision.remaining()), (Some(1200), Some(0)));
    }

    store.take_down().await;
    assert!(support.calls.claim(&ana()).show().await.is_err());
    assert_eq!(support.calls.peek(&ana()).await.used(), None);
}

#[tokio::test]
async fn what_a_plan_does_not_include_is_refused_in_every_mode_and_raises_no_alert() {
    let instance = Instance::on("redis://127.0.0.1:0");
    for outage in MODES {
        let images = instance.quota(&format!("images-{outage}"), "not included", outage);
        assert!(!images.consume(&ana()).await.is_allowed());
        assert_eq!(images.show(&ana()).await.unwrap().source(), Source::NotIncluded);

        let claim = instance.links.claim(&ana()).and(images.claim(&ana()).cost(0));
        let refusal = claim.wait(HOUR).await.unwrap_err();
        assert_eq!((refusal.reason(), refusal.retry_after()), (Reason::NotIncluded, None));
        assert_eq!(refusal.to_string(), format!("Your plan does not include images-{outage}."));
        assert_eq!(refusal.into_response().status(), 403);
    }
    assert_eq!(instance.links.peek(&ana()).await.used(), Some(0));
    instance.limiter.flush_events();
    assert!(instance.events("store_degraded").is_empty());
}
