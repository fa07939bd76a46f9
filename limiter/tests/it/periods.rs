//! Calendar rates and windows with a named end, on a store whose clock is years from the machine's.

use std::time::{Duration, SystemTime};

use axum::response::IntoResponse;
use futures_util::{FutureExt, future::join_all};
use limiter::{ConfigError, Key, Outage, Policy, Rate, Reason, Source};
use tokio::time::advance;

use crate::{
    stores::{Kind, TestStore},
    support::{
        HOUR, Instance, MINUTE, MODES, admitted, ana, guesses, left, passed, redis_at, time,
    },
};

on_every_server!(
    two_instances_share_a_month_that_ends_by_the_clock_of_the_store,
    a_call_that_names_the_wrong_period_is_counted_once_in_the_right_one,
    a_charge_that_is_settled_after_its_period_gives_nothing_back_to_the_next,
    a_subscription_renews_on_the_day_that_its_caller_names,
    each_mode_keeps_its_bound_and_writes_its_count_back_to_the_right_month,
    a_block_outlasts_a_period_and_an_unlock_clears_one,
    a_guard_forgets_its_failures_at_midnight_and_not_a_day_after_the_first,
);

async fn two_instances_share_a_month_that_ends_by_the_clock_of_the_store(kind: Kind) {
    let store = TestStore::at(kind, "2040-02-29T12:00:00Z").await;
    let quotas = [(); 2].map(|()| {
        let instance = store.instance();
        instance.quota("month", "100/calendar month America/Sao_Paulo", Outage::LimitLocally)
    });
    let key = ana();
    let admitted_by_both = async || {
        let callers = quotas.iter().cycle().take(20).map(|quota| admitted(quota, &key, 10));
        join_all(callers).await.into_iter().sum::<u32>()
    };
    assert_eq!(admitted_by_both().await, 100);

    // It is March in UTC, and still February in São Paulo.
    store.set_clock("2040-03-01T02:00:00Z").await;
    let decision = quotas[0].show(&key).await.unwrap();
    assert_eq!(decision.resets_at(), Some(time("2040-03-01T03:00:00Z")));
    assert!(decision.retry_after().is_some_and(|wait| (59 * MINUTE..=HOUR).contains(&wait)));
    assert_eq!(admitted_by_both().await, 0);

    store.set_clock("2040-03-01T03:00:00Z").await;
    for quota in &quotas {
        assert_eq!(left(quota, &key).await, 100);
    }
    assert_eq!(admitted_by_both().await, 100);
}

async fn a_call_that_names_the_wrong_period_is_counted_once_in_the_right_one(kind: Kind) {
    let store = TestStore::at(kind, "2040-01-15T00:00:00Z").await;
    let quota = store.instance().quota("month", "100/calendar month", Outage::Allow);
    // Each call comes straight after a jump of the clock, which the instance has yet to hear of.
    for (number, (now, ends)) in [("02", "03"), ("01", "02")].iter().cycle().take(6).enumerate() {
        let key = Key::new(number.to_string());
        store.set_clock(&format!("2040-{now}-15T00:00:00Z")).await;
        let decision = quota.consume(&key).await;
        assert_eq!(decision.resets_at(), Some(time(&format!("2040-{ends}-01T00:00:00Z"))));
        assert_eq!((decision.used(), left(&quota, &key).await), (Some(1), 99));
    }
}

