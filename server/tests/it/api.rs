use std::cell::Cell;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn of_105_calls_100_are_served() {
    let (_world, server) = World::with_server(&[]).await;
    let office = server.client(OFFICE);
    let first = office.call_api().await;
    assert_eq!(first.header("ratelimit-policy"), Some(r#""api";q=100;w=3600"#));
    assert_eq!(first.header("ratelimit"), Some(r#""api";r=99;t=3600;a=99;w=3600"#));
    assert_eq!(first.header("x-ratelimit-remaining"), Some("99"));

    let replies = join_all((0..104).map(|_| office.call_api())).await;
    let refused: Vec<_> = replies.iter().filter(|reply| reply.status != 200).collect();
    assert_eq!(refused.len(), 5);
    assert_eq!(refused[0].header("content-type"), Some("application/problem+json"));
    assert_eq!(
        (refused[0].status, &refused[0].json()["violated-policies"]),
        (429, &json!(["api"]))
    );
    assert!(refused[0].retry_after() <= 3600);

    assert_eq!(server.client(HOME).call_api().await.status, 200);
    for unlimited in ["/healthz", "/readyz", "/api/openapi.json", "/api/docs"] {
        assert_eq!(office.get(unlimited).await.status, 200);
    }
    assert_eq!(server.metric("decisions_total", &["api", "refused"]).await, 5);
    server.assert_nothing_fell_back().await;
}

#[tokio::test]
async fn one_user_has_one_budget_across_addresses_credentials_and_instances() {
    let (world, first) = World::with_server(&[]).await;
    let second = world.serve(&[]).await;
    let clients = [
        first.client(OFFICE).authorised(ANA).await,
        second.client(HOME).authorised(ANA).await,
        second.stranger().signed_in(ANA).await,
    ];
    let calls =
        clients.iter().cycle().take(105).map(async |client| client.get("/api/v1/me").await.status);
    let statuses = join_all(calls).await;
    assert_eq!((count(&statuses, 200), count(&statuses, 429)), (100, 5));
    assert_eq!(first.client(OFFICE).call_api().await.status, 200, "the address has its own");
}

#[tokio::test]
async fn bad_tokens_unknown_paths_and_wrong_methods_spend_the_addresss_budget() {
    let (_world, server) = World::with_server(&[]).await;
    let office = server.client(OFFICE);
    let replies = [
        (401, office.get("/api/v1/me").await),
        (401, office.with_token("nonsense").get("/api/v1/me").await),
        (401, office.with_token(&"0".repeat(40)).get("/api/v1/me").await),
        (404, office.get("/api/v1/no/such").await),
        (404, office.get("/api/v1").await),
        (405, Reply::to(office.request(Method::DELETE, "/api/v1/me")).await),
    ];
    for (spent, (status, reply)) in (1..).zip(replies) {
        assert_eq!((reply.status, &reply.json()["status"]), (status, &json!(status)));
        assert_eq!(reply.header("content-type"), Some("application/problem+json"));
        assert_eq!(reply.header("x-ratelimit-remaining"), Some(&*(100 - spent).to_string()));
    }
}

#[tokio::test]
async fn the_policies_are_those_in_force() {
    let (_world, server) =
        World::with_server(&[("EMAIL_LIMIT", "7/2h"), ("ACCOUNT_LIMIT", "OFF")]).await;
    let policies =
        server.stranger().call_api().await.json()["policies"].as_array().unwrap().clone();
    let names: Vec<_> = policies.iter().map(|policy| &policy["name"]).collect();
    assert_eq!(names, ["auth", "email", "api", "recovery", "browser", "signup"]);
    assert_eq!(policies[0]["lock_seconds"], json!([1800, 3600, 7200, 14400]));
    assert_eq!(policies[0]["redis_down"], "limit_locally");
    assert_eq!((&policies[1]["limit"], &policies[1]["window_seconds"]), (&json!(7), &json!(7200)));
}

#[tokio::test]
async fn notifications_come_in_pages_newest_first_and_only_to_their_owner() {
    let (world, server) = World::with_server(&[]).await;
    world.add_user(BRUNO).await;
    let ana = server.stranger().authorised(ANA).await;
    for subject in ["one", "two", "three"] {
        ana.send_note(subject).await;
    }
    let first = ana.get("/api/v1/notifications?limit=2").await.json();
    let next = format!("/api/v1/notifications?limit=2&before={}", first["next"].as_str().unwrap());
    let last = ana.get(&next).await.json();
    let subjects =
        [&first["notifications"][0], &first["notifications"][1], &last["notifications"][0]];
    assert_eq!(subjects.map(|mail| &mail["subject"]), ["three", "two", "one"]);
    assert!(last["next"].is_null());
    for limit in ["0", "300", "-1", "many"] {
        let refused = ana.get(&format!("/api/v1/notifications?limit={limit}")).await;
        assert_eq!(refused.assert(422, "from 1 to 100").json()["field"], "limit");
    }
    assert!(server.stranger().authorised(BRUNO).await.notifications().await.is_empty());
}

#[tokio::test]
async fn the_openapi_document_gives_every_operation_its_429() {
    let (_world, server) = World::with_server(&[]).await;
    let document = server.stranger().get("/api/openapi.json").await.json();
    let paths = document["paths"].as_object().unwrap().values();
    let operations: Vec<_> = paths.flat_map(|path| path.as_object().unwrap().values()).collect();
    assert_eq!(operations.len(), 6);
    for operation in operations {
        let refusal = &operation["responses"]["429"];
        assert!(
            refusal["headers"]["Retry-After"].is_object()
                && refusal["headers"]["RateLimit"].is_object()
        );
        assert!(refusal["content"]["application/problem+json"].is_object());
    }
}

#[tokio::test]
async fn without_redis_one_instance_limits_in_the_database_and_says_so() {
    let (_world, server) = World::with_server(&[("REDIS_URL", ""), ("API_LIMIT", "1/1h")]).await;
    let office = server.client(OFFICE);
    assert_eq!((office.call_api().await.status, office.call_api().await.status), (200, 429));
    office.lock_the_address().await;
    assert_eq!(office.get("/readyz").await.json()["status"], "ready");
    assert!(server.log().contains("these limits count in the database"));
}

#[tokio::test]
async fn a_bad_token_is_told_from_none() {
    let (_world, server) = World::with_server(&[]).await;
    let client = server.stranger();
    assert_eq!(client.get("/api/v1/me").await.header("www-authenticate"), Some("Bearer"));
    let refused = client.with_token("nonsense").get("/api/v1/me").await;
    assert_eq!(refused.header("www-authenticate"), Some(r#"Bearer error="invalid_token""#));
}

#[tokio::test]
async fn the_docs_show_how_to_set_the_token_and_name_no_real_account() {
    let (_world, server) = World::with_server(&[]).await;
    for path in ["/api/docs", "/api/openapi.json"] {
        assert!(!server.stranger().get(path).await.text.contains(PASSWORD));
    }
    server.stranger().get("/api/docs").await.assert(200, "TOKEN=$(curl -s");
}

#[tokio::test]
async fn a_token_that_is_made_with_the_password_sends_a_notice() {
    let (world, server) = World::with_server(&[]).await;
    server.client(OFFICE).new_token(ANA).await;
    assert!(world.mail("An API token was made", 1).await.text.contains(OFFICE));
}

#[tokio::test]
async fn lookups_that_share_a_query_each_get_their_own_answer() {
    let (world, server) = World::with_server(&[("API_LIMIT", "1000/1h")]).await;
    world.add_user("bruno@example.com").await;
    let callers = [
        (server.stranger().authorised(ANA).await, json!(ANA)),
        (server.stranger().with_token(&"0".repeat(40)), json!(null)),
        (server.stranger().authorised("bruno@example.com").await, json!("bruno@example.com")),
    ];
    let calls = callers.iter().cycle().take(300).map(async |(client, email)| {
        let reply = client.get("/api/v1/me").await;
        assert_eq!(reply.status, if email.is_null() { 401 } else { 200 });
        assert_eq!(&reply.json()["email"], email);
    });
    join_all(calls).await;
}

#[tokio::test]
async fn a_token_that_is_revoked_under_load_fails_at_once_on_both_instances() {
    let settings = [("API_LIMIT", "1000000/1h")];
    let (world, first) = World::with_server(&settings).await;
    let second = world.serve(&settings).await;
    let browser = first.stranger().signed_in(ANA).await;
    let token = first.stranger().new_token(ANA).await;
    let (served, is_revoked) = (Cell::new(0), Cell::new(false));

    let calls = [&first, &second].into_iter().cycle().take(32).map(async |server| {
        let client = server.stranger().with_token(&token);
        while !is_revoked.get() {
            let status = client.get("/api/v1/me").await.status;
            served.set(served.get() + u32::from(status == 200));
        }
        client.get("/api/v1/me").await.status
    });
    let revoke = async {
        until("both are under load", async || served.get() > 200).await;
        browser.post("/account/tokens/revoke", &[]).await;
        is_revoked.set(true);
    };
    assert_eq!(tokio::join!(join_all(calls), revoke).0, [401; 32]);
}
