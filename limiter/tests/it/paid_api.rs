//! The example of a paid API, over real sockets.

#[expect(dead_code, reason = "its `main` runs as a program of its own")]
#[path = "../../examples/paid_api.rs"]
mod example;

use std::{
    env,
    net::SocketAddr,
    process::{Command, ExitStatus, Stdio},
    time::{Duration, UNIX_EPOCH},
};

use chaos::{Link, PATIENCE, Port, Process, Proxy, Redis, Signal, until};
use limiter::Limiter;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use crate::{
    stores::{Kind, TestStore, builder_for},
    support::redis_at,
};

/// Two API keys of the customer `acme`, and one of `globex`.
const ACME: &str = "key-1";
const ACME_TOO: &str = "key-2";
const GLOBEX: &str = "key-3";

/// An instance in this process, whose calls to its stores never time out.
async fn serve(redis: &Redis, database: &TestStore) -> (SocketAddr, Limiter) {
    let limiter = builder_for(&database.url()).redis(redis.url()).start().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let app = example::app(&limiter, Default::default()).unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    (address, limiter)
}

/// An instance that is a process of its own. `cargo test` builds the examples beside the tests.
async fn spawn(redis: &Redis, database_url: &str, port: &Port) -> Process {
    let mut command =
        Command::new(env::current_exe().unwrap().with_file_name("../examples/paid_api"));
    command.env("REDIS_URL", redis.url()).env("DATABASE_URL", database_url);
    command.env("LISTEN", port.address().to_string()).stdout(Stdio::null());
    let process = Process::spawn(&mut command).unwrap();
    until("it listens", async || TcpStream::connect(port.address()).await.is_ok()).await.unwrap();
    process
}

async fn exit_of(process: &mut Process) -> ExitStatus {
    until("it has ended", async || process.exit_status().unwrap().is_some()).await.unwrap();
    process.exit_status().unwrap().unwrap()
}

/// A stream of so many words would run for a quarter of an hour.
const ENDLESS: usize = 9000;

