use chaos::{Link, Proxy};
use serde_json::json;
use sqlx::{AnyConnection, Connection, Executor};
use tokio::task::JoinSet;

use crate::support::*;

#[tokio::test]
async fn with_the_database_down_requests_get_a_clear_503_and_spend_no_try() {
    let (world, postgres) = (World::new().await, Database::postgres_address());
    let proxy = Proxy::start(postgres).await.unwrap();
    let url = world.db.url.replace(&postgres.to_string(), &proxy.address().to_string());
    let server = world.serve(&[("DATABASE_URL", &url)]).await;
    let (office, script) = (server.client(OFFICE), server.stranger().authorised(ANA).await);

    proxy.set(Link::Cut);
    let (page, token, me, ready) = tokio::join!(
        office.try_password(ANA, "a guess"),
        office.post_json("/api/v1/tokens", json!({ "email": ANA, "password": "a guess" })),
        script.get("/api/v1/me"),
        office.get("/readyz"),
    );
    for reply in [page, token, me] {
        assert!(reply.assert(503, "database is unavailable").retry_after() > 0);
    }
    ready.assert(503, "unavailable");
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
    let (world, postgres) = (World::new().await, Database::postgres_address());
    let proxy = Proxy::start(postgres).await.unwrap();
    let url = world.db.url.replace(&postgres.to_string(), &proxy.address().to_string());
    let server = world.serve(&[("DATABASE_URL", &url)]).await;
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
