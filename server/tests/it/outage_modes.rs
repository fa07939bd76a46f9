//! `AUTH_OUTAGE`, `EMAIL_OUTAGE` and `API_OUTAGE`.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

fn all(mode: &str) -> [(&str, &str); 5] {
    [
        ("AUTH_OUTAGE", mode),
        ("EMAIL_OUTAGE", mode),
        ("API_OUTAGE", mode),
        ("INSTANCES", "2"),
        ("API_LIMIT", "30/1h"),
    ]
}

#[tokio::test]
async fn each_mode_admits_what_it_promises_and_keeps_what_is_locked() {
    let (mut world, before) = World::with_server(&[]).await;
    before.client(OFFICE).lock_the_address().await;
    world.limits("block --for 1h --ip 198.51.100.1", &[]).await;
    let ana = before.stranger().signed_in(ANA).await;
    drop(before);
    world.redis.kill();

    for (mode, hashes, mails, calls, refusal) in [
        ("allow", 12, 7, 32, 0),
        ("limit_locally", 10, 5, 30, 429),
        ("share", 5, 2, 15, 429),
        ("refuse", 0, 0, 0, 503),
    ] {
        let server = world.serve(&all(mode)).await;
        let told = server.event("store_down").await;
        assert!(
            told["policies"]
                .as_str()
                .unwrap()
                .contains(&format!("email={mode} api={mode} recovery={mode}"))
        );
        assert_eq!(server.log().contains("AUTH_OUTAGE is allow"), mode == "allow");
        server
            .stranger()
            .get("/api/openapi.json")
            .await
            .assert(200, &format!("api {mode}, email {mode}"));

        let (ana, stranger) = (ana.on(&server), server.stranger());
        let note = async |_| ana.post("/notifications", &[("subject", "Hi")]).await.status;
        let guesses = stranger.guess(&format!("{mode}@example.com"), 12).await;
        let notes = join_all((0..7).map(note)).await;
        let served = join_all((0..32).map(async |_| stranger.call_api().await.status)).await;
        assert_eq!(
            (server.hashes().await, count(&notes, 303), count(&served, 200)),
            (hashes, mails, calls),
            "{mode}"
        );
        let statuses = [guesses, notes, served].concat();
        assert!(
            statuses.iter().all(|status| [200, 303, 401, refusal].contains(status)),
            "{statuses:?}"
        );

        assert_eq!(server.client(OFFICE).sign_in(ANA).await, 429, "{mode}");
        assert_eq!(server.client(HOME).call_api().await.status, 429, "{mode}");
    }
}

#[tokio::test]
async fn a_flood_that_fills_local_keys_refuses_nobody_and_frees_no_spent_key() {
    let settings = [("API_OUTAGE", "limit_locally"), ("API_LIMIT", "3/1h"), ("LOCAL_KEYS", "20")];
    let (mut world, server) = World::with_server(&settings).await;
    world.redis.kill();
    server.event("store_down").await;

    let office = server.client(OFFICE);
    for _ in 0..3 {
        assert_eq!(office.call_api().await.status, 200);
    }
    for _ in 0..60 {
        assert_eq!(server.stranger().call_api().await.status, 200);
    }
    assert_eq!(office.call_api().await.status, 429);
}

#[tokio::test]
async fn under_refuse_nothing_is_locked_and_links_go_when_redis_is_back() {
    let settings = [("EMAIL_OUTAGE", "refuse"), ("API_OUTAGE", "Refuse")];
    let (mut world, server) = World::with_server(&settings).await;
    let strict = world.serve(&all("refuse")).await;
    assert_eq!(strict.stranger().call_api().await.json()["policies"][0]["redis_down"], "refuse");
    strict.stranger().get("/").await.assert(200, "nobody can sign in");
    world.redis.kill();
    strict.event("store_down").await;

    let office = strict.client(OFFICE);
    for reply in [
        office.call_api().await,
        office.try_password(ANA, "a guess").await,
        office.ask_for("/reset", ANA).await,
    ] {
        assert!(reply.assert(503, "checked").retry_after() > 0);
    }
    office.get("/").await.assert(200, "everything is refused");
    assert_eq!(office.guess(ANA, 12).await, [503; 12]);
    server.stranger().ask_for("/reset", ANA).await.assert(200, "Check your mail");
    world.outbox_settles().await;
    assert!(world.mails("").is_empty());

    world.redis.restart_empty().await.unwrap();
    world.mail("Reset your", 1).await;
    until("sign-in works", async || office.sign_in(ANA).await == 303).await;
}

#[tokio::test]
async fn share_without_instances_stops_start_up() {
    let settings = [("LISTEN", "127.0.0.1:0"), ("EMAIL_OUTAGE", "share")];
    let output = World::new().await.run(&["serve"], &settings, "").await;
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("INSTANCES")
    );
}

#[tokio::test]
async fn a_burst_is_enforced_and_described() {
    let settings = [("API_LIMIT", "10/1h burst 3"), ("EMAIL_LIMIT", "5/1h burst 2")];
    let (_world, server) = World::with_server(&settings).await;
    let office = server.client(OFFICE);
    office.get("/").await.assert(200, "3 of 3 left").assert(200, "5 per hour, up to 2 at once");

    let first = office.call_api().await;
    assert_eq!(first.header("ratelimit-policy"), Some(r#""api";q=10;w=3600;catraca-burst=3"#));
    let bursts = first.json()["policies"]
        .as_array()
        .unwrap()
        .iter()
        .map(|p| p["burst"].clone())
        .take(3)
        .collect::<Vec<_>>();
    assert_eq!(bursts, [json!(null), json!(2), json!(3)]);
    assert_eq!([office.call_api().await.status, office.call_api().await.status], [200; 2]);
    assert!((300..=360).contains(&office.call_api().await.assert(429, "burst 3").retry_after()));
}

#[tokio::test]
async fn calendar_rates_are_enforced_and_described() {
    let settings = [
        ("API_LIMIT", "2/calendar month"),
        ("EMAIL_LIMIT", "1/calendar month America/Sao_Paulo"),
        ("AUTH_LIMIT", "10/calendar week"),
    ];
    let (_world, server) = World::with_server(&settings).await;
    let office = server.client(OFFICE);
    let home = office.get("/").await;
    home.assert(200, "2 per calendar month (UTC).").assert(200, "10 per calendar week (UTC).");
    assert!(!home.text.contains("Full again"));

    let first = office.call_api().await;
    let email = &first.json()["policies"][1];
    assert_eq!([&email["calendar"], &email["time_zone"]], ["month", "America/Sao_Paulo"]);
    let reset = first.header("x-ratelimit-reset").unwrap().parse().unwrap();
    let reset = jiff::Timestamp::from_second(reset).unwrap().to_string();
    assert!(reset.ends_with("-01T00:00:00Z"), "{reset}");
    assert_eq!(office.call_api().await.status, 200);
    office.call_api().await.assert(429, "2/calendar month");

    let ana = server.stranger().authorised(ANA).await;
    assert_eq!(ana.send_note("One").await.status, 202);
    ana.send_note("Two").await.assert(429, "1/calendar month America/Sao_Paulo");
}
