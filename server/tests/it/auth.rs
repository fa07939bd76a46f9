use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_tenth_wrong_password_locks_that_address_and_no_other() {
    let (_world, server) = World::with_server(&[("SUPPORT_CONTACT", "help@example.com")]).await;
    let office = server.client(OFFICE);
    assert_eq!(office.guess(ANA, 9).await, [401; 9]);

    let tenth = office.try_password(ANA, "a guess").await;
    tenth
        .assert(429, "30 minutes")
        .assert(429, "would last 1 hour")
        .assert(429, "help@example.com");
    assert_eq!(tenth.retry_after(), 1800);

    assert_eq!(office.sign_in(ANA).await, 429);
    office.get("/login").await.assert(429, "Sign-in is paused");
    assert_eq!(server.hashes().await, 10, "nothing is hashed during a lock");
    assert_eq!(server.client(HOME).sign_in(ANA).await, 303);
    server.assert_nothing_fell_back().await;
}

#[tokio::test]
async fn the_form_warns_from_three_tries_left_and_looking_at_it_spends_nothing() {
    let (_world, server) = World::with_server(&[]).await;
    let office = server.client(OFFICE);
    office.guess(ANA, 5).await;
    assert!(!office.try_password(ANA, "a guess").await.text.contains("left"));
    for warning in
        ["3 tries left, then sign-in pauses for 30 minutes", "2 tries left", "1 try left"]
    {
        assert_eq!(office.get("/login").await.status, 200);
        let reply = office.try_password(ANA, "a guess").await;
        reply.assert(401, warning).assert(401, ANA);
        assert!(!reply.text.contains("a guess"));
    }
}

#[tokio::test]
async fn a_second_lock_is_longer_than_the_first() {
    let (_world, server) =
        World::with_server(&[("AUTH_LIMIT", "2/15m"), ("AUTH_LOCKOUT", "1s,1h")]).await;
    let office = server.client(OFFICE);
    for seconds in [1, 3600] {
        until("the form is back", async || office.get("/login").await.status == 200).await;
        assert_eq!(office.guess(ANA, 1).await, [401]);
        assert_eq!(office.try_password(ANA, "a guess").await.retry_after(), seconds);
    }
}

#[tokio::test]
async fn two_hundred_wrong_passwords_at_once_cause_ten_hashes() {
    let (_world, server) = World::with_server(&[]).await;
    let office = server.client(OFFICE);
    let statuses = join_all((0..200).map(|_| office.guess(ANA, 1))).await.concat();
    assert_eq!((count(&statuses, 401), count(&statuses, 429)), (9, 191));
    assert_eq!(server.hashes().await, 10);
    server.assert_nothing_fell_back().await;
}

#[tokio::test]
async fn thirty_right_passwords_at_once_from_one_office_all_get_in() {
    let (_world, server) = World::with_server(&[]).await;
    let statuses = join_all((0..30).map(async |_| server.client(OFFICE).sign_in(ANA).await)).await;
    assert_eq!(statuses, [303; 30]);
}

#[tokio::test]
async fn a_success_on_another_account_forgives_nothing() {
    let (world, server) = World::with_server(&[]).await;
    world.add_user(BRUNO).await;
    server.client(OFFICE).guess(ANA, 9).await;
    assert_eq!(server.client(OFFICE).sign_in(BRUNO).await, 303);
    assert_eq!(server.client(OFFICE).guess(ANA, 1).await, [429]);
}

#[tokio::test]
async fn forged_entries_and_one_subscribers_addresses_share_a_counter() {
    let (_world, server) = World::with_server(&[]).await;
    for pattern in ["198.51.100.N, 203.0.113.7", "2001:db8:1:2::N"] {
        let mut statuses = Vec::new();
        for n in 1..=10 {
            statuses
                .extend(server.client(&pattern.replace('N', &n.to_string())).guess(ANA, 1).await);
        }
        assert_eq!((count(&statuses, 401), statuses[9]), (9, 429), "{pattern}");
    }
    assert_eq!(server.client(OFFICE).sign_in(ANA).await, 429);
}

#[tokio::test]
async fn the_page_the_api_and_a_password_change_spend_the_same_tries() {
    let (_world, server) = World::with_server(&[]).await;
    let member = server.client(HOME).signed_in(ANA).await.moved_to(OFFICE);
    let change = [("current_password", "a guess"), ("password", NEW_PASSWORD)];
    member.post("/account/password", &change).await.assert(401, "current password is not right");

    let office = server.client(OFFICE);
    office.guess(ANA, 7).await;
    let guess = json!({ "email": ANA, "password": "a guess" });
    let ninth = office.post_json("/api/v1/tokens", guess.clone()).await;
    assert_eq!((ninth.status, &ninth.json()["attempts_left"]), (401, &json!(1)));
    let tenth = office.post_json("/api/v1/tokens", guess).await;
    assert_eq!((tenth.retry_after(), &tenth.json()["violated-policies"]), (1800, &json!(["auth"])));
}

#[tokio::test]
async fn an_unknown_email_is_hashed_and_answered_like_a_known_one() {
    let (_world, server) = World::with_server(&[]).await;
    let known = server.stranger().try_password(ANA, "a guess").await;
    let unknown = server.stranger().try_password(NOBODY, "a guess").await;
    assert_eq!(known.without_nonce().replace(ANA, NOBODY), unknown.without_nonce());
    assert!(known.headers.keys().eq(unknown.headers.keys()));
    assert_eq!(server.hashes().await, 2);
}

#[tokio::test]
async fn a_guess_counts_even_if_the_guesser_hangs_up() {
    let (world, server) = World::with_server(&[("AUTH_LIMIT", "1/15m")]).await;
    world.slow_down_the_hash_of(ANA, 100).await;
    let office = server.client(OFFICE);
    tokio::select! {
        _ = office.request(Method::POST, "/login").form(&[("email", ANA), ("password", "a guess")]).send() => {}
        _ = until("the hash has begun", async || server.hashes().await == 1) => {}
    }
    until("the failure is counted", async || office.get("/login").await.status == 429).await;
}

#[tokio::test]
async fn beyond_the_hashers_queue_sign_ins_get_a_503_and_spend_nothing() {
    let (world, server) = World::with_server(&[("ACCOUNT_LIMIT", "off")]).await;
    world.slow_down_the_hash_of(ANA, FOR_EVER).await;
    let cores = std::thread::available_parallelism().unwrap().get();
    let mut attempts = tokio::task::JoinSet::new();
    for _ in 0..cores + 200 {
        let client = server.stranger();
        attempts.spawn(async move { (client.try_password(ANA, "a guess").await, client) });
    }
    let mut refused = Vec::new();
    while refused.len() < 200 - 64 {
        refused.push(attempts.join_next().await.unwrap().unwrap());
    }
    let gauges = async || {
        [server.metric("hashes_running", &[]).await, server.metric("hashes_waiting", &[]).await]
    };
    until("each core hashes and 64 wait", async || gauges().await == [cores as u64, 64]).await;
    assert!(refused.iter().all(|(reply, _)| reply.status == 503 && reply.retry_after() > 0));
    refused[0].0.assert(503, ANA);
    refused[0].1.get("/").await.assert(200, "10 of 10 left");
}
