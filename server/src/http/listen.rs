//! The loop that accepts HTTP connections. It replaces `axum::serve`, which has no bound on
//! connections, and no timeout for a request's headers or for open connections at shutdown.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use anyhow::Context;
use axum::{Router, extract::ConnectInfo, http::Request, response::Response, serve::Listener};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
};
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::connections::{Connections, Idleness};

/// The size of a connection's buffer, which must hold all of a request's headers. Longer ones get a 431.
const MOST_BYTES_OF_HEADERS: usize = 32 * 1024;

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
    let (shutdown, mut connections) = (GracefulShutdown::new(), Connections::default());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(idle).max_buf_size(MOST_BYTES_OF_HEADERS);

    while let Some((stream, peer)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await
    {
        // If this call fails, the socket is already closed, and hyper will notice that.
        let _ = stream.set_nodelay(true);
        let idleness = Idleness::from_now();
        let service = service_fn({
            let (routes, idleness) = (routes.clone(), idleness.clone());
            move |request| answer(routes.clone(), peer, idleness.clone(), request)
        });
        let task =
            tokio::spawn(shutdown.watch(http.serve_connection(TokioIo::new(stream), service)));
        connections.add(peer.ip(), task.abort_handle(), idleness);
    }
    drop(listener);
    let _ = timeout(grace, shutdown.shutdown()).await;
}

/// The connection stays idle until `load_shedder.rs` has read the request's body and given it a place.
async fn answer(
    routes: Router,
    peer: SocketAddr,
    idleness: Idleness,
    mut request: Request<Incoming>,
) -> Result<Response, Infallible> {
    idleness.mark_idle();
    request.extensions_mut().insert(ConnectInfo(peer));
    request.extensions_mut().insert(idleness.clone());
    let response = routes.oneshot(request).await;
    idleness.mark_idle();
    response
}
