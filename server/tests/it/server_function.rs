//! The server function behind the button on `/`.

use serde_json::json;

use crate::support::*;

const PATH: &str = "/fn/make-a-call";

#[tokio::test]
async fn it_spends_the_apis_quota_and_refuses_with_a_429_and_a_typed_wait() {
    let (_world, server) = World::with_server(&[("API_LIMIT", "3/1h")]).await;
    let guest = server.client(HOME);
    assert_eq!(guest.post(PATH, &[]).await.json()["remaining"], 2);
    assert_eq!(guest.call_api().await.status, 200);
    assert_eq!(guest.post(PATH, &[]).await.json()["remaining"], 0);
    assert_eq!(guest.call_api().await.status, 429);

    let refused = guest.post(PATH, &[]).await;
    assert_eq!((refused.status, refused.header("content-type")), (429, Some("application/json")));
    assert!((3500..=3600).contains(&refused.retry_after()));
    let error = &refused.json()["Refused"];
    assert_eq!(error["wait_seconds"], refused.retry_after());
    assert_eq!(error["budget"]["remaining"], 0);
}

#[tokio::test]
async fn a_page_of_another_user_spends_nothing() {
    let (_world, server) = World::with_server(&[("API_LIMIT", "3/1h")]).await;
    let ana = server.client(HOME).signed_in(ANA).await;
    let id = ana.get("/api/v1/me").await.json()["id"].as_str().unwrap().to_owned();
    let as_ana = [("expected_user", id.as_str())];

    for stale in [ana.post(PATH, &[]).await, server.client(HOME).post(PATH, &as_ana).await] {
        assert_eq!((stale.status, stale.json()), (409, json!("StaleTab")));
    }
    assert_eq!(ana.post(PATH, &as_ana).await.json()["remaining"], 1);
    assert_eq!(server.client(HOME).post(PATH, &[]).await.json()["remaining"], 2);
}

#[tokio::test]
async fn malformed_arguments_get_a_400_and_spend_nothing() {
    let (_world, server) = World::with_server(&[("API_LIMIT", "3/1h")]).await;
    let guest = server.client(HOME);
    guest.post(PATH, &[("expected_user[id]", "1")]).await.assert(400, "expected a string");
    assert_eq!(guest.post(PATH, &[]).await.json()["remaining"], 2);
}

#[tokio::test]
async fn in_the_mode_refuse_an_outage_is_a_503() {
    let (mut world, server) = World::with_server(&[("API_OUTAGE", "refuse")]).await;
    world.redis.kill();
    let refused = server.client(HOME).post(PATH, &[]).await;
    assert_eq!((refused.status, refused.retry_after()), (503, 5));
    assert_eq!(refused.json()["Refused"]["budget"]["remaining"], json!(null));
}
