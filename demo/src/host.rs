use std::sync::Arc;

use async_trait::async_trait;
use axum::{
    http::{StatusCode, request::Parts},
    response::Response,
};
use leptos::children::ViewFnOnce;
use limiter::http::ClientIp;

/// What the demo needs from the server in which it runs.
#[async_trait]
pub trait Host: Send + Sync {
    /// Renders a page in the site's shell, for the sender of `request`.
    async fn show(&self, request: Parts, page: ViewFnOnce) -> Response;

    /// The site's error page.
    fn error(&self, status: StatusCode, detail: &str) -> Response;

    /// Lifts all limits from this address and from the demo's accounts.
    async fn unlock(&self, visitor: ClientIp) -> anyhow::Result<()>;

    /// Adds an account with the demo's password to one of the lab's databases. Returns the `Cookie` header of a
    /// browser that is signed in to it. Signing up over HTTP would spend from the limits that the lab measures.
    async fn add_user(
        &self,
        database_url: &str,
        email: &str,
        from: ClientIp,
    ) -> anyhow::Result<String>;
}

pub(crate) type SharedHost = Arc<dyn Host>;
