//! Today's binary, on what released ones stored. Each fixture's README says how it was made.

use std::{env, fs};

use chaos::{Age, Redis};
use serde_json::Value;
use sink::Sink;

use crate::support::*;

/// A world as `commit` left it a moment ago, and the secrets that its users hold.
async fn left_by(commit: &str) -> (World, Value) {
    let database = if env::var_os("TEST_POSTGRES").is_some() { "postgres" } else { "sqlite" };
    let folder = format!("{}/tests/fixtures/{commit}/{database}", env!("CARGO_MANIFEST_DIR"));
    let read = |file| fs::read_to_string(format!("{folder}/{file}")).unwrap();
    let secrets: Value = serde_json::from_str(&read("secrets.json")).unwrap();
    let age = Age::since(secrets["made_at"].as_u64().unwrap());

    let (db, redis) = (Database::create().await, Redis::start().await.unwrap());
    db.execute(&age.add_to(&read("dump.sql"))).await;
    age.load(&read("redis.txt"), &redis).await.unwrap();
    (World { db, redis, smtp: Sink::start().await.unwrap() }, secrets)
}

#[tokio::test]
async fn every_credential_of_5b2ee46_still_works() {
    let (world, secrets) = left_by("5b2ee46").await;
    let (server, secret) = (world.serve(&[]).await, |name| secrets[name].as_str().unwrap());
    assert_eq!(server.stranger().sign_in(ANA).await, 303);

    let signed_in = server.stranger();
    signed_in.set_cookie("catraca_session", secret("catraca_session"));
    signed_in.get("/notifications").await.assert(200, "Olá 2");

    let known = server.client("203.0.113.1");
    known.set_cookie("catraca_browser", secret("catraca_browser"));
    assert_eq!(known.sign_in(ANA).await, 303, "a known browser passes its address's lock");

    let me = server.stranger().with_token(secret("token")).get("/api/v1/me").await;
    assert_eq!(me.assert(200, ANA).header("x-ratelimit-remaining"), Some("96"));

    let reset = server.stranger().post(secret("link"), &[("password", NEW_PASSWORD)]).await;
    assert_eq!(reset.status, 303);
}

#[tokio::test]
async fn the_counts_locks_and_blocks_of_5b2ee46_go_on() {
    let (world, secrets) = left_by("5b2ee46").await;
    let server = world.serve(&[]).await;
    let from = |host: u8| server.client(&format!("203.0.113.{host}"));

    let locked = from(1).try_password(ANA, PASSWORD).await;
    assert!((1500..=1800).contains(&locked.assert(429, "would last 1 hour").retry_after()));
    assert_eq!(from(2).guess(ANA, 3).await, [401, 401, 429]);
    assert_eq!(from(3).call_api().await.header("x-ratelimit-remaining"), Some("57"));
    let blocked = from(4);
    for reply in [
        blocked.get("/login").await,
        blocked.call_api().await,
        blocked.ask_for("/reset", ANA).await,
    ] {
        assert!((86_000..=86_400).contains(&reply.assert(429, "").retry_after()));
    }
    assert_eq!(from(5).sign_in(ANA).await, 303);
    assert_eq!(server.stranger().guess(NOBODY, 3).await, [401, 401, 429], "27 of 30 were spent");

    let ana = server.stranger().with_token(secrets["token"].as_str().unwrap());
    ana.send_note("One too many").await.assert(429, "email");
}

#[tokio::test]
async fn check_leaves_the_keys_of_a_running_release_alone_and_serve_moves_them_before_it_serves() {
    let (world, _) = left_by("5b2ee46").await;
    let old_keys =
        async || world.redis.cli(&["KEYS", "catraca:[wr]1:*"]).await.unwrap().lines().count();
    let before = old_keys().await;
    assert_eq!(world.check(&[]).await, "");
    assert!(before > 5 && old_keys().await == before, "{before}");

    let _server = world.serve(&[]).await;
    assert_eq!(old_keys().await, 0);
}

#[tokio::test]
async fn mail_that_5b2ee46_left_waiting_goes_out_when_its_window_ends() {
    let (world, _) = left_by("5b2ee46").await;
    world.redis.expect_ok(&["FLUSHALL"]).await.unwrap();
    world.db.execute("UPDATE outbox SET due_at = due_at - 3600000").await;
    let server = world.serve(&[]).await;

    let link = link_in(&world.mail("Unlock", 1).await);
    assert_eq!(server.stranger().post(&link, &[]).await.status, 303);
    assert_eq!(world.mails("").len(), 1, "what was sent is not sent again");
}

