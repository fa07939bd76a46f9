//! One key that meets several rates, and a clock that goes back.

use chaos::until;
use limiter::{Outage, Quota, Rate};

use crate::{
    stores::{Kind, TestStore},
    support::{Instance, MINUTE, ana, left, passed},
};

on_every_store!(
    calls_at_a_short_rate_never_free_the_points_of_a_long_one,
    after_a_change_to_a_smaller_burst_the_wait_is_at_most_its_refill_time,
);

on_every_server!(
    a_clock_that_goes_back_lengthens_no_wait_beyond_the_window,
    a_count_follows_its_customer_to_a_smooth_rate_and_back,
    points_from_another_kind_of_rate_come_back_by_the_new_rate,
);

fn rate(text: &str) -> Rate {
    text.parse().unwrap()
}

async fn left_at(quota: &Quota, rate: Rate) -> u32 {
    quota.claim(&ana()).rate(rate).peek().await[0].1.remaining().unwrap()
}

async fn calls_at_a_short_rate_never_free_the_points_of_a_long_one(kind: Kind) {
    let store = TestStore::start(kind).await;
    for instance in [Instance::in_memory(), store.instance()] {
        for (kind, short, long) in
            [("fixed", "10/100ms", "1000/1d"), ("smooth", "10/100ms burst 10", "1/1d burst 1000")]
        {
            for outage in [Outage::Allow, Outage::LimitLocally] {
                let quota = instance.quota(&format!("{kind}-{outage}"), short, outage);
                quota.claim(&ana()).rate(rate(long)).cost(1000).spend().await.unwrap();

                let allowed = async || quota.consume(&ana()).await.is_allowed();
                until("the short rate has room", allowed).await.unwrap();
                // A refund must not free them either. The call above may have taken the only point.
                let charge = quota.claim(&ana()).wait(chaos::PATIENCE).await.unwrap();
                charge.refund().await;
                let rested = async || left_at(&quota, rate(short)).await == 10;
                until("the short rate is full again", rested).await.unwrap();
                assert_eq!(left_at(&quota, rate(long)).await, 0, "{:?}", quota.policy());
            }
        }
    }
}

async fn after_a_change_to_a_smaller_burst_the_wait_is_at_most_its_refill_time(kind: Kind) {
    let store = TestStore::start(kind).await;
    for (name, before) in [("rate", "1000/1m burst 1000"), ("burst", "10/1m burst 1000")] {
        let restarted_with = |rate| store.instance().quota(name, rate, Outage::Allow);
        assert_eq!(passed(&restarted_with(before), &ana(), 800).await, 800);

        let wait = restarted_with("10/1m burst 10").consume(&ana()).await.retry_after();
        assert!(wait.is_some_and(|wait| wait <= MINUTE), "{wait:?} after {before}");
    }
}

async fn a_clock_that_goes_back_lengthens_no_wait_beyond_the_window(kind: Kind) {
    let store = TestStore::at(kind, "2040-01-15T12:00:00Z").await;
    let instance = store.instance();
    let quotas = [
        (instance.quota("plain", "5/1m", Outage::Allow), 1),
        (instance.quota("local", "5/1m", Outage::LimitLocally), 5),
        (instance.quota("smooth", "5/1m burst 5", Outage::Allow), 5),
    ];
    for (quota, cost) in &quotas {
        while quota.claim(&ana()).cost(*cost).spend().await.is_ok() {}
    }
    instance.fail(&ana(), 9).await;

    store.set_clock("2040-01-15T11:00:00Z").await;
    assert!(instance.logins.peek(&ana()).await.resets_in() <= Some(15 * MINUTE));
    for (quota, _) in &quotas {
        // This also drops the refusal that the instance would repeat.
        assert_eq!(left(quota, &ana()).await, 0);
        let wait = quota.consume(&ana()).await.retry_after().unwrap();
        assert!(wait <= MINUTE, "{wait:?} for {:?}", quota.policy());
    }
    store.set_clock("2040-01-15T11:05:00Z").await;
    for (quota, _) in &quotas {
        assert_eq!(left(quota, &ana()).await, 5, "{:?}", quota.policy());
    }
}

async fn a_count_follows_its_customer_to_a_smooth_rate_and_back(kind: Kind) {
    let store = TestStore::at(kind, "2040-01-15T12:00:00Z").await;
    let smooth = rate("1/1h burst 10000");
    for instance in [Instance::in_memory(), store.instance()] {
        for (name, window) in [("fixed", "10000/30d"), ("month", "10000/calendar month")] {
            for (order, old, new) in [("to", rate(window), smooth), ("from", smooth, rate(window))]
            {
                let quota =
                    instance.quota(&format!("{name}-{order}"), window, Outage::LimitLocally);
                let spend =
                    async |rate, cost| quota.claim(&ana()).rate(rate).cost(cost).spend().await;
                let estimate = spend(old, 6000).await.unwrap();
                assert_eq!(left_at(&quota, new).await, 4000, "from {old} to {new}");

                assert!(spend(new, 4001).await.is_err(), "from {old} to {new}");
                spend(new, 1000).await.unwrap();
                estimate.settle(5000).await;
                for rate in [old, new] {
                    assert_eq!(left_at(&quota, rate).await, 4000, "{rate}, from {old} to {new}");
                }
            }
        }
    }
}

async fn points_from_another_kind_of_rate_come_back_by_the_new_rate(kind: Kind) {
    let store = TestStore::at(kind, "2040-01-15T12:00:00Z").await;
    let quota = store.instance().quota("plan", "100/1m", Outage::Allow);
    let changes = [
        ("1000/calendar month", "10/1m burst 10"),
        ("1/1d burst 1000", "10/1m"),
        ("1/1d burst 1000", "10/calendar hour"),
    ];
    for (old, new) in changes {
        quota.unlock(&ana()).await.unwrap();
        quota.claim(&ana()).rate(rate(old)).cost(800).spend().await.unwrap();
        let refusal = quota.claim(&ana()).rate(rate(new)).spend().await.unwrap_err();
        let wait = refusal.retry_after().unwrap();
        assert!(!wait.is_zero() && wait <= rate(new).window(), "{wait:?} from {old} to {new}");
    }
}
