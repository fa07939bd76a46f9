//! When there is too little of something, who is refused first.

use std::time::Duration;

use chaos::Signal;
use futures_util::future::join_all;
use tokio::{io::AsyncWriteExt, task::JoinSet, time::sleep};

use crate::support::*;

const CHOOSE: &[(&str, &str)] = &[("password", NEW_PASSWORD)];

fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

/// Sends `times` requests at once, and returns when `refused` have had a 503. The rest go on.
async fn flood<F: Future<Output = u16> + Send + 'static>(
    times: usize,
    refused: usize,
    request: impl Fn() -> F,
) -> JoinSet<u16> {
    rlimit::increase_nofile_limit(8192).unwrap();
    let mut requests: JoinSet<_> = (0..times).map(|_| request()).collect();
    for _ in 0..refused {
        assert_eq!(requests.join_next().await.unwrap().unwrap(), 503);
    }
    requests
}

/// As a container's CPU quota does.
#[tokio::test]
async fn a_process_that_is_paused_for_longer_than_the_timeout_leaves_no_decision_unmetered() {
    let (_world, mut server) = World::with_server(&[("REDIS_TIMEOUT", "500ms")]).await;
    let (client, done) = (server.stranger(), std::cell::Cell::new(false));
    until("Redis is in use", async || client.call_api().await.header("ratelimit").is_some()).await;
    let calls = join_all((0..32).map(async |_| {
        while !done.get() {
            assert!(client.moved_to(&fresh_ip()).call_api().await.header("ratelimit").is_some());
        }
    }));
    let pauses = async {
        for _ in 0..8 {
            sleep(Duration::from_millis(30)).await;
            server.signal(Signal::STOP);
            sleep(Duration::from_millis(600)).await;
            server.signal(Signal::CONT);
        }
        done.set(true);
    };
    tokio::join!(calls, pauses);
    assert!(server.events("store_down").is_empty());
}

#[tokio::test]
async fn known_browsers_and_holders_of_a_link_get_in_while_strangers_fill_the_hasher() {
    let (world, server) = World::with_server(&[("ACCOUNT_LIMIT", "off")]).await;
    world.add_user(BRUNO).await;
    world.slow_down_the_hash_of(BRUNO, FOR_EVER).await;
    let laptop = server.client(HOME).signed_in(ANA).await;
    laptop.ask_for("/reset", ANA).await;
    let link = link_in(&world.mail("Reset your", 1).await);

    let _guesses = flood(300, 300 - 64 - cores(), || {
        let stranger = server.stranger();
        async move { stranger.sign_in(BRUNO).await }
    })
    .await;
    assert_eq!(server.stranger().sign_in(ANA).await, 503);
    assert_eq!(laptop.sign_in(ANA).await, 303);
    assert_eq!(server.stranger().post(&link, CHOOSE).await.status, 303);
}

#[tokio::test]
async fn a_crowd_from_one_address_is_told_to_retry_and_nobody_else_is() {
    let (world, server) = World::with_server(&[("ACCOUNT_LIMIT", "off")]).await;
    world.add_user(BRUNO).await;
    world.slow_down_the_hash_of(BRUNO, FOR_EVER).await;
    let (office, laptop) = (server.client(OFFICE), server.client(OFFICE).signed_in(ANA).await);

    let _crowd = flood(1100, 1100 - 10 - 256, || {
        let office = office.clone();
        async move { office.sign_in(BRUNO).await }
    })
    .await;
    assert_eq!((laptop.sign_in(ANA).await, server.stranger().call_api().await.status), (303, 200));

    // The hasher is paused, so other strangers can only be seen to get a place in its queue.
    let other = server.stranger();
    let queued = until("it is queued", async || {
        server.metric("hashes_waiting", &[]).await as usize == 11_usize.saturating_sub(cores())
    });
    tokio::select! {
        status = other.sign_in(ANA) => assert_eq!(status, 303),
        _ = queued => {}
    }
}

#[tokio::test]
async fn one_client_cannot_fill_the_hasher_with_new_passwords() {
    let (world, server) = World::with_server(&[]).await;
    world.add_user(BRUNO).await;
    let (bruno, ana) =
        (server.stranger().signed_in(BRUNO).await, server.stranger().signed_in(ANA).await);
    let costly = "4@8({[<3691!|70$5+%2".repeat(5);

    let _posts = flood(200, 0, || {
        let (bruno, costly) = (bruno.clone(), costly.clone());
        async move { bruno.post("/account/password", &[("password", &costly)]).await.status }
    })
    .await;
    until("his queue is full", async || server.metric("hashes_waiting", &[]).await >= 30).await;
    assert!(
        server.metric("hashes_running", &[]).await <= 1
            && server.metric("hashes_waiting", &[]).await <= 33
    );
    assert_eq!((ana.sign_in(ANA).await, server.stranger().sign_in(ANA).await), (303, 303));
}

#[tokio::test]
async fn slow_senders_hold_no_places_and_crowd_out_only_their_own_address() {
    let (_world, server) = World::with_server(&[]).await;
    let mut answers = JoinSet::new();
    for _ in 0..1100 {
        let head = raw_request("POST /login", OFFICE, "content-length: 20000\r\n");
        let mut socket = server.connect().await;
        socket.write_all((head + &"a".repeat(16 * 1024)).as_bytes()).await.unwrap();
        answers.spawn(read_status(socket));
    }
    assert_eq!(answers.join_next().await.unwrap().unwrap(), Some(503), "it holds 8 of the 16 MiB");
    assert_eq!(server.client(OFFICE).sign_in(ANA).await, 303);
    // This body is too long to be read in one piece.
    let long = [("email", ANA), ("password", PASSWORD), ("padding", &"a".repeat(60_000))];
    assert_eq!(server.stranger().post("/login", &long).await.status, 303);

    let statuses: Vec<_> = answers.join_all().await.into_iter().flatten().collect();
    assert!(count(&statuses, 408) >= 500 && count(&statuses, 503) >= 500);
    assert_eq!(count(&statuses, 408) + count(&statuses, 503), 1099);
}

#[tokio::test]
async fn making_tokens_spends_the_api_quota_and_revoking_or_signing_out_never_does() {
    let (world, server) = World::with_server(&[("API_LIMIT", "3/1h")]).await;
    let ana = server.client(HOME).signed_in(ANA).await;
    let make = async |_| ana.post("/account/tokens", &[("name", "typed")]).await.status;
    let statuses = join_all((0..9).map(make)).await;
    assert_eq!((count(&statuses, 200), world.db.count("api_tokens").await), (3, 3));

    let refused = ana.post("/account/tokens", &[("name", "typed last")]).await;
    assert!(refused.assert(429, "typed last").retry_after() > 0);
    let revoke = format!("/account/tokens/{}", refused.between("/account/tokens/", "\""));
    assert_eq!((ana.post(&revoke, &[]).await.status, world.db.count("api_tokens").await), (303, 2));
    ana.post("/logout", &[]).await;
    assert!(!ana.is_signed_in().await);
}
