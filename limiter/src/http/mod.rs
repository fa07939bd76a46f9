//! Limits for an axum application or a tonic server.
//!
//! [`QuotaLayer`] spends from a quota for each request, adds the rate-limit headers, and answers
//! 429 itself. Behind a reverse proxy, put a [`ClientIpLayer`] outside it. A handler settles the
//! layer's charge through [`Usage`]. A handler that decides for itself can return a [`Refusal`](crate::Refusal), and call [`write_headers`].
//!
//! Both layers need the peer's address, so serve an axum router with
//! `into_make_service_with_connect_info::<SocketAddr>()`. A tonic server gives the address by itself.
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
//!
//! If browsers call you from another origin, put tower-http's `CorsLayer` outside the limit:
//!
//! ```
//! use axum::{Router, http::HeaderValue, http::header::{AUTHORIZATION, CONTENT_TYPE}};
//! use limiter::http::QuotaLayer;
//! use tower_http::cors::{Any, CorsLayer};
//!
//! fn protect(app: Router, limit: QuotaLayer) -> Router {
//!     let origin = HeaderValue::from_static("https://app.example.com");
//!     let cors = CorsLayer::new().allow_origin(origin).allow_methods(Any);
//!     let cors = cors.allow_headers([AUTHORIZATION, CONTENT_TYPE]);
//!     // Scripts can read `Retry-After` and the rate-limit headers only if they are exposed.
//!     app.layer(limit).layer(cors.expose_headers(Any))
//! }
//! ```

mod bill;
mod client_ip;
mod forwarded;
mod headers;
mod problem;
mod proxies;
mod quota_layer;
mod usage;

pub use self::{
    bill::Settlement,
    client_ip::{ClientIp, ClientIpLayer, ClientIpService, client_key},
    headers::write_headers,
    problem::too_many_requests,
    proxies::TrustedProxies,
    quota_layer::{QuotaLayer, QuotaService},
    usage::Usage,
};
