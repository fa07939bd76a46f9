//! The settings that fit the server to its proxy, its Redis and its hosting.

use std::time::Duration;

use chaos::{Port, Signal};
use reqwest::Method;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::support::*;

async fn remaining(client: &Client, header: (&str, &str)) -> String {
    let request = client.request(Method::GET, "/api/v1/policies").header(header.0, header.1);
    Reply::to(request).await.header("x-ratelimit-remaining").unwrap().into()
}

#[tokio::test]
async fn deployments_with_different_prefixes_share_no_counter() {
    let (world, production) = World::with_server(&[]).await;
    let staging = world.serve(&[("REDIS_PREFIX", "staging")]).await;
    for server in [&production, &staging] {
        assert_eq!(
            server.client(OFFICE).call_api().await.header("x-ratelimit-remaining"),
            Some("99")
        );
    }
    assert!(world.redis.says(&["GET", &format!("staging:r2:api:{OFFICE}")], "1").await);
}

#[tokio::test]
async fn the_client_is_read_from_the_chosen_header_and_its_absence_is_reported() {
    let (_world, server) = World::with_server(&[("CLIENT_IP_HEADER", "x-real-ip")]).await;
    for (ip, left) in [(OFFICE, "99"), (HOME, "99"), (OFFICE, "98")] {
        assert_eq!(remaining(&server.stranger(), ("x-real-ip", ip)).await, left);
    }
    assert!(server.events("proxy_header_missing").is_empty());

    server.stranger().call_api().await;
    assert_eq!(server.event("proxy_header_missing").await["setting"], "CLIENT_IP_HEADER");
    assert_eq!(server.metric("events_total", &["proxy_header_missing"]).await, 1);
}

#[tokio::test]
async fn an_idle_connection_is_closed_when_the_setting_says() {
    let (_world, server) = World::with_server(&[("IDLE_TIMEOUT", "1s")]).await;
    let mut idle = TcpStream::connect(server.address()).await.unwrap();
    // The default is longer than this.
    timeout(Duration::from_secs(60), idle.read_to_end(&mut Vec::new())).await.unwrap().unwrap();
}

#[tokio::test]
async fn every_empty_variable_is_unset_but_that_of_the_database() {
    let world = World::new().await;
    let help = String::from_utf8(world.run(&["serve", "--help"], &[], "").await.stdout).unwrap();
    let names = help.split("[env: ").skip(1).filter_map(|rest| rest.split(['=', ']']).next());
    let names = names.filter(|name| *name != "DATABASE_URL");
    let empty: Vec<_> = names.map(|name| (name, "")).collect();
    assert!(empty.contains(&("MAIL_FROM", "")) && empty.contains(&("LISTEN", "")), "{help}");

    // The default address may be taken on this machine.
    assert_eq!(world.check(&[&empty[..], &[("LISTEN", "127.0.0.1:0")]].concat()).await, "");
    let server = world.serve(&empty).await;
    assert_eq!(server.stranger().call_api().await.header("x-ratelimit-limit"), Some("100"));
    assert!(!world.run(&["serve"], &[("DATABASE_URL", "")], "").await.status.success());
}

#[tokio::test]
async fn white_space_around_any_setting_is_dropped() {
    let (world, closed) = (World::new().await, Port::claim().unwrap());
    let database_url = format!("{} ", world.db.url.trim_end_matches("?mode=rwc"));
    let settings = [
        ("DATABASE_URL", database_url.as_str()),
        ("REDIS_BUCKETS", " 3\r"),
        ("LOCAL_KEYS", "\t10"),
        ("INSTANCES", "2\n"),
        ("API_LIMIT", " 7 per hour\u{a0}"),
    ];
    let server = world.serve(&settings).await;
    assert_eq!(server.stranger().sign_in(ANA).await, 303);
    assert_eq!(server.stranger().call_api().await.header("x-ratelimit-limit"), Some("7"));

    let listen = format!("--listen= {} ", closed.address());
    let flags = ["check", &listen, "--log-format", " json "];
    let output = world.run(&flags, &[("LOG_FORMAT", "xml ")], "").await;
    assert!(output.status.success(), "a flag still overrides its variable: {output:?}");

    let help = world.run(&["serve", "--help"], &[("SMTP_URL", "smtp://a:hunter2@b ")], "").await;
    assert!(help.status.success() && !String::from_utf8_lossy(&help.stdout).contains("hunter2"));
}

