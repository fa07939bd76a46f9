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
