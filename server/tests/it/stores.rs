//! Where each limit counts, and what that makes it survive.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

const NO_REDIS: Settings<'_> = &[("REDIS_URL", "")];
const A_MONTH: (&str, &str) = ("API_LIMIT", "10000/calendar month");

/// Makes one API call, and returns how many are left after it.
async fn calls_left(server: &Server) -> u32 {
    let reply = server.client(OFFICE).call_api().await;
    reply.header("x-ratelimit-remaining").unwrap().parse().unwrap()
}

async fn stores(server: &Server) -> Value {
    let listed = server.stranger().call_api().await.json();
    let policies = listed["policies"].as_array().unwrap().iter();
    policies.map(|policy| (policy["name"].as_str().unwrap(), policy["store"].clone())).collect()
}

#[tokio::test]
async fn without_redis_seven_wrong_passwords_and_a_kill_leave_three() {
    let (world, server) = World::with_server(NO_REDIS).await;
    assert_eq!(server.client(OFFICE).guess(ANA, 7).await, [401; 7]);
    drop(server);
    assert_eq!(world.serve(NO_REDIS).await.client(OFFICE).guess(ANA, 3).await, [401, 401, 429]);
}

#[tokio::test]
async fn without_redis_two_instances_serve_exactly_the_limit() {
    let (world, first) = World::with_server(NO_REDIS).await;
    let servers = [first, world.serve(NO_REDIS).await];
    let calls = (0..300).map(async |call| servers[call % 2].client(OFFICE).call_api().await.status);
    let statuses = join_all(calls).await;
    assert_eq!((count(&statuses, 200), count(&statuses, 429)), (100, 200));
    for server in &servers {
        server.assert_nothing_fell_back().await;
        assert!(server.metric("decisions_total", &["database"]).await > 0);
    }
    assert!(world.limits("show --ip 203.0.113.7", NO_REDIS).await.contains("refused for"));
}

#[tokio::test]
async fn a_month_that_redis_has_begun_goes_on_through_a_deploy_an_empty_redis_and_no_redis() {
    let (mut world, before) = World::with_server(&[A_MONTH, ("API_STORE", "redis")]).await;
    assert_eq!((calls_left(&before).await, calls_left(&before).await), (9999, 9998));
    drop(before);

    let server = world.serve(&[A_MONTH]).await;
    assert_eq!(calls_left(&server).await, 9997);
    world.redis.kill();
    assert_eq!(calls_left(&server).await, 9996);
    world.redis.restart_empty().await.unwrap();
    assert_eq!(calls_left(&server).await, 9995);
    drop(server);
    let settings = [A_MONTH, NO_REDIS[0], ("REDIS_PREFIX", "another")];
    assert_eq!(calls_left(&world.serve(&settings).await).await, 9994);
}

#[tokio::test]
async fn the_supporting_policies_follow_auth_and_a_store_that_is_missing_is_named() {
    let settings = [("AUTH_STORE", "Database"), ("API_STORE", "memory")];
    let (world, server) = World::with_server(&settings).await;
    let expected = json!({
        "auth": "database", "recovery": "database", "browser": "database", "account": "database",
        "signup": "database", "email": "redis", "api": "memory",
    });
    assert_eq!(stores(&server).await, expected);
    assert!(server.log().contains("count in this process alone"));
    let home = server.stranger().get("/").await;
    for words in ["counts in the database", "No reset link has to wait", "counts in its own memory"]
    {
        home.assert(200, words);
    }
    let shown = world.limits("show --ip 203.0.113.7", &settings).await;
    assert_eq!((shown.matches("10 of 10 left").count(), shown.matches("unknown").count()), (2, 1));

    let without_redis = [("EMAIL_STORE", "redis"), NO_REDIS[0]];
    let said = String::from_utf8(world.run(&["serve"], &without_redis, "").await.stderr).unwrap();
    assert!(said.contains("the store `redis` needs REDIS_URL"), "{said}");
    assert!(world.check(&without_redis).await.contains("needs REDIS_URL"));
}
