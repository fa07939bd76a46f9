use axum::{Json, http::StatusCode};
use chaos::{Link, Proxy};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

fn total(violations: &[Value]) -> u64 {
    violations.iter().map(|event| event["count"].as_u64().unwrap()).sum()
}

/// A server that trusts no proxy, so that its first request raises `proxy_untrusted`.
async fn with_one_event(world: &World, axiom: &Axiom) -> Server {
    let [url, token] = axiom.settings();
    let server = world.serve(&[url, token, ("TRUSTED_PROXIES", "192.0.2.1")]).await;
    server.stranger().call_api().await;
    server
}

#[tokio::test]
async fn three_hundred_refusals_are_a_few_events_that_add_up() {
    let (world, axiom) = (World::new().await, Axiom::start().await);
    let [url, token] = axiom.settings();
    let server =
        world.serve(&[url, token, ("API_LIMIT", "1/1h"), ("RUST_LOG", "error,catraca=info")]).await;
    let office = server.client(OFFICE);
    join_all((0..301).map(|_| office.call_api())).await;

    until("Axiom has them all", async || total(&axiom.events("violation")) >= 300).await;
    until("the log has them all", async || total(&server.events("violation")) >= 300).await;
    for violations in [server.events("violation"), axiom.events("violation")] {
        assert!(total(&violations) == 300 && violations.len() < 10, "{violations:?}");
        assert!(violations[0]["policy"] == "api" && violations[0]["subject"] == OFFICE);
        assert!(
            violations[0]["first"].as_str().unwrap() <= violations[0]["last"].as_str().unwrap()
        );
    }
}

#[tokio::test]
async fn shutdown_flushes_what_was_held_back_with_emails_masked() {
    let (world, axiom) = (World::new().await, Axiom::start().await);
    let [url, token] = axiom.settings();
    let mut server = world.serve(&[url, token, ("EMAIL_LIMIT", "1/1h")]).await;
    let ana = server.stranger().authorised(ANA).await;
    ana.send_note("Allowed").await;
    ana.send_note("Refused").await;
    server.stop().await;
    assert_eq!(axiom.events("violation")[0]["subject"], "a***@example.com");
    assert!(!server.log().contains(ANA) && !server.log().contains(AXIOM_TOKEN));
}

#[tokio::test]
async fn a_batch_is_sent_again_with_the_same_ids_and_not_before_the_reset() {
    let (world, axiom) = (World::new().await, Axiom::start().await);
    let reset = jiff::Timestamp::now().as_second() + 6;
    axiom.answer_once(StatusCode::INTERNAL_SERVER_ERROR);
    axiom.answer_once((
        StatusCode::TOO_MANY_REQUESTS,
        [("x-ratelimit-reset", reset - 5), ("x-ingestlimit-reset", reset)],
    ));
    let _server = with_one_event(&world, &axiom).await;

    until("it is ingested", async || !axiom.events("proxy_untrusted").is_empty()).await;
    assert!(jiff::Timestamp::now().as_second() >= reset);
    let offered = axiom.offered();
    assert!(offered.len() == 3 && offered.iter().all(|event| event["id"] == offered[0]["id"]));
    assert_eq!(offered[0]["setting"], "TRUSTED_PROXIES");
}

#[tokio::test]
async fn a_partial_failure_is_logged_and_not_sent_again() {
    let (world, axiom) = (World::new().await, Axiom::start().await);
    let failures = json!([{ "error": "too many fields", "timestamp": "2026-01-01T00:00:00Z" }]);
    axiom.answer_once(Json(json!({ "ingested": 0, "failed": 1, "failures": failures })));
    let mut server = with_one_event(&world, &axiom).await;
    server.logs("too many fields").await;
    until("it is counted", async || server.metric("axiom_events_lost_total", &[]).await == 1).await;
    server.stop().await;
    assert_eq!(axiom.offered().len(), 1);
}

#[tokio::test]
async fn the_events_of_a_rejected_batch_are_counted_as_lost_and_the_answer_is_logged() {
    let (world, axiom) = (World::new().await, Axiom::start().await);
    axiom.answer_once((StatusCode::BAD_REQUEST, "only allowed in the primary region"));
    let server = with_one_event(&world, &axiom).await;
    let lost = async || server.metric("axiom_events_lost_total", &[]).await;
    until("it is counted", async || lost().await > 0).await;
    assert_eq!((lost().await, axiom.offered().len()), (1, 1));
    server.logs("only allowed in the primary region").await;
}

#[tokio::test]
async fn a_silent_axiom_holds_up_neither_requests_nor_shutdown() {
    let world = World::new().await;
    let silent = Proxy::start(world.smtp.address()).await.unwrap();
    silent.set(Link::Delay(chaos::PATIENCE * 2));
    let url = format!("http://{}/v1/ingest/catraca", silent.address());
    let settings = [
        ("AXIOM_URL", url.as_str()),
        ("AXIOM_TOKEN", AXIOM_TOKEN),
        ("TRUSTED_PROXIES", "192.0.2.1"),
    ];
    let mut server = world.serve(&settings).await;
    server.stranger().call_api().await;
    until("a batch is stuck", async || silent.accepted() > 0).await;
    assert_eq!(server.stranger().call_api().await.status, 200);
    assert!(server.stop().await.success());
}
