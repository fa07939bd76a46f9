//! The loop that accepts HTTP connections. It replaces `axum::serve`, which has no timeout for a
//! request's headers, and none for open connections at shutdown.

use std::{net::SocketAddr, time::Duration};

use anyhow::Context;
use axum::{Router, extract::ConnectInfo, http::Request, serve::Listener};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
};
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

pub async fn bind(address: SocketAddr, setting: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot use {address} for {setting}"))
}

/// Serves `routes` until `stop` is cancelled, then waits up to `grace` for running requests. A
/// connection is closed if the headers of its next request do not arrive within `idle`.
pub async fn serve(
    mut listener: TcpListener,
    routes: Router,
    idle: Duration,
    stop: CancellationToken,
    grace: Duration,
) {
    let connections = GracefulShutdown::new();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(idle).max_buf_size(64 * 1024);

    while let Some((stream, peer)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await
    {
        // If this call fails, the socket is already closed, and hyper will notice that.
        let _ = stream.set_nodelay(true);
        let routes = routes.clone();
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            routes.clone().oneshot(request)
        });
        tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(stream), service)));
    }
    drop(listener);
    let _ = timeout(grace, connections.shutdown()).await;
}
