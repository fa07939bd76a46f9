//! The example of workers that share a vendor's rate.

#[expect(dead_code, reason = "its `main` is not run here")]
#[path = "../../examples/paced_worker.rs"]
mod example;

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use chaos::{PATIENCE, Redis};
use futures_util::future::try_join_all;
use limiter::{Builder, Limiter};

fn on(redis: &Redis) -> Builder {
    Limiter::builder().redis(redis.url()).timeout(PATIENCE)
}

#[tokio::test(start_paused = true)]
async fn the_vendor_sees_at_most_50_calls_in_any_second() {
    let vendor = example::vendor_quota(Limiter::builder(), 3.try_into().unwrap()).unwrap();
    let mut times = Vec::new();
    example::work(&vendor, 200, |_| times.push(tokio::time::Instant::now())).await.unwrap();
    assert!(times.windows(51).all(|calls| calls[50] - calls[0] > Duration::from_secs(1)));
}

#[tokio::test]
async fn paced_workers_keep_to_the_vendors_rate_through_an_outage() {
    let redis = RefCell::new(Redis::start().await.unwrap());
    let workers = [(); 2]
        .map(|()| example::vendor_quota(on(&redis.borrow()), 2.try_into().unwrap()).unwrap());

    let (start, calls) = (Instant::now(), RefCell::new(0_u32));
    let call_the_vendor = |_| {
        *calls.borrow_mut() += 1;
        // A slow machine only makes this easier to meet. The outage adds one turn for each worker.
        let allowed = 3.0 + 2.0 + 44.0 * start.elapsed().as_secs_f64();
        assert!(f64::from(*calls.borrow()) <= allowed, "{calls:?} in {:?}", start.elapsed());
        if *calls.borrow() == 50 {
            redis.borrow_mut().kill();
        }
    };
    try_join_all(workers.iter().map(|vendor| example::work(vendor, 60, call_the_vendor)))
        .await
        .unwrap();
    assert_eq!(calls.into_inner(), 120);
}
