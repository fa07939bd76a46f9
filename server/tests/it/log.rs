//! The log, on a pipe whose reader has stopped.

use std::io::{PipeReader, read_to_string};

use futures_util::future::join_all;
use tokio::{net::TcpStream, task::spawn_blocking, time::timeout};

use crate::support::*;

/// A server that logs a line for each request.
async fn on_a_pipe(world: &World) -> (Server, PipeReader) {
    let settings = [("RUST_LOG", "info,catraca::request=debug"), ("API_LIMIT", "1/1h")];
    Server::start_on_a_pipe(world.serve_command(&settings)).await
}

/// Makes 500 requests, whose lines are more than a pipe holds.
async fn fill_a_pipe(client: &Client) {
    for _ in 0..50 {
        let replies = join_all((0..10).map(|_| client.get("/healthz"))).await;
        assert!(replies.iter().all(|reply| reply.status == 200));
    }
}

#[tokio::test]
async fn a_log_that_nobody_reads_holds_up_neither_requests_nor_the_limiter_nor_shutdown() {
    let world = World::new().await;
    let (mut server, _unread) = on_a_pipe(&world).await;
    let office = server.client(OFFICE);
    let overflows = async || {
        fill_a_pipe(&office).await;
        server.metric("log_lines_dropped_total", &[]).await > 0
    };
    until("lines are dropped", overflows).await;

    // The limiter's own thread logs this refusal, and must still reach Redis afterwards.
    assert_eq!([office.call_api().await.status, office.call_api().await.status], [200, 429]);
    let is_logged = async || server.metric("events_total", &["violation"]).await == 1;
    until("the refusal is reported", is_logged).await;
    assert_eq!(server.stranger().sign_in(ANA).await, 303);
    server.assert_nothing_fell_back().await;
    assert!(server.stop().await.success());
}

#[tokio::test]
async fn lines_that_are_waiting_at_shutdown_are_all_written() {
    let world = World::new().await;
    let (mut server, pipe) = on_a_pipe(&world).await;
    fill_a_pipe(&server.stranger()).await;

    server.signal(chaos::Signal::TERM);
    until("it has stopped serving", async || TcpStream::connect(server.address()).await.is_err())
        .await;
    let reading = timeout(chaos::PATIENCE, spawn_blocking(|| read_to_string(pipe)));
    let log = reading.await.unwrap().unwrap().unwrap();
    assert_eq!(log.matches("a request was answered").count(), 500);
    assert!(log.contains(r#""message":"stopped""#));
}

#[tokio::test]
async fn lines_for_a_reader_that_has_gone_are_counted_as_dropped() {
    let world = World::new().await;
    let (server, pipe) = on_a_pipe(&world).await;
    drop(pipe);
    assert_eq!(server.stranger().get("/healthz").await.status, 200);
    until("it is counted", async || server.metric("log_lines_dropped_total", &[]).await > 0).await;
}