#[tokio::test]
async fn a_hang_up_leaves_the_server_serving() {
    let (_world, mut server) = World::with_server(&[]).await;
    server.signal(Signal::HUP);
    until("it has noticed", async || {
        assert_eq!(server.stranger().get("/readyz").await.status, 200);
        server.log().contains("SIGHUP")
    })
    .await;
    assert!(server.stop().await.success());
}

#[tokio::test]
async fn the_health_checks_answer_the_request_that_haproxy_sends_by_default() {
    let (_world, server) = World::with_server(&[]).await;
    for path in ["/readyz", "/healthz"] {
        let mut stream = TcpStream::connect(server.address()).await.unwrap();
        stream.write_all(format!("OPTIONS {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        let mut answer = String::new();
        timeout(chaos::PATIENCE, stream.read_to_string(&mut answer)).await.unwrap().unwrap();
        assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
    }
}

#[tokio::test]
async fn a_request_has_one_id_in_its_answer_and_in_its_log_lines() {
    // The filter has a space after its comma, as people type it.
    let (world, server) =
        World::with_server(&[("RUST_LOG", "info, catraca::request=debug"), ("AUTH_LIMIT", "1/1h")])
            .await;
    let id_of = async |server: &Server, sent| {
        let request =
            server.stranger().request(Method::GET, "/reset/a-secret").header("x-request-id", sent);
        Reply::to(request).await.header("x-request-id").unwrap().to_owned()
    };
    assert_eq!(id_of(&server, "from-the-proxy").await, "from-the-proxy");
    assert_ne!(id_of(&server, "not <plain>").await, "not <plain>");
    let wary = world.serve(&[("TRUSTED_PROXIES", "")]).await;
    assert_ne!(id_of(&wary, "from-a-client").await, "from-a-client");
    assert!(!wary.log().contains("a request was answered"));

    server.logs("from-the-proxy").await;
    let log = server.log();
    let line: Value =
        log.lines().find(|line| line.contains("from-the-proxy")).unwrap().parse().unwrap();
    assert!(
        line["route"].as_str().unwrap().starts_with("/reset/{") && line["status"] == 410,
        "{line}"
    );
    assert!(!log.contains("a-secret"));

    let locking = server.stranger().try_password(ANA, "wrong").await;
    assert_eq!(
        server.event("locked").await["span"]["request_id"],
        locking.header("x-request-id").unwrap()
    );
}

#[tokio::test]
async fn switching_to_buckets_starts_counts_afresh_and_keeps_locks() {
    let (world, before) = World::with_server(&[]).await;
    before.client(HOME).call_api().await;
    before.client(OFFICE).lock_the_address().await;
    drop(before);

    let buckets = [("REDIS_BUCKETS", "3")];
    let after = world.serve(&buckets).await;
    assert_eq!(after.client(HOME).call_api().await.header("x-ratelimit-remaining"), Some("99"));
    assert_eq!(after.client(OFFICE).sign_in(ANA).await, 429);

    world.limits(&format!("unlock --ip {OFFICE}"), &buckets).await;
    until("it is unlocked", async || after.client(OFFICE).sign_in(ANA).await == 303).await;
}

#[tokio::test]
async fn readiness_is_degraded_while_decisions_fall_back_though_the_probe_passes() {
    let (world, server) = World::with_server(&[]).await;
    let allow_keys = async |keys| {
        world.redis.expect_ok(&["ACL", "SETUSER", "default", "resetkeys", keys]).await.unwrap();
    };
    for (keys, status, gauge) in [("~catraca:probe*", "degraded", 1), ("~*", "ready", 0)] {
        allow_keys(keys).await;
        until(&format!("it is {status}"), async || {
            server.stranger().call_api().await;
            let ready = server.stranger().get("/readyz").await;
            assert_eq!(ready.status, 200);
            ready.json()["status"] == status
        })
        .await;
        assert_eq!(server.metric("degraded", &[]).await, gauge);
    }
    assert!(server.events("store_down").is_empty());
    assert!(server.event("store_degraded").await["cause"].to_string().contains("NOPERM"));
}
