//! The smooth rate, on a fake clock.

use std::{num::NonZeroU32, time::Duration};

use fastrand::Rng;
use governor::{
    RateLimiter,
    clock::{Clock, FakeRelativeClock},
};
use limiter::Outage;
use tokio::time::advance;

use crate::support::{Instance, ana, passed};

#[tokio::test(start_paused = true)]
async fn there_is_no_window_edge() {
    let quota = Instance::in_memory().quota("smooth", "100/2s burst 10", Outage::Allow);
    assert_eq!(passed(&quota, &ana(), 1).await, 1);
    advance(Duration::from_millis(1900)).await;
    assert_eq!(passed(&quota, &ana(), 200).await, 10);
    advance(Duration::from_millis(200)).await;
    assert_eq!(passed(&quota, &ana(), 200).await, 10);
}

/// governor keeps whole nanoseconds between points, so these rates divide evenly.
#[tokio::test(start_paused = true)]
async fn it_answers_as_governor_does() {
    let mut rng = Rng::with_seed(chaos::seed());
    for (limit, window) in [(1, 86_400), (5, 3600), (100, 60), (50, 1), (1_000_000, 1)] {
        let (burst, period) = (rng.u32(1..=20), Duration::from_secs(window) / limit);
        let ours = Instance::in_memory().quota(
            "q",
            &format!("{limit}/{window}s burst {burst}"),
            Outage::Allow,
        );
        let clock = FakeRelativeClock::default();
        let rate =
            governor::Quota::with_period(period).unwrap().allow_burst(burst.try_into().unwrap());
        let oracle = RateLimiter::direct_with_clock(rate, clock.clone());

        for _ in 0..3000 {
            let pause =
                Duration::from_micros(rng.u64(..=3 * period.as_micros() as u64) * rng.u64(..3));
            advance(pause).await;
            clock.advance(pause);
            let cost = rng.u32(1..=burst + 1);

            let expected = match oracle.check_n(NonZeroU32::new(cost).unwrap()) {
                Ok(Ok(())) => Ok(()),
                Ok(Err(not_until)) => {
                    Err(Some(not_until.wait_time_from(clock.now()).as_micros().div_ceil(1000)))
                }
                Err(_) => Err(None),
            };
            let got = ours.claim(&ana()).cost(cost).spend().await;
            let got =
                got.map(drop).map_err(|refusal| refusal.retry_after().map(|wait| wait.as_millis()));
            assert_eq!(got, expected, "{cost} of {limit}/{window}s burst {burst}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn rates_that_do_not_divide_evenly_do_not_drift() {
    for (limit, window, tick) in [(7, 86_400, 3_600_000_000), (3, 1, 100_000), (999_983, 1, 7)] {
        let rate = format!("{limit}/{window}s burst 10");
        let quota = Instance::in_memory().quota("q", &rate, Outage::Allow);
        let mut total = u64::from(passed(&quota, &ana(), 11).await);
        for ticks in 1..=10_000 {
            advance(Duration::from_micros(tick)).await;
            while quota.consume(&ana()).await.is_allowed() {
                total += 1;
            }
            assert_eq!(total, 10 + ticks * tick * limit / (window * 1_000_000), "{rate}");
        }
    }
}

/// What is in Redis outlives a deployment. These values must stay readable.
#[tokio::test]
async fn a_record_in_the_format_g1_is_read_whole() {
    let redis = chaos::Redis::start().await.unwrap();
    let three_points = r#"{"bucket":{"began":4000000000000000,"at":4000000000000000,
        "level":180000000,"drained":0,"refunded":0,"limit":1,"window":60000},
        "revision":{"number":1,"reconciled":0,"expires":4000000000000}}"#;
    redis.expect_ok(&["SET", "limiter:g1:q:ana", three_points, "EX", "3600"]).await.unwrap();
    let quota = Instance::on(&redis.url()).quota("q", "1/1m burst 5", Outage::Allow);
    assert_eq!(passed(&quota, &ana(), 5).await, 2);
}

#[tokio::test]
async fn a_packed_bucket_in_the_format_g1_is_read_whole() {
    let redis = chaos::Redis::start().await.unwrap();
    let three_points = "struct.pack('<c1dddddddd', 'b', 4e15, 4e15, 18e7, 0, 0, 1, 6e4, 4.1e12)";
    let set = format!("return redis.call('SET', KEYS[1], {three_points}, 'EX', 3600)");
    redis.expect_ok(&["EVAL", &set, "1", "limiter:g1:q:ana"]).await.unwrap();
    let quota = Instance::on(&redis.url()).quota("q", "1/1m burst 5", Outage::Allow);
    assert_eq!(passed(&quota, &ana(), 5).await, 2);
}
