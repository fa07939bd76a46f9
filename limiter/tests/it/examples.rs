//! The examples, each on two instances of a Redis that is killed in the middle.

#[expect(dead_code, reason = "its `main` is not run here")]
#[path = "../../examples/paced_worker.rs"]
mod paced_worker;
#[expect(dead_code, reason = "its `main` is not run here")]
#[path = "../../examples/paid_api.rs"]
mod paid_api;

use std::{cell::RefCell, time::Instant};

use axum::{Router, body::Body, http::Request, response::Response};
use chaos::{PATIENCE, Redis, until};
use futures_util::future::try_join_all;
use limiter::{Builder, Health, Limiter};
use tower::ServiceExt;

fn on(redis: &Redis) -> Builder {
    Limiter::builder().redis(redis.url()).timeout(PATIENCE)
}

async fn summarise(app: &Router, api_key: &str, words: usize) -> Response {
    let request = Request::post("/summarise").header("x-api-key", api_key);
    app.clone().oneshot(request.body(Body::from("word ".repeat(words))).unwrap()).await.unwrap()
}

fn budget(response: &Response) -> &str {
    response.headers()["ratelimit"].to_str().unwrap()
}

#[tokio::test]
async fn the_paid_api_settles_across_instances_and_keeps_its_daily_limit_without_redis() {
    let mut redis = Redis::start().await.unwrap();
    let limiters = [(); 2].map(|()| on(&redis).start().unwrap());
    let [first, second] = limiters.each_ref().map(|limiter| paid_api::app(limiter).unwrap());

    // Each answer shows the budget with its own estimate of 2,000 taken off.
    for (app, words, status, left) in [
        (&first, 300, 200, 8000),
        (&second, 0, 422, 7700),
        (&first, 2600, 200, 7700),
        (&second, 100, 200, 5100),
    ] {
        let response = summarise(app, "free-key", words).await;
        assert_eq!(response.status(), status);
        assert!(budget(&response).contains(&format!(r#""tokens";r={left};"#)), "{response:?}");
    }
    let pro = summarise(&first, "pro-key", 1).await;
    assert!(budget(&pro).contains(r#""calls";r=99;"#) && budget(&pro).contains("r=98000"));
    let too_fast = async || {
        let response = summarise(&second, "pro-key", 1).await;
        response.status() == 429 && budget(&response).starts_with(r#""calls";r=0;"#)
    };
    let mut calls = 0;
    while !too_fast().await {
        calls += 1;
    }
    assert!(calls >= 99);

    redis.kill();
    let mut statuses = Vec::new();
    for _ in 0..5 {
        statuses.push(summarise(&second, "free-key", 1500).await.status().as_u16());
    }
    assert_eq!(statuses, [200, 200, 200, 200, 429], "7,000 were left");

    let down = async || limiters.iter().all(|limiter| limiter.health() == Health::Down);
    until("both breakers open", down).await.unwrap();
    redis.restart_empty().await.unwrap();
    let is_told = async || budget(&summarise(&first, "free-key", 0).await).contains("r=1000;");
    until("the other instance learns what was spent", is_told).await.unwrap();
}

#[tokio::test]
async fn paced_workers_keep_to_the_vendors_rate_through_an_outage() {
    let redis = RefCell::new(Redis::start().await.unwrap());
    let workers = [(); 2]
        .map(|()| paced_worker::vendor_quota(on(&redis.borrow()), 2.try_into().unwrap()).unwrap());

    let (start, calls) = (Instant::now(), RefCell::new(0_u32));
    let call_the_vendor = |_| {
        *calls.borrow_mut() += 1;
        // A slow machine only makes this easier to meet. The outage adds one turn for each worker.
        let allowed = 3.0 + 2.0 + 50.0 * start.elapsed().as_secs_f64();
        assert!(f64::from(*calls.borrow()) <= allowed, "{calls:?} in {:?}", start.elapsed());
        if *calls.borrow() == 50 {
            redis.borrow_mut().kill();
        }
    };
    try_join_all(workers.iter().map(|vendor| paced_worker::work(vendor, 60, call_the_vendor)))
        .await
        .unwrap();
    assert_eq!(calls.into_inner(), 120);
}