#[tokio::test]
async fn failed_mail_of_each_format_shows_the_relays_words_only_if_they_are_about_that_mail() {
    let (world, secrets) = left_by("5b2ee46").await;
    world.db.execute(include_str!("../fixtures/a818d07/mail_failures.sql")).await;
    let server = world.serve(&[("SMTP_URL", "")]).await;
    world.db.execute(include_str!("../fixtures/mail_failures.sql")).await;

    let mails =
        server.stranger().with_token(secrets["token"].as_str().unwrap()).notifications().await;
    let reason =
        |subject| mails.iter().find(|mail| mail["subject"] == subject).unwrap()["reason"].clone();
    assert_eq!(reason("No such user"), "permanent error (550): 5.1.1 No such user");
    assert_eq!(
        reason("Access denied"),
        "This site could not send the mail yet, and will try again."
    );
    assert_eq!(reason("Given up"), "This site could not send the mail.");
    assert_eq!(reason("Refused"), "permanent error (552): 5.3.4 Message too large");
    assert_eq!(
        world.db.count("outbox WHERE reason LIKE '%arn:aws%'").await,
        2,
        "the operator has them"
    );
}

const AS_ED9B015_RAN: &[(&str, &str)] = &[("REDIS_BUCKETS", "3"), ("API_LIMIT", "100/1h")];

/// What the addresses of that fixture must meet, whether or not Redis has kept their counts.
async fn check_the_locks_of_ed9b015(server: &Server) {
    let from = |host: u8| server.client(&format!("203.0.113.{host}"));
    let locked = from(1).try_password(ANA, PASSWORD).await;
    assert!((1500..=1800).contains(&locked.assert(429, "would last 1 hour").retry_after()));
    assert!((86_000..=86_400).contains(&from(4).call_api().await.assert(429, "").retry_after()));
    assert!((900..=1200).contains(&from(6).call_api().await.assert(429, "").retry_after()));
    assert_eq!(from(5).sign_in(ANA).await, 303);
}

#[tokio::test]
async fn the_counts_locks_and_blocks_of_ed9b015_go_on_in_their_buckets() {
    let (world, _) = left_by("ed9b015").await;
    world.db.execute("DELETE FROM locks").await;
    let server = world.serve(AS_ED9B015_RAN).await;

    check_the_locks_of_ed9b015(&server).await;
    assert_eq!(server.client("203.0.113.2").guess(ANA, 3).await, [401, 401, 429]);
    let call = server.client("203.0.113.3").call_api().await;
    assert_eq!(call.header("x-ratelimit-remaining"), Some("57"));
}

#[tokio::test]
async fn the_locks_that_ed9b015_recorded_hold_without_its_redis() {
    let (world, _) = left_by("ed9b015").await;
    world.redis.expect_ok(&["FLUSHALL"]).await.unwrap();
    let rows = world.db.count("locks").await;
    let server = world.serve(AS_ED9B015_RAN).await;
    check_the_locks_of_ed9b015(&server).await;
    let shown = world.limits("show --account nobody@example.com", AS_ED9B015_RAN).await;
    assert!(shown.contains("unlock --ip 203.0.113.1"), "{shown}");

    server.client(HOME).lock_the_address().await;
    let next = format!("catraca_rate_locks WHERE number = {} AND key = '{HOME}'", rows + 1);
    assert_eq!(world.db.count(&next).await, 1);
}

/// A running instance makes the limiter's table again in a database that was restored from an older dump.
#[tokio::test]
async fn the_locks_of_a_restored_dump_join_those_that_were_recorded_since() {
    let (world, _) = left_by("ed9b015").await;
    world.redis.expect_ok(&["FLUSHALL"]).await.unwrap();
    let builder = limiter::Limiter::builder().database(&world.db.url).namespace("catraca");
    let running = builder.database_timeout(chaos::PATIENCE).start().unwrap();
    let api = limiter::Policy::new("api", "1/1h".parse().unwrap(), limiter::Outage::Allow);
    running.quota(api).unwrap().block(&limiter::Key::new(HOME), chaos::PATIENCE).await.unwrap();
    running.shut_down(chaos::PATIENCE).await.unwrap();

    let server = world.serve(AS_ED9B015_RAN).await;
    check_the_locks_of_ed9b015(&server).await;
    assert_eq!(server.client(HOME).call_api().await.status, 429);
    assert_eq!(world.db.count("catraca_rate_locks WHERE number <= 15").await, 15);
}

#[tokio::test]
async fn a_form_that_ed9b015_showed_can_still_be_sent_and_acts_once() {
    let (world, secrets) = left_by("ed9b015").await;
    let secret = |name| secrets[name].as_str().unwrap();
    let server = world.serve(AS_ED9B015_RAN).await;
    // This fails unless the migration has dropped the fixture's table.
    world.db.execute("CREATE TABLE form_posts (id TEXT)").await;

    let ana = server.client("198.51.100.1");
    for cookie in ["catraca_session", "catraca_browser", "catraca_forms"] {
        ana.set_cookie(cookie, secret(cookie));
    }
    let note = [("subject", "Outra"), ("body", "Hello."), ("once", secret("note_form"))];
    for _ in 0..2 {
        assert_eq!(ana.post("/notifications", &note).await.status, 303);
    }
    let mails = server.stranger().with_token(secret("token")).notifications().await;
    assert_eq!(mails.iter().filter(|mail| mail["subject"] == "Outra").count(), 1);
}
