//! Faults of PostgreSQL. The instances reach it through a proxy, which stands for its address.

use std::time::Instant;

use chaos::{Link, Proxy};
use serde_json::json;
use sqlx::{AnyConnection, Connection, Executor};
use tokio::{task::JoinSet, time::timeout};

use super::postgres::Postgres;
use crate::support::*;

/// The instances count in memory, so only the table of locks can tell them of a block.
async fn two_instances(world: &World, address: &Proxy) -> [Server; 2] {
    let url = world.db.url_at(address.address());
    let mut settings = vec![("DATABASE_URL", url.as_str()), ("EMAIL_LIMIT", "9999/1h")];
    settings.extend([("REDIS_URL", ""), ("DATABASE_TIMEOUT", "2s")]);
    settings.extend(["AUTH_STORE", "EMAIL_STORE", "API_STORE"].map(|name| (name, "memory")));
    tokio::join!(world.serve(&settings), world.serve(&settings)).into()
}

async fn until_blocked(servers: &[Server], ip: &str) {
    for server in servers {
        server.until_login_page_is(ip, 429).await;
    }
}

#[tokio::test]
async fn with_the_database_down_requests_get_a_clear_503_and_spend_no_try() {
    let world = World::new().await;
    let proxy = Proxy::start(Database::postgres_address()).await.unwrap();
    let server = world.serve(&[("DATABASE_URL", &world.db.url_at(proxy.address()))]).await;
    let (office, script) = (server.client(OFFICE), server.stranger().authorised(ANA).await);

    proxy.set(Link::Cut);
    let (page, token, me) = tokio::join!(
        office.try_password(ANA, "a guess"),
        office.post_json("/api/v1/tokens", json!({ "email": ANA, "password": "a guess" })),
        script.get("/api/v1/me"),
    );
    for reply in [page, token, me] {
        assert!(reply.assert(503, "database is unavailable").retry_after() > 0);
    }
    server.event("database_down").await;
    office.get("/readyz").await.assert(503, "unavailable");
    assert_eq!(office.get("/healthz").await.status, 200);
    assert_eq!(office.call_api().await.status, 200, "an anonymous call needs no query");

    proxy.set(Link::Open);
    assert_eq!(office.guess(ANA, 9).await, [401; 9]);
    script.send_note("The worker is back too").await;
    world.mail("back too", 1).await;
}

/// Lookups share queries, so one that hangs must not keep its place.
#[tokio::test]
async fn tokens_work_again_after_their_lookups_have_hung() {
    let world = World::new().await;
    let proxy = Proxy::start(Database::postgres_address()).await.unwrap();
    let server = world.serve(&[("DATABASE_URL", &world.db.url_at(proxy.address()))]).await;
    let script = server.stranger().authorised(ANA).await;

    // Their answers are lost while as many queries as can run are waiting for a lock.
    let mut holder = AnyConnection::connect(&world.db.url).await.unwrap();
    holder.execute("BEGIN; LOCK TABLE api_tokens").await.unwrap();
    let mut calls = JoinSet::new();
    for waiting in 1..=2 {
        let script = script.on(&server);
        calls.spawn(async move { script.get("/api/v1/me").await });
        let locks = "pg_locks WHERE relation = 'api_tokens'::regclass AND NOT granted";
        until("it waits", async || world.db.count(locks).await >= waiting).await;
    }
    proxy.set(Link::Swallow);
    holder.close().await.unwrap();
    for reply in calls.join_all().await {
        reply.assert(503, "database is unavailable");
    }
    proxy.set(Link::Open);
    until("the token works", async || script.get("/api/v1/me").await.status == 200).await;
}

#[tokio::test]
async fn a_switchover_ends_when_the_address_has_moved() {
    let mut old = Postgres::primary().await;
    let world = World::on(Database::on_postgres(old.address()).await).await;
    let address = Proxy::start(old.address()).await.unwrap();
    let servers = two_instances(&world, &address).await;
    let script = servers[0].stranger().authorised(ANA).await;
    let new = Postgres::standby_of(old.address()).await;

    old.stop().await;
    new.promote().await;
    old.start_as_standby_of(new.address()).await;
    for server in &servers {
        assert_eq!(server.stranger().sign_in(ANA).await, 503);
        assert_eq!(script.on(server).get("/api/v1/me").await.status, 200, "reading still works");
        server.event("database_down").await;
        server.stranger().get("/readyz").await.assert(503, "unavailable");
        assert_eq!(server.metric("database_down", &[]).await, 1);
    }
    let through_the_address = world.db.url_at(address.address());
    assert!(world.check(&[("DATABASE_URL", &through_the_address)]).await.contains("read-only"));

    address.point_to(new.address());
    let moved = Instant::now();
    // The connections to the old primary must go by themselves, with no sign-in failing on them.
    let on_the_old =
        "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    until("the old primary has no clients", async || world.db.count(on_the_old).await == 0).await;
    for server in &servers {
        assert_eq!(server.stranger().sign_in(ANA).await, 303);
    }
    println!("sign-in worked {:?} after the address moved", moved.elapsed());
    for server in &servers {
        assert!(server.event("database_up").await["duration_ms"].is_u64());
        server.stranger().get("/readyz").await.assert(200, "ready");
        assert_eq!(server.metric("database_down", &[]).await, 0);
        assert_eq!(server.events("database_down").len(), 1);
    }
}

