//! The example of a paid API, over real sockets.

#[expect(dead_code, reason = "its `main` runs as a program of its own")]
#[path = "../../examples/paid_api.rs"]
mod example;

use std::{
    env,
    net::SocketAddr,
    process::{Command, Stdio},
    time::{Duration, UNIX_EPOCH},
};

use chaos::{PATIENCE, Port, Process, Redis, Signal, until};
use limiter::{Health, Limiter};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use crate::support::{redis_at, time};

/// An instance in this process, whose calls to Redis never time out.
async fn serve(redis: &Redis) -> (SocketAddr, Limiter) {
    let limiter = Limiter::builder().redis(redis.url()).timeout(PATIENCE).start().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, example::app(&limiter).unwrap()).into_future());
    (address, limiter)
}

/// An instance that is a process of its own. `cargo test` builds the examples beside the tests.
async fn spawn(redis: &Redis, port: &Port) -> (SocketAddr, Process) {
    let program = env::current_exe().unwrap().with_file_name("../examples/paid_api");
    let address: SocketAddr = format!("127.0.0.1:{port}").parse().unwrap();
    let mut command = Command::new(program);
    command.env("REDIS_URL", redis.url()).env("LISTEN", address.to_string()).stdout(Stdio::null());
    let process = Process::spawn(&mut command).unwrap();
    until("it listens", async || TcpStream::connect(address).await.is_ok()).await.unwrap();
    until("it has Redis", async || used(address, "basic").await.is_some()).await.unwrap();
    (address, process)
}

/// A response that is being read. Dropping it hangs up.
struct Call {
    socket: TcpStream,
    received: String,
}

impl Call {
    async fn send(server: SocketAddr, target: &str, api_key: &str, body: impl AsRef<[u8]>) -> Self {
        let mut socket = TcpStream::connect(server).await.unwrap();
        let length = body.as_ref().len();
        let headers =
            format!("connection: close\r\nx-api-key: {api_key}\r\ncontent-length: {length}");
        let request = format!("{target} HTTP/1.1\r\nhost: example\r\n{headers}\r\n\r\n");
        socket.write_all(&[request.as_bytes(), body.as_ref()].concat()).await.unwrap();
        Self { socket, received: String::new() }
    }

    /// Starts a stream that would run for a quarter of an hour, and reads its first word.
    async fn long_stream(server: SocketAddr) -> Self {
        let mut call = Self::send(server, "POST /echo", "basic", "word ".repeat(9000)).await;
        while !call.received.contains("word") {
            let byte = timeout(PATIENCE, call.socket.read_u8()).await.unwrap();
            call.received.push(byte.expect(&call.received).into());
        }
        call
    }

    async fn read_to_end(mut self) -> String {
        timeout(PATIENCE, self.socket.read_to_string(&mut self.received)).await.unwrap().unwrap();
        self.received
    }
}

/// Spends so many tokens, and returns the whole response.
async fn echo(server: SocketAddr, api_key: &str, tokens: usize) -> String {
    Call::send(server, "POST /echo", api_key, "x".repeat(tokens)).await.read_to_end().await
}

/// The tokens that support sees as used. `None` while Redis is down.
async fn used(server: SocketAddr, api_key: &str) -> Option<u32> {
    let page = Call::send(server, &format!("GET /support/{api_key}"), "", "").await;
    let page = page.read_to_end().await;
    page.lines().last()?.split(' ').next()?.parse().ok()
}

async fn until_used(server: SocketAddr, tokens: u32) {
    let is_shown = async || used(server, "basic").await == Some(tokens);
    until(&format!("{tokens} tokens are used"), is_shown).await.unwrap();
}

async fn until_served(server: SocketAddr) {
    let is_served = async || echo(server, "basic", 0).await.starts_with("HTTP/1.1 200");
    until("a call is served", is_served).await.unwrap();
}

#[track_caller]
fn assert_has(response: &str, text: &str) {
    assert!(response.contains(text), "expected {text:?} in {response}");
}

