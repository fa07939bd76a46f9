//! `catraca check`. Its lines about TLS, relays and poolers are tested with those, in `chaos`.

use std::time::Duration;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use chaos::{
    Cluster, Hosted, Link, Port, Proxy, Quirk, Redis, Setup, ShardingOptions, ShardingProxy,
};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn good_settings_pass_and_what_is_not_set_is_no_failure() {
    let (world, axiom) = (World::new().await, Axiom::start().await);
    let smtp = format!("smtp://{}", world.smtp.address());
    assert_eq!(world.check(&[&axiom.settings()[..], &[("SMTP_URL", &smtp)]].concat()).await, "");
    assert!(world.smtp.mails().is_empty());
    assert_eq!((axiom.offered().len(), axiom.events("check").len()), (1, 1));
    assert!(world.redis.script_calls().await.unwrap() >= 4);

    let empty = Database::create().await;
    // So that SQLite's file exists.
    empty.execute("SELECT 1").await;
    let output =
        world.run(&["check"], &[("DATABASE_URL", &empty.url), ("REDIS_URL", "")], "").await;
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("will apply 13 migrations"), "{output:?}");
    // It would exist, had anything been migrated.
    empty.execute("CREATE TABLE users (id TEXT)").await;
}

#[tokio::test]
async fn each_broken_set_up_fails_with_its_setting_and_without_its_password() {
    let (world, axiom, closed) = (World::new().await, Axiom::start().await, Port::claim().unwrap());
    let evicting = Setup::default().config("maxmemory-policy allkeys-lru").start().await.unwrap();
    for user in ["app on >hunter2 ~* +@all -incr", "narrow on >hunter2 ~catraca:probe* +@all"] {
        let add_user = format!("ACL SETUSER {user}");
        world.redis.expect_ok(&add_user.split(' ').collect::<Vec<_>>()).await.unwrap();
    }
    let (redis, closed) = (world.redis.address(), closed.address());
    for (setting, value, cause) in [
        ("DATABASE_URL", "sqlite:///no/such/folder/catraca.db".into(), "cannot open"),
        ("DATABASE_URL", format!("postgres://app:hunter2@{closed}/catraca"), "address"),
        ("REDIS_URL", format!("redis://:hunter2@{closed}"), "address"),
        ("REDIS_URL", format!("redis://other:hunter2@{redis}"), "password"),
        ("REDIS_URL", format!("redis://app:hunter2@{redis}"), "INCR"),
        ("REDIS_URL", format!("redis://narrow:hunter2@{redis}"), "REDIS_PREFIX"),
        ("REDIS_URL", "redis://:hunter2@no..such".into(), "DNS"),
        ("REDIS_URL", format!("redis://app:hunter2#48@{redis}"), "# as %23"),
        ("SMTP_URL", format!("smtp://app:hunter2#48@{closed}"), "# as %23"),
        ("SMTP_URL", format!("smtp://{closed}?hunter2@{closed}"), "? as %3F"),
        ("DATABASE_URL", format!("postgres://app:hunter2/48@{closed}/catraca"), "/ as %2F"),
        ("REDIS_URL", format!("redis://{redis}?tls=true&db=3"), "tls"),
        ("REDIS_URL", evicting.url(), "noeviction"),
        ("REDIS_CA_FILE", "/no/such/file".into(), "rediss"),
        ("REDIS_PREFIX", "two words".into(), "two words"),
        ("SMTP_URL", format!("smtp://app:hunter2@{closed}"), "address"),
        ("CLIENT_IP_HEADER", "two words".into(), "header"),
        ("AXIOM_TOKEN", "hunter2".into(), "403"),
    ] {
        let failed = world.check(&[&axiom.settings()[..], &[(setting, &value)]].concat()).await;
        assert!(failed.contains(setting) && failed.contains(cause), "{setting}: {failed}");
        assert!(!failed.contains("hunter2") && failed.matches("FAIL").count() == 1, "{failed}");
    }

    world.db.execute("UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1").await;
    assert!(world.check(&[]).await.contains("upgrade this binary"));
}

#[tokio::test]
async fn a_test_mail_is_sent_once_and_the_relays_answer_is_printed() {
    let world = World::new().await;
    let smtp = format!("smtp://{}", world.smtp.address());
    let check = async |smtp| {
        let settings = [("SMTP_URL", smtp), ("PUBLIC_URL", "https://catraca.example.com")];
        let output = world.run(&["check", "--mail-to", " Bruno@Example.com "], &settings, "").await;
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    };

    let (status, printed) = check(&smtp).await;
    assert!(status == Some(0) && printed.contains("250 kept"), "{printed}");
    assert_eq!(world.smtp.mails().iter().map(|mail| &mail.to).collect::<Vec<_>>(), [BRUNO]);
    assert_eq!(world.db.count("outbox").await, 0);

    for (refusal, advice) in [
        ("554 Message rejected: Email address is not verified", "no-reply@catraca.example.com"),
        ("550 5.1.1 No such user", "another address"),
        ("451 4.3.0 Busy", "again later"),
    ] {
        world.smtp.refuse_with(Some(refusal));
        let (status, printed) = check(&smtp).await;
        assert_eq!(status, Some(1));
        assert!(printed.contains(&refusal[4..]) && printed.contains(advice), "{printed}");
    }
    let (status, printed) = check("").await;
    assert!(status == Some(1) && printed.contains("FAIL  SMTP_URL"), "{printed}");
}

