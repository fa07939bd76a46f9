//! A paid API. Each plan has calls a second, streams at a time and tokens a month, and what a call
//! costs in tokens is known only when its stream ends.
//!
//! Run it with `--features sqlite`. `REDIS_URL`, `DATABASE_URL` and `LISTEN` override the defaults.

use std::{collections::HashMap, env, error::Error, io, sync::Arc, sync::OnceLock, time::Duration};

use axum::http::{StatusCode, request::Parts};
use axum::{Extension, Router, body::Body, extract::Path, extract::State, routing};
use futures_util::{FutureExt, StreamExt, future::select, stream};
use limiter::http::{QuotaLayer, Usage};
use limiter::{Claim, Key, Limiter, Outage, Policy, Quota, Rate};
use tokio::signal::unix::{SignalKind, signal};
use tokio::{net::TcpListener, time::Instant, time::sleep};

/// Each API key with its customer, and each customer's plan. Yours would come from a database.
const API_KEYS: [(&str, &str); 3] = [("key-1", "acme"), ("key-2", "acme"), ("key-3", "globex")];
const PLANS: &str = r#"{
    "acme": { "calls": "50/1s", "streams": "1 in flight", "tokens": "10000/calendar month" },
    "globex": { "calls": "500/1s", "streams": "9 in flight", "tokens": "90000/calendar month Asia/Tokyo" }
}"#;
/// The tokens that a call is charged until its real cost is known.
const ESTIMATE: u32 = 2000;
/// How long streams may go on after SIGTERM. Keep it below the time after which your platform kills.
const GRACE: Duration = Duration::from_secs(5);

/// When the process was told to stop, if it has been.
type StopTime = Arc<OnceLock<Instant>>;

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
    stopped_at: StopTime,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let setting = |name, default: &str| env::var(name).unwrap_or(default.into());
    let limiter = Limiter::builder()
        .redis(setting("REDIS_URL", "redis://127.0.0.1:6379"))
        // With this line a month counts in the database, so a Redis that restarts empty does not lose it.
        .database(setting("DATABASE_URL", "sqlite://limits.db"))
        .start()?;
    let stopped_at = StopTime::default();
    let app = app(&limiter, Arc::clone(&stopped_at))?;
    limiter.ready().await?;

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = async move {
        select(terminate.recv().boxed(), interrupt.recv().boxed()).await;
        stopped_at.get_or_init(Instant::now);
    };
    let listener = TcpListener::bind(setting("LISTEN", "127.0.0.1:8080")).await?;
    println!("try: curl -iN -H 'x-api-key: key-1' -d 'some words' {}/echo", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(stop).await?;
    // The last streams may still be settling.
    Ok(limiter.shut_down(Duration::from_secs(2)).await?)
}

pub fn app(limiter: &Limiter, stopped_at: StopTime) -> Result<Router, Box<dyn Error>> {
    let plans: HashMap<String, Plan> = serde_json::from_str(PLANS)?;
    // Each claim brings its own rate. A policy's rate decides which store it counts in.
    let usual = &plans["acme"];
    // In an outage a burst of calls only costs us load, but streams and tokens cost money.
    let calls = limiter.quota(Policy::new("calls", usual.calls, Outage::Allow))?;
    let streams = limiter.quota(Policy::new("streams", usual.streams, Outage::LimitLocally))?;
    let tokens = limiter.quota(Policy::new("tokens", usual.tokens, Outage::LimitLocally))?;

    let api = Arc::new(Api { calls, streams, tokens, plans, stopped_at });
    let for_the_layer = Arc::clone(&api);
    let limits = QuotaLayer::from_async_fn(move |request| choose(for_the_layer.clone(), request));
    let routes = Router::new().route("/echo", routing::post(echo).route_layer(limits));
    Ok(routes.route("/support/{customer}", routing::get(support)).with_state(api))
}

async fn choose(api: Arc<Api>, request: Parts) -> Result<Option<Claim>, StatusCode> {
    let api_key = request.headers.get("x-api-key").ok_or(StatusCode::UNAUTHORIZED)?;
    let (_, id) = API_KEYS.iter().find(|row| api_key == row.0).ok_or(StatusCode::UNAUTHORIZED)?;
    // The counts are the customer's, so a new API key does not start a new month.
    let (customer, plan) = (Key::new(id), &api.plans[*id]);
    let call = api.calls.claim(&customer).rate(plan.calls);
    let stream = api.streams.claim(&customer).rate(plan.streams);
    let tokens = api.tokens.claim(&customer).rate(plan.tokens).cost(ESTIMATE);
    Ok(Some(call.and(stream).and(tokens)))
}

/// Streams the text back, ten words a second, at a token for each byte.
async fn echo(State(api): State<Arc<Api>>, usage: Extension<Usage>, text: String) -> Body {
    // The sum of what is added replaces the estimate. Starting it at 0 makes an empty answer free.
    usage.add(&api.tokens, 0);
    let words: Vec<String> = text.split_inclusive(' ').map(String::from).collect();
    let words = stream::iter(words).then(|word| sleep(Duration::from_millis(100)).map(|()| word));
    Body::from_stream(words.map(move |word| {
        // A stream that we cut is settled. If the platform killed us, its estimate would stay charged.
        if api.stopped_at.get().is_some_and(|stopped_at| stopped_at.elapsed() > GRACE) {
            return Err(io::Error::other("the server is stopping"));
        }
        usage.add(&api.tokens, word.len() as u32);
        Ok(word)
    }))
}

/// What a customer has used, at their own rate. Yours would be behind a sign-in for staff.
async fn support(api: State<Arc<Api>>, Path(id): Path<String>) -> Result<String, StatusCode> {
    let plan = api.plans.get(&id).ok_or(StatusCode::NOT_FOUND)?;
    let shown = api.tokens.with_rate(plan.tokens).show(&Key::new(id)).await;
    let used = shown.or(Err(StatusCode::SERVICE_UNAVAILABLE))?.used().unwrap_or(0);
    Ok(format!("{used} used of {}\n", plan.tokens))
}
