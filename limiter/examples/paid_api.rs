//! A paid API: plans, a limit for each second and one for each day, and a cost that is known only
//! once the work is done.
//!
//! Set `REDIS_URL` to share the counts between instances.

use std::{collections::HashMap, error::Error, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use limiter::{ConfigError, Key, Limiter, Outage, Policy, Quota, Rate, http::write_headers};

/// The most that one call is expected to cost.
const ESTIMATE: u32 = 2000;

struct Api {
    calls: Quota,
    tokens: Quota,
    /// By API key. Yours would come from a database.
    plans: HashMap<&'static str, Plan>,
}

struct Plan {
    calls: Rate,
    tokens: Rate,
}

pub fn app(limiter: &Limiter) -> Result<Router, ConfigError> {
    let free = Plan { calls: "2/1s burst 5".parse()?, tokens: "10000/1d".parse()? };
    let pro = Plan { calls: "50/1s burst 100".parse()?, tokens: "100000/1d".parse()? };
    // In an outage a burst of calls only costs us load, but tokens cost money.
    let calls = limiter.quota(Policy::new("calls", free.calls, Outage::Allow))?;
    let tokens = limiter.quota(Policy::new("tokens", free.tokens, Outage::LimitLocally))?;

    let api = Api { calls, tokens, plans: [("free-key", free), ("pro-key", pro)].into() };
    Ok(Router::new().route("/summarise", post(summarise)).with_state(Arc::new(api)))
}

async fn summarise(State(api): State<Arc<Api>>, headers: HeaderMap, text: String) -> Response {
    let api_key = headers.get("x-api-key").and_then(|key| key.to_str().ok()).unwrap_or_default();
    let Some(plan) = api.plans.get(api_key) else {
        return StatusCode::UNAUTHORIZED.into_response();
    };
    let customer = Key::hashed(api_key, "a customer");
    let tokens = api.tokens.claim(&customer).rate(plan.tokens).cost(ESTIMATE);
    let charge = match api.calls.claim(&customer).rate(plan.calls).and(tokens).spend().await {
        Ok(charge) => charge,
        Err(refusal) => return refusal.into_response(),
    };
    let mut budget = HeaderMap::new();
    write_headers(charge.decisions(), &mut budget);

    // The work: a token for each word.
    match text.split_whitespace().count().try_into() {
        Ok(used @ 1..) => {
            charge.settle(used).await;
            (budget, format!("{used} words\n")).into_response()
        }
        _ => {
            charge.refund().await;
            (StatusCode::UNPROCESSABLE_ENTITY, budget, "nothing to summarise\n").into_response()
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let limiter = match std::env::var("REDIS_URL") {
        Ok(url) => Limiter::builder().redis(url).start()?,
        Err(_) => Limiter::builder().start()?,
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
    println!("try: curl -i -H 'x-api-key: free-key' -d 'some text' 127.0.0.1:8080/summarise");
    Ok(axum::serve(listener, app(&limiter)?).await?)
}