#[tokio::test]
async fn a_redis_that_is_further_away_than_the_timeout_fails() {
    let world = World::new().await;
    let proxy = Proxy::start(world.redis.address()).await.unwrap();
    proxy.set(Link::Delay(Duration::from_millis(150)));
    let url = format!("redis://{}", proxy.address());
    // An empty value gives the default, which is 250 ms.
    assert!(
        world
            .check(&[("REDIS_URL", &url), ("REDIS_TIMEOUT", "")])
            .await
            .contains("raise REDIS_TIMEOUT")
    );
    assert_eq!(world.check(&[("REDIS_URL", &url), ("REDIS_TIMEOUT", "10s")]).await, "");
}

#[tokio::test]
async fn axiom_must_store_a_real_event_and_its_answer_is_shown() {
    let (world, axiom) = (World::new().await, Axiom::start().await);
    let region = "ingest is only allowed into datasets in the primary region";
    let partly =
        json!({ "ingested": 0, "failed": 1, "failures": [{ "error": "too many fields" }] });
    for (answer, shown) in [
        ((StatusCode::BAD_REQUEST, Json(json!({ "message": region }))).into_response(), region),
        (Json(partly).into_response(), "too many fields"),
        ("<h1>Welcome</h1>".into_response(), "Welcome"),
        (Redirect::to("/sign-in").into_response(), "303"),
        (
            (StatusCode::FORBIDDEN, format!("no such token: {AXIOM_TOKEN}")).into_response(),
            "no such token",
        ),
    ] {
        axiom.answer_once(answer);
        let failed = world.check(&axiom.settings()).await;
        assert!(failed.contains("AXIOM_URL") && failed.contains(shown), "{failed}");
        assert!(!failed.contains(AXIOM_TOKEN), "{failed}");
    }
    let printed = world.run(&["check"], &axiom.settings(), "").await.stdout;
    assert!(String::from_utf8(printed).unwrap().contains(r#""ingested":1"#));
}

#[tokio::test]
async fn an_address_that_is_taken_fails_unless_catraca_has_taken_it() {
    let (world, server) = World::with_server(&[]).await;
    let (other_program, catraca) = (world.smtp.address().to_string(), server.address().to_string());
    assert!(world.check(&[("LISTEN", &other_program)]).await.starts_with("FAIL  LISTEN"));
    assert!(world.check(&[("METRICS_LISTEN", &catraca)]).await.starts_with("FAIL  METRICS_LISTEN"));
    assert_eq!(world.check(&[("LISTEN", &catraca)]).await, "");
}

/// The notes about Redis, from a check that must pass.
async fn notes(world: &World, settings: Settings<'_>) -> Vec<String> {
    let output = world.run(&["check"], settings, "").await;
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8_lossy(&output.stdout);
    printed.lines().filter(|line| line.starts_with("note  REDIS")).map(Into::into).collect()
}

#[tokio::test]
async fn a_sharded_redis_passes_with_notes_on_what_would_make_it_better() {
    let world = World::new().await;
    let hosted = async |quirk| Hosted::start(world.redis.address(), quirk).await.unwrap();
    let (sharded, serverless) =
        (hosted(Quirk::OneSlotPerScript).await, hosted(Quirk::ScriptNeedsAKey).await);
    let second = Redis::start().await.unwrap();
    let servers = vec![world.redis.address(), second.address()];
    let without_tags = ShardingProxy::start(servers, ShardingOptions::default()).await.unwrap();
    let cluster = Cluster::of(1, Setup::default()).await.unwrap();
    let node = &cluster.shards[0];
    node.expect_ok(&[
        "ACL", "SETUSER", "app", "on", ">p", "~*", "+@all", "-asking", "-scan", "-config",
    ])
    .await
    .unwrap();

    for (url, buckets, expected) in [
        (serverless.url(), "", &[][..]),
        (sharded.url(), "", &["REDIS_BUCKETS"]),
        (sharded.url(), "3", &[]),
        (without_tags.url(), "", &["REDIS_BUCKETS"]),
        (without_tags.url(), "3", &["hash tags"]),
        (cluster.url(), "", &["cluster-require-full-coverage", "REDIS_BUCKETS"]),
        (cluster.url().replace("//", "//app:p@"), "3", &["+asking", "+scan"]),
    ] {
        let notes = notes(&world, &[("REDIS_URL", &url), ("REDIS_BUCKETS", buckets)]).await;
        assert_eq!(notes.len(), expected.len(), "{url}: {notes:?}");
        assert!(notes.iter().zip(expected).all(|(note, text)| note.contains(text)), "{notes:?}");
    }
}
