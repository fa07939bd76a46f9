//! Today's binary, on what released ones stored. Each fixture's README says how it was made.

use std::{env, fs};

use chaos::Redis;
use serde_json::Value;
use sink::Sink;

use crate::support::*;

/// A world as `commit` left it a moment ago, and the secrets that its users hold.
async fn left_by(commit: &str) -> (World, Value) {
    let database = if env::var_os("TEST_POSTGRES").is_some() { "postgres" } else { "sqlite" };
    let folder = format!("{}/tests/fixtures/{commit}/{database}", env!("CARGO_MANIFEST_DIR"));
    let read = |file| fs::read_to_string(format!("{folder}/{file}")).unwrap();
    let secrets: Value = serde_json::from_str(&read("secrets.json")).unwrap();
    let age = jiff::Timestamp::now().as_millisecond() - secrets["made_at"].as_i64().unwrap();

    let (db, redis) = (Database::create().await, Redis::start().await.unwrap());
    db.execute(&later_by(age, &read("dump.sql"))).await;
    for line in later_by(age, &read("redis.txt")).lines() {
        let [key, expiry, value] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        redis.expect_ok(&["SET", key, value, "PXAT", expiry]).await.unwrap();
    }
    (World { db, redis, smtp: Sink::start().await.unwrap() }, secrets)
}

/// Every number of 13 digits is a time in milliseconds.
fn later_by(millis: i64, text: &str) -> String {
    let is_separator = |c: char| " ,:()}\n".contains(c);
    let words = text.split_inclusive(is_separator).map(|word| {
        let digits = word.trim_end_matches(is_separator);
        match digits.parse::<i64>() {
            Ok(time) if digits.len() == 13 => word.replace(digits, &(time + millis).to_string()),
            _ => word.into(),
        }
    });
    words.collect()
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
async fn mail_that_5b2ee46_left_waiting_goes_out_when_its_window_ends() {
    let (world, _) = left_by("5b2ee46").await;
    world.redis.expect_ok(&["FLUSHALL"]).await.unwrap();
    world.db.execute("UPDATE outbox SET due_at = due_at - 3600000").await;
    let server = world.serve(&[]).await;

    let link = link_in(&world.mail("Unlock", 1).await);
    assert_eq!(server.stranger().post(&link, &[]).await.status, 303);
    assert_eq!(world.mails("").len(), 1, "what was sent is not sent again");
}
