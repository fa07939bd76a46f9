//! The example of the README's three limits, as a process of its own.

use std::{env, fs, process::Command};

use chaos::{PATIENCE, Port, Process, Redis, Signal, until};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

struct Example {
    process: Process,
    port: Port,
}

impl Example {
    /// Its database and its output are in `folder`. `cargo test` builds the examples beside the tests.
    async fn start(redis: &Redis, folder: &TempDir) -> Self {
        let port = Port::claim().unwrap();
        let output = fs::File::create(folder.path().join("output")).unwrap();
        let mut command =
            Command::new(env::current_exe().unwrap().with_file_name("../examples/three_limits"));
        command.env_clear().env("REDIS_URL", redis.url()).env("LISTEN", port.address().to_string());
        command.current_dir(folder).stdout(output.try_clone().unwrap()).stderr(output);
        let process = Process::spawn(&mut command).unwrap();
        until("it listens", async || TcpStream::connect(port.address()).await.is_ok())
            .await
            .unwrap();
        Self { process, port }
    }

    /// Sends the request so many times, and returns each status.
    async fn send(&self, times: usize, target: &str, token: &str, body: &str) -> Vec<u16> {
        let length = body.len();
        let request = format!(
            "{target} HTTP/1.0\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\n\r\n{body}"
        );
        let mut statuses = Vec::new();
        for _ in 0..times {
            let mut socket = TcpStream::connect(self.port.address()).await.unwrap();
            socket.write_all(request.as_bytes()).await.unwrap();
            let mut response = String::new();
            timeout(PATIENCE, socket.read_to_string(&mut response)).await.unwrap().unwrap();
            statuses.push(response.split(' ').nth(1).unwrap().parse().unwrap());
        }
        statuses
    }

    async fn sign_in(&self, times: usize, password: &str) -> Vec<u16> {
        self.send(times, "POST /login", "", password).await
    }

    async fn invite(&self, times: usize, recipient: &str) -> Vec<u16> {
        self.send(times, "POST /invite", "", recipient).await
    }

    /// Calls until it is refused, and returns how many calls were served before that.
    async fn calls_served(&self, token: &str) -> usize {
        for served in 0..1000 {
            if self.send(1, "GET /api/hello", token, "").await != [200] {
                return served;
            }
        }
        panic!("never refused");
    }
}

#[tokio::test]
async fn it_keeps_the_readmes_table_through_a_redis_outage_and_a_restart_on_sqlite() {
    let (mut redis, folder) = (Redis::start().await.unwrap(), TempDir::new().unwrap());
    let output = || fs::read_to_string(folder.path().join("output")).unwrap();
    let mut example = Example::start(&redis, &folder).await;

    assert_eq!(example.sign_in(1, "open sesame").await, [200]);
    assert_eq!(example.sign_in(7, "a guess").await, [401; 7]);
    assert_eq!(example.invite(5, "bea@example.com").await, [200; 5]);
    assert_eq!(example.invite(1, " Bea@Example.com").await, [429]);
    assert_eq!(output().matches("mail to").count(), 5);
    assert_eq!(
        (example.calls_served("ana").await, example.calls_served("made-up").await),
        (100, 100)
    );

    redis.kill();
    until("it alerts", async || output().contains("alert: store_down")).await.unwrap();
    assert_eq!(example.invite(6, "bea@example.com").await, [200; 6]);
    assert_eq!(example.send(101, "GET /api/hello", "ana", "").await, [200; 101]);
    assert_eq!(example.sign_in(3, "a guess").await, [401, 401, 429]);

    example.process.signal(Signal::KILL).unwrap();
    let mut example = Example::start(&redis, &folder).await;
    assert_eq!(example.sign_in(1, "open sesame").await, [429]);

    redis.restart_empty().await.unwrap();
    let has_the_lock = async || redis.says(&["KEYS", "limiter:r2:auth:*"], "127.0.0.1").await;
    until("Redis has the lock again", has_the_lock).await.unwrap();
    assert_eq!(example.calls_served("ana").await, 100);

    example.process.signal(Signal::TERM).unwrap();
    until("it has ended", async || example.process.exit_status().unwrap().is_some()).await.unwrap();
    assert!(example.process.exit_status().unwrap().unwrap().success());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2, "its output, and SQLite in one file");
    assert!(!output().contains("may be lost"), "{}", output());
}