/// How a chunked body ends if it was not cut.
const LAST_CHUNK: &str = "\r\n0\r\n\r\n";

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

    /// Starts a stream of so many words, at five tokens each, and reads the first.
    async fn stream(server: SocketAddr, api_key: &str, words: usize) -> Self {
        let mut call = Self::send(server, "POST /echo", api_key, "word ".repeat(words)).await;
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

/// The tokens that support sees as used. `None` while the database is down.
async fn used(server: SocketAddr, customer: &str) -> Option<u32> {
    let page = Call::send(server, &format!("GET /support/{customer}"), "", "").await;
    let page = page.read_to_end().await;
    page.lines().last()?.split(' ').next()?.parse().ok()
}

async fn until_used(server: SocketAddr, tokens: u32) {
    let is_shown = async || used(server, "acme").await == Some(tokens);
    until(&format!("{tokens} tokens are used"), is_shown).await.unwrap();
}

async fn until_served(server: SocketAddr) {
    let is_served = async || echo(server, ACME, 0).await.starts_with("HTTP/1.1 200");
    until("a call is served", is_served).await.unwrap();
}

#[track_caller]
fn assert_has(response: &str, text: &str) {
    assert!(response.contains(text), "expected {text:?} in {response}");
}

#[tokio::test]
async fn two_instances_bill_what_was_sent_up_to_a_hang_up_and_start_afresh_each_month_on_postgres()
{
    let redis = Redis::start().await.unwrap();
    let database = TestStore::at(Kind::Postgres, "2040-01-31T12:00:00Z").await;
    let (first, first_limiter) = serve(&redis, &database).await;
    let (second, _) = serve(&redis, &database).await;
    assert_has(&echo(first, "stranger", 1).await, "HTTP/1.1 401");
    assert_has(&Call::send(first, "GET /echo", ACME, "").await.read_to_end().await, "HTTP/1.1 405");
    let not_text = Call::send(first, "POST /echo", ACME, b"\xff").await;
    assert_has(&not_text.read_to_end().await, "HTTP/1.1 400");

    let stream = Call::stream(first, ACME, ENDLESS).await;
    assert_eq!(used(second, "acme").await, Some(2000), "the estimate");
    assert_has(&echo(second, ACME, 1).await, r#""violated-policies":["streams"]"#);
    assert_has(&echo(second, GLOBEX, 40).await, "x-ratelimit-limit: 500\r\n");

    drop(stream);
    until_served(second).await;
    first_limiter.flush(PATIENCE).await.unwrap();
    until("it is settled", async || used(second, "acme").await < Some(2000)).await.unwrap();
    let sent = used(second, "acme").await.unwrap();
    assert!(sent > 0 && sent.is_multiple_of(5), "{sent} tokens for whole words");

    assert_has(&echo(second, ACME, 12_000).await, "HTTP/1.1 200");
    until_used(first, sent + 12_000).await;
    assert_has(&echo(first, ACME_TOO, 1).await, "10000/calendar month is spent");

    // The month has ended in Tokyo, and not in UTC.
    database.set_clock("2040-01-31T15:00:00Z").await;
    assert_eq!(
        (used(first, "globex").await, used(first, "acme").await),
        (Some(0), Some(sent + 12_000))
    );
    database.set_clock("2040-02-01T00:00:00Z").await;
    until_served(first).await;
    until_used(second, 0).await;
}

#[tokio::test]
async fn the_place_of_a_killed_instance_lapses_and_its_estimate_stands() {
    let (redis, database) =
        (redis_at("2040-01-15T12:00:00Z").await, TestStore::start(Kind::Sqlite).await);
    let (survivor, _) = serve(&redis, &database).await;
    let port = Port::claim().unwrap();
    let mut doomed = spawn(&redis, &database.url(), &port).await;
    let _stream = Call::stream(port.address(), ACME, ENDLESS).await;
    until_used(survivor, 2000).await;
    let is_in_redis = async || redis.says(&["KEYS", "limiter:r2:*"], "streams").await;
    until("Redis has the place", is_in_redis).await.unwrap();

    doomed.signal(Signal::KILL).unwrap();
    exit_of(&mut doomed).await;
    assert_has(&echo(survivor, ACME, 0).await, r#""violated-policies":["streams"]"#);
    let now: u64 = redis.cli(&["TIME"]).await.unwrap().lines().next().unwrap().parse().unwrap();
    redis.set_clock(UNIX_EPOCH + Duration::from_secs(now + 21)).unwrap();
    assert_has(&echo(survivor, ACME, 0).await, "HTTP/1.1 200");
    until_used(survivor, 2000).await;
}

#[tokio::test]
async fn the_month_is_exact_after_a_deploy_a_cut_link_and_an_emptied_redis_on_postgres() {
    let mut redis = Redis::start().await.unwrap();
    let database = TestStore::at(Kind::Postgres, "2040-01-15T12:00:00Z").await;
    let link = Proxy::start(database.address()).await.unwrap();
    let (url, port) = (database.url_at(link.address()), Port::claim().unwrap());
    let (server, (other, others_limiter)) = (port.address(), serve(&redis, &database).await);

    // A deploy lets a short stream finish, and cuts an endless one. Each is charged what it received.
    let mut old = spawn(&redis, &url, &port).await;
    let endless = Call::stream(server, GLOBEX, ENDLESS).await;
    let short = Call::stream(server, ACME, 5).await;
    old.signal(Signal::TERM).unwrap();
    let (short, endless) = (short.read_to_end().await, endless.read_to_end().await);
    assert!(short.ends_with(LAST_CHUNK) && !endless.ends_with(LAST_CHUNK), "{short}");
    assert!(exit_of(&mut old).await.success());
    let received = 5 * endless.matches("word").count() as u32;
    assert_eq!(
        (used(other, "acme").await, used(other, "globex").await),
        (Some(25), Some(received))
    );

    // One call is admitted before the link is cut and settled after it. Another runs wholly without the database.
    let mut new = spawn(&redis, &url, &port).await;
    let straddling = Call::stream(server, ACME, 20).await;
    link.set(Link::Cut);
    straddling.read_to_end().await;
    until("it is cut off", async || used(server, "acme").await.is_none()).await.unwrap();
    assert_has(&echo(server, ACME_TOO, 3000).await, "HTTP/1.1 200");
    link.set(Link::Open);
    until_used(other, 3125).await;
    new.signal(Signal::INT).unwrap();
    assert!(exit_of(&mut new).await.success());
    assert_eq!(used(other, "acme").await, Some(3125));

    // No process that has seen the count is left to restore it.
    others_limiter.shut_down(PATIENCE).await.unwrap();
    redis.kill();
    redis.restart_empty().await.unwrap();
    let _newest = spawn(&redis, &url, &port).await;
    assert_eq!(used(server, "acme").await, Some(3125));
    assert_has(&echo(server, ACME, 5000).await, "HTTP/1.1 200");
    until_used(server, 8125).await;
    assert_has(&echo(server, ACME, 1).await, "has 1875 left, and this costs 2000");
}
