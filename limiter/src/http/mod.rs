//! Limits for an axum application.
//!
//! [`QuotaLayer`] spends from a quota for each request, adds the rate-limit headers, and answers
//! 429 itself. Behind a reverse proxy, put a [`ClientIpLayer`] outside it.
//!
//! Both need the peer's address, so serve the router with
//! `into_make_service_with_connect_info::<SocketAddr>()`.
//!
//! ```
//! use axum::{Router, routing::get};
//! use limiter::http::{ClientIpLayer, QuotaLayer};
//! use limiter::{Limiter, Outage, Policy};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), limiter::ConfigError> {
//! let limiter = Limiter::builder().start()?;
//! let calls = limiter.quota(Policy::new("api", "100/1m".parse()?, Outage::Allow))?;
//!
//! let app: Router = Router::new()
//!     .route("/", get(|| async { "hello" }))
//!     .layer(QuotaLayer::new(calls))
//!     .layer(ClientIpLayer::new(&limiter, "10.0.0.0/8".parse()?));
//! # Ok(())
//! # }
//! ```

mod client_ip;
mod headers;
mod proxies;
mod quota_layer;

use std::net::{IpAddr, SocketAddr};

use axum::{extract::ConnectInfo, http::Extensions};

pub use self::{
    client_ip::{ClientIp, ClientIpLayer, ClientIpService},
    proxies::TrustedProxies,
    quota_layer::{QuotaLayer, QuotaService},
};

fn peer(extensions: &Extensions) -> Option<IpAddr> {
    let ConnectInfo(address) = extensions.get::<ConnectInfo<SocketAddr>>()?;
    Some(address.ip().to_canonical())
}