#[tokio::test]
async fn two_instances_bill_what_was_sent_up_to_a_hang_up_and_start_afresh_each_month() {
    let redis = redis_at("2040-01-31T12:00:00Z").await;
    let (first, first_limiter) = serve(&redis).await;
    let (second, _) = serve(&redis).await;
    assert_has(&echo(first, "stranger", 1).await, "HTTP/1.1 401");
    assert_has(&echo(first, "expired", 1).await, "HTTP/1.1 403");

    assert_has(
        &Call::send(first, "GET /echo", "basic", "").await.read_to_end().await,
        "HTTP/1.1 405",
    );
    assert_has(
        &Call::send(first, "POST /echo", "basic", b"\xff").await.read_to_end().await,
        "HTTP/1.1 400",
    );

    let stream = Call::long_stream(first).await;
    assert_eq!(used(second, "basic").await, Some(2000), "the estimate");
    assert_has(&echo(second, "basic", 1).await, r#""violated-policies":["streams"]"#);
    assert_has(&echo(second, "pro", 40).await, "x-ratelimit-limit: 500\r\n");

    drop(stream);
    until_served(second).await;
    first_limiter.flush(PATIENCE).await.unwrap();
    until("it is settled", async || used(second, "basic").await < Some(2000)).await.unwrap();
    let sent = used(second, "basic").await.unwrap();
    assert!(sent > 0 && sent.is_multiple_of(5), "{sent} tokens for whole words");

    assert_has(&echo(second, "basic", 12_000).await, "HTTP/1.1 200");
    until_used(first, sent + 12_000).await;
    assert_has(&echo(first, "basic", 1).await, "10000/calendar month is spent");

    // The month has ended in Tokyo, and not in UTC.
    redis.set_clock(time("2040-01-31T15:00:00Z")).unwrap();
    assert_eq!(
        (used(first, "pro").await, used(first, "basic").await),
        (Some(0), Some(sent + 12_000))
    );
    redis.set_clock(time("2040-02-01T00:00:00Z")).unwrap();
    until_served(first).await;
    until_used(second, 0).await;
}

#[tokio::test]
async fn the_place_of_a_killed_instance_lapses_and_an_instance_that_is_stopped_settles_first() {
    let redis = redis_at("2040-01-15T12:00:00Z").await;
    let (survivor, _) = serve(&redis).await;
    let port = Port::claim().unwrap();
    let (doomed, mut process) = spawn(&redis, &port).await;
    let _stream = Call::long_stream(doomed).await;
    until_used(survivor, 2000).await;
    let is_in_redis = async || redis.says(&["KEYS", "limiter:r2:*"], "streams").await;
    until("Redis has the place", is_in_redis).await.unwrap();

    process.signal(Signal::KILL).unwrap();
    until("it is dead", async || process.exit_status().unwrap().is_some()).await.unwrap();
    assert_has(&echo(survivor, "basic", 0).await, r#""violated-policies":["streams"]"#);
    let now: u64 = redis.cli(&["TIME"]).await.unwrap().lines().next().unwrap().parse().unwrap();
    redis.set_clock(UNIX_EPOCH + Duration::from_secs(now + 21)).unwrap();
    assert_has(&echo(survivor, "basic", 0).await, "HTTP/1.1 200");
    // Nobody settled the dead instance's stream, so its estimate stands.
    until_used(survivor, 2000).await;

    let (restarted, mut process) = spawn(&redis, &port).await;
    assert_has(&echo(restarted, "basic", 3000).await, "HTTP/1.1 200");
    process.signal(Signal::INT).unwrap();
    until("it has ended", async || process.exit_status().unwrap().is_some()).await.unwrap();
    assert_eq!(used(survivor, "basic").await, Some(5000));
}

#[tokio::test]
async fn a_stream_and_the_months_tokens_are_still_counted_when_redis_is_killed_and_comes_back_empty()
 {
    let mut redis = redis_at("2040-01-15T12:00:00Z").await;
    let (first, limiter) = serve(&redis).await;
    assert_has(&echo(first, "basic", 3000).await, "HTTP/1.1 200");
    let stream = Call::long_stream(first).await;

    redis.kill();
    until("it is down", async || limiter.health() == Health::Down).await.unwrap();
    assert_has(&echo(first, "basic", 1).await, r#""violated-policies":["streams"]"#);
    assert_has(&echo(first, "pro", 89_000).await, "HTTP/1.1 200");
    assert_has(&echo(first, "pro", 1).await, "has 1000 left, and this costs 2000");
    assert_eq!(used(first, "pro").await, None);

    redis.restart_empty().await.unwrap();
    let (second, _) = serve(&redis).await;
    until("it is written back", async || limiter.flush(PATIENCE).await.is_ok()).await.unwrap();
    assert_eq!(
        (used(second, "basic").await, used(second, "pro").await),
        (Some(5000), Some(89_000))
    );
    assert_has(&echo(second, "basic", 1).await, r#""violated-policies":["streams"]"#);
    drop(stream);
    until_served(second).await;
}