#[tokio::test]
async fn silent_connections_are_closed_and_their_row_locks_end() {
    let world = World::new().await;
    let address = Proxy::start(Database::postgres_address()).await.unwrap();
    let servers = two_instances(&world, &address).await;
    let script = servers[0].stranger().authorised(ANA).await;

    // A note's transaction locks Ana's row. Holding that row keeps every connection of both pools busy.
    let mut holder = AnyConnection::connect(&world.db.url).await.unwrap();
    holder.execute("BEGIN; SELECT 1 FROM users FOR UPDATE").await.unwrap();
    let mut callers = JoinSet::new();
    for script in servers.iter().flat_map(|server| vec![script.on(server); 12]) {
        callers.spawn(async move { while script.send_note("Stuck").await.status != 202 {} });
    }
    let waiting =
        "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    until("both pools are full", async || world.db.count(waiting).await == 18).await;

    address.silence_open_connections();
    let silenced = Instant::now();
    until("the connections are silent", async || address.silent() >= 18).await;
    // One of the silent transactions now gets the row, and will never be told to commit.
    holder.close().await.unwrap();

    for server in &servers {
        until("Ana can sign in", async || server.stranger().sign_in(ANA).await == 303).await;
    }
    println!("sign-in worked {:?} after the silence began", silenced.elapsed());
    timeout(chaos::PATIENCE, callers.join_all()).await.expect("every note is accepted");
    until("every silent connection is closed", async || address.silent() == 0).await;
    for server in &servers {
        assert!(server.event("database_down").await["cause"].to_string().contains("no answer"));
        server.event("database_up").await;
    }
}

#[tokio::test]
async fn blocks_are_followed_and_recorded_again_after_a_promotion_that_lost_rows() {
    let mut old = Postgres::primary().await;
    let world = World::on(Database::on_postgres(old.address()).await).await;
    let limits = async |arguments: &str, database: &Postgres| {
        let settings = [("DATABASE_URL", &*world.db.url_at(database.address())), ("REDIS_URL", "")];
        world.limits(arguments, &settings).await
    };
    let block = async |ip: &str, database: &Postgres| {
        limits(&format!("block --for 1h --ip {ip}"), database).await;
    };
    let address = Proxy::start(old.address()).await.unwrap();
    let replication = Proxy::start(old.address()).await.unwrap();
    let servers = two_instances(&world, &address).await;
    let (replicated, lost, later) = ("192.0.2.1", "192.0.2.2", ["192.0.2.3", "192.0.2.4"]);

    block(replicated, &old).await;
    let new = Postgres::standby_of(replication.address()).await;
    replication.set(Link::Cut);
    block(lost, &old).await;
    until_blocked(&servers, lost).await;

    old.crash();
    new.promote().await;
    let recorded = limits("list", &new).await;
    assert!(recorded.contains(replicated) && !recorded.contains(lost), "{recorded}");
    // The first of these takes the row numbers of the block that was lost.
    for ip in later {
        block(ip, &new).await;
    }
    address.point_to(new.address());
    let moved = Instant::now();
    until_blocked(&servers, later[0]).await;
    println!("the block held {:?} after the address moved", moved.elapsed());
    for ip in [replicated, lost, later[1]] {
        until_blocked(&servers, ip).await;
    }
    until("the lost block is recorded again", async || limits("list", &new).await.contains(lost))
        .await;
}

#[tokio::test]
async fn a_block_that_a_hung_database_did_not_record_exits_with_an_error() {
    let world = World::new().await;
    let mut holder = AnyConnection::connect(&world.db.url).await.unwrap();
    holder.execute("BEGIN; LOCK TABLE catraca_rate_locks").await.unwrap();
    let output = world.run(&["limits", "block", "--for", "1h", "--ip", OFFICE], &[], "").await;
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && said.contains("run this again"), "{output:?}");
}
