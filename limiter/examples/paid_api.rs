//! A paid API. Each plan has calls a second, streams at a time and tokens a month, and what a call
//! costs in tokens is known only when its stream ends.
//!
//! Set `REDIS_URL` to share the limits between instances, and `LISTEN` to give each its own address.

use std::{collections::HashMap, env, error::Error, io, sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    body::Body,
    extract::{Path, State, rejection::StringRejection},
    http::{StatusCode, request::Parts},
    routing::{get, post},
};
use futures_util::{FutureExt, StreamExt, stream};
use limiter::http::{QuotaLayer, Usage};
use limiter::{Claim, Key, Limiter, Outage, Policy, Quota, Rate};
use tokio::{net::TcpListener, signal::ctrl_c, time::sleep};

/// By API key. Yours would come from a database.
const PLANS: &str = r#"{
    "expired": { "calls": "5/1s", "streams": "1 in flight", "tokens": "not included" },
    "basic": { "calls": "50/1s", "streams": "1 in flight", "tokens": "10000/calendar month" },
    "pro": { "calls": "500/1s", "streams": "9 in flight", "tokens": "90000/calendar month Asia/Tokyo" }
}"#;

/// The tokens that a call is charged until its real cost is known.
const ESTIMATE: u32 = 2000;

#[derive(serde::Deserialize)]
struct Plan {
    calls: Rate,
    streams: Rate,
    tokens: Rate,
}

struct Api {
    calls: Quota,
    streams: Quota,
    tokens: Quota,
    plans: HashMap<String, Plan>,
}

pub fn app(limiter: &Limiter) -> Result<Router, Box<dyn Error>> {
    let plans: HashMap<String, Plan> = serde_json::from_str(PLANS)?;
    let basic = &plans["basic"];
    // In an outage a burst of calls only costs us load, but streams and tokens cost money.
    let calls = limiter.quota(Policy::new("calls", basic.calls, Outage::Allow))?;
    let streams = limiter.quota(Policy::new("streams", basic.streams, Outage::LimitLocally))?;
    let tokens = limiter.quota(Policy::new("tokens", basic.tokens, Outage::LimitLocally))?;

    let api = Arc::new(Api { calls, streams, tokens, plans });
    let for_the_layer = Arc::clone(&api);
    let limits = QuotaLayer::from_async_fn(move |request| choose(for_the_layer.clone(), request));
    let routes = Router::new().route("/echo", post(echo).route_layer(limits));
    Ok(routes.route("/support/{api_key}", get(support)).with_state(api))
}

async fn choose(api: Arc<Api>, request: Parts) -> Result<Option<Claim>, StatusCode> {
    let api_key = request.headers.get("x-api-key").and_then(|key| key.to_str().ok());
    let api_key = api_key.ok_or(StatusCode::UNAUTHORIZED)?;
    let plan = api.plans.get(api_key).ok_or(StatusCode::UNAUTHORIZED)?;
    let customer = Key::hashed(api_key, "a customer");
    let call = api.calls.claim(&customer).rate(plan.calls);
    let stream = api.streams.claim(&customer).rate(plan.streams);
    let tokens = api.tokens.claim(&customer).rate(plan.tokens).cost(ESTIMATE);
    Ok(Some(call.and(stream).and(tokens)))
}

/// Streams the text back, ten words a second, at a token for each byte.
async fn echo(
    State(api): State<Arc<Api>>,
    usage: Extension<Usage>,
    text: Result<String, StringRejection>,
) -> Result<Body, StringRejection> {
    // The sum of what is added replaces the estimate. Starting it at 0 makes an empty answer free.
    usage.add(&api.tokens, 0);
    let words: Vec<String> = text?.split_inclusive(' ').map(String::from).collect();
    let words = stream::iter(words).then(|word| sleep(Duration::from_millis(100)).map(|()| word));
    Ok(Body::from_stream(words.map(move |word| {
        usage.add(&api.tokens, word.len() as u32);
        Ok::<_, io::Error>(word)
    })))
}

/// What a customer has used, at their own rate. Yours would be behind a sign-in for staff.
async fn support(api: State<Arc<Api>>, api_key: Path<String>) -> Result<String, StatusCode> {
    let plan = api.plans.get(&*api_key).ok_or(StatusCode::NOT_FOUND)?;
    let claim = api.tokens.claim(&Key::hashed(&api_key, "a customer")).rate(plan.tokens);
    let shown = claim.show().await.or(Err(StatusCode::SERVICE_UNAVAILABLE))?;
    let (_, decision) = shown[0];
    Ok(format!("{} used of {}\n", decision.used().unwrap_or(0), plan.tokens))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let limiter = match env::var("REDIS_URL") {
        Ok(url) => Limiter::builder().redis(url).start()?,
        Err(_) => Limiter::builder().start()?,
    };
    let address = env::var("LISTEN").unwrap_or("127.0.0.1:8080".into());
    let listener = TcpListener::bind(&address).await?;
    println!("try: curl -iN -H 'x-api-key: basic' -d 'some words to send back' {address}/echo");
    axum::serve(listener, app(&limiter)?).with_graceful_shutdown(ctrl_c().map(drop)).await?;
    // The last streams may still be settling.
    Ok(limiter.flush(Duration::from_secs(5)).await?)
}
