//! A plain axum application, at five requests a minute for each client address.
//!
//! Set `REDIS_URL` to share the count between instances.

use std::net::SocketAddr;

use axum::{Router, routing::get};
use limiter::{Limiter, Outage, Policy, http::QuotaLayer};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let limiter = match std::env::var("REDIS_URL") {
        Ok(url) => Limiter::builder().redis(url).start()?,
        Err(_) => Limiter::builder().start()?,
    };
    let calls = limiter.quota(Policy::new("api", "5/1m".parse()?, Outage::Allow))?;

    let app = Router::new()
        .route("/", get(|| async { "hello\n" }))
        .layer(QuotaLayer::new(calls))
        .into_make_service_with_connect_info::<SocketAddr>();

    let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
    println!("try, six times: curl -i http://127.0.0.1:8080");
    Ok(axum::serve(listener, app).await?)
}