#[tokio::test]
async fn the_headers_are_right_on_days_of_23_and_25_hours() {
    for (midnight, hours) in [("2040-03-24T23:00:00Z", 23), ("2040-10-27T22:00:00Z", 25)] {
        let redis = redis_at(midnight).await;
        let quota =
            Instance::on(&redis.url()).quota("day", "1/calendar day Europe/Berlin", Outage::Allow);
        assert_eq!(admitted(&quota, &ana(), 1).await, 1);

        let response = quota.claim(&ana()).spend().await.unwrap_err().into_response();
        let header = |name: &str| response.headers()[name].to_str().unwrap();
        let length = hours * 3600;
        let wait: u64 = header("retry-after").parse().unwrap();
        let ends =
            time(midnight).duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs() + length;
        assert!((length - 60..=length).contains(&wait), "{wait}");
        assert_eq!(header("ratelimit-policy"), format!(r#""day";q=1;w={length}"#));
        assert_eq!(header("ratelimit"), format!(r#""day";r=0;t={wait};a=0;w={wait}"#));
        assert_eq!(header("x-ratelimit-reset"), ends.to_string());
    }
}

async fn a_charge_that_is_settled_after_its_period_gives_nothing_back_to_the_next(kind: Kind) {
    let store = TestStore::at(kind, "2040-01-31T23:00:00Z").await;
    let quota = store.instance().quota("month", "100/calendar month", Outage::Allow);
    let spend = async |cost| quota.claim(&ana()).cost(cost).spend().await.unwrap();
    let [in_time, refunded, settled, overrun] =
        [spend(20).await, spend(20).await, spend(20).await, spend(20).await];
    in_time.settle(5).await;
    assert_eq!(left(&quota, &ana()).await, 35);

    store.set_clock("2040-02-01T00:00:00Z").await;
    spend(50).await;
    refunded.refund().await;
    settled.settle(1).await;
    assert_eq!(left(&quota, &ana()).await, 50);
    overrun.settle(23).await;
    assert_eq!(left(&quota, &ana()).await, 47);
}

async fn a_subscription_renews_on_the_day_that_its_caller_names(kind: Kind) {
    let store = TestStore::at(kind, "2040-01-16T23:00:00Z").await;
    let quota = store.instance().calls;
    let claim = |limit, end| quota.claim(&ana()).rate(Rate::until(limit, time(end)).unwrap());
    let [january, february] = ["2040-01-17T00:00:00Z", "2040-02-17T00:00:00Z"];

    claim(100, january).cost(100).spend().await.unwrap();
    let wait = claim(100, january).spend().await.unwrap_err().retry_after().unwrap();
    assert!((59 * MINUTE..=HOUR).contains(&wait));
    claim(150, january).cost(50).spend().await.unwrap();
    assert!(claim(150, january).spend().await.is_err(), "a larger plan takes the count along");
    // A caller whose clock is ahead names the next end early, and brings no old count into it.
    claim(100, february).cost(30).spend().await.unwrap();

    store.set_clock(january).await;
    let late = claim(200, january).spend().await.unwrap_err();
    assert_eq!(late.reason(), Reason::Wait(Duration::from_secs(1)));
    assert!(late.to_string().contains("until 2040-01-17T00:00:00Z has ended"), "{late}");
    assert_eq!(claim(100, february).show().await.unwrap()[0].1.used(), Some(30));
}

async fn each_mode_keeps_its_bound_and_writes_its_count_back_to_the_right_month(kind: Kind) {
    let mut store = TestStore::at(kind, "2040-01-15T00:00:00Z").await;
    let quotas_of = |instance: &Instance| {
        MODES.map(|outage| instance.quota(&outage.to_string(), "11/calendar month", outage))
    };
    let instance = store.instance();
    let quotas = quotas_of(&instance);
    for quota in &quotas {
        assert_eq!(admitted(quota, &ana(), 2).await, 2);
    }

    store.take_down().await;
    instance.wait_for("store_down").await;
    for (quota, expected) in quotas.iter().zip([30, 9, 5, 0]) {
        assert_eq!(passed(quota, &ana(), 30).await, expected, "{:?}", quota.policy());
    }

    store.bring_back_empty().await;
    instance.wait_for("store_up").await;
    for (quota, expected) in quotas_of(&store.instance()).iter().zip([11, 0, 4, 11]) {
        assert_eq!(left(quota, &ana()).await, expected, "{:?}", quota.policy());
    }
}

async fn a_block_outlasts_a_period_and_an_unlock_clears_one(kind: Kind) {
    let store = TestStore::at(kind, "2040-01-01T23:30:00Z").await;
    let quota = store.instance().quota("day", "5/calendar day", Outage::LimitLocally);
    assert_eq!(admitted(&quota, &ana(), 9).await, 5);
    quota.unlock(&ana()).await.unwrap();
    assert_eq!(admitted(&quota, &ana(), 3).await, 3);
    quota.block(&ana(), HOUR).await.unwrap();

    let elsewhere = store.instance().quota("day", "5/calendar day", Outage::Allow);
    store.set_clock("2040-01-02T00:10:00Z").await;
    assert_eq!(admitted(&elsewhere, &ana(), 1).await, 0);
    store.set_clock("2040-01-02T00:40:00Z").await;
    assert_eq!(left(&elsewhere, &ana()).await, 5);
}

async fn a_guard_forgets_its_failures_at_midnight_and_not_a_day_after_the_first(kind: Kind) {
    let store = TestStore::at(kind, "2040-10-27T22:00:00Z").await;
    let instance = store.instance();
    let guard = |name, rate: &str| {
        let policy = Policy::new(name, rate.parse().unwrap(), Outage::LimitLocally);
        instance.limiter.guard(policy, "30m".parse().unwrap())
    };
    let pins = guard("pins", "3/calendar day Europe/Berlin").unwrap();
    pins.add_failure(&ana()).await;

    // This day has 25 hours.
    store.set_clock("2040-10-28T22:30:00Z").await;
    let standing = pins.add_failure(&ana()).await;
    assert_eq!(standing.remaining(), Some(1));
    assert!(standing.resets_in().is_some_and(|wait| (29 * MINUTE..=30 * MINUTE).contains(&wait)));

    store.set_clock("2040-10-28T23:00:00Z").await;
    assert_eq!(guesses(&pins, &ana()).await, 3);
    let error = guard("jobs", "3 in flight").unwrap_err();
    assert_eq!(error, ConfigError::GuardWithoutWindow("jobs".into()));
}

#[tokio::test(start_paused = true)]
async fn without_redis_a_period_follows_the_clock_of_the_test() {
    let quota = Instance::in_memory().quota("week", "2/calendar week", Outage::Allow);
    assert_eq!(passed(&quota, &ana(), 3).await, 2);
    advance(quota.claim(&ana()).spend().await.unwrap_err().retry_after().unwrap()).await;
    let decision = quota.consume(&ana()).await;
    assert_eq!(decision.used(), Some(1));
    assert_eq!((decision.source(), decision.resets_in()), (Source::Local, Some(7 * 24 * HOUR)));
}

#[tokio::test(start_paused = true)]
async fn nobody_waits_for_a_period_that_will_have_ended_by_their_turn() {
    let quota = Instance::in_memory().calls;
    let claim = quota.claim(&ana()).rate(Rate::until(1, SystemTime::now() + 10 * MINUTE).unwrap());
    claim.clone().spend().await.unwrap();
    assert!(claim.wait(HOUR).now_or_never().is_some_and(|outcome| outcome.is_err()));
}
