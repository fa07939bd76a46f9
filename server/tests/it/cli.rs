use std::process::Output;

use crate::support::*;

fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn stderr(output: Output) -> String {
    assert!(!output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn a_bad_setting_stops_start_up_and_is_named_without_its_password() {
    let world = World::new().await;
    for (name, value) in [
        ("LISTEN", "nowhere"),
        ("PUBLIC_URL", "https://example.com/path"),
        ("DATABASE_URL", "mysql://user:hunter2@127.0.0.1/db"),
        ("DATABASE_URL", "sqlite://catraca.db?mode=memory"),
        ("DATABASE_URL", "sqlite://catraca.db?key=hunter2"),
        ("DATABASE_URL", "sqlite://"),
        ("DATABASE_CONNECTIONS", "1"),
        ("REDIS_URL", "http://:hunter2@127.0.0.1"),
        ("REDIS_URL", "redis://127.0.0.1:1?password=hunter2"),
        ("REDIS_TIMEOUT", "0s"),
        ("SMTP_URL", "http://user:hunter2@127.0.0.1"),
        ("SMTP_URL", "smtp://127.0.0.1?pool=hunter2"),
        ("SMTP_URL", "smtp://127.0.0.1?tls=required&tls=none"),
        ("SMTP_URL", "smtps://127.0.0.1?tls=none"),
        ("SMTP_URL", "smtp://hunter2@127.0.0.1"),
        ("MAIL_FROM", "not an address"),
        ("RUST_LOG", "catraca=loud"),
        ("TRUSTED_PROXIES", "10.0.0.0/33"),
        ("AUTH_LIMIT", "0/1m"),
        ("AUTH_LIMIT", "10/15m burst 3"),
        ("ACCOUNT_LIMIT", "none"),
        ("ACCOUNT_LIMIT", "10/15m burst 3"),
        ("SIGNUP_LIMIT", "many"),
        ("API_OUTAGE", "deny"),
        ("INSTANCES", "0"),
        ("LOCAL_KEYS", "0"),
        ("EMAIL_LIMIT", "5"),
        ("API_LIMIT", "100/soon"),
        ("API_LIMIT", "3 in flight"),
        ("EMAIL_LIMIT", "not included"),
        ("EMAIL_LIMIT", "5/calendar day Atlantis"),
        ("AUTH_LOCKOUT", "1h,30m"),
        ("AXIOM_TOKEN", "hunter2"),
        ("METRICS_LISTEN", "9090"),
        ("LOG_FORMAT", "xml"),
    ] {
        let error = stderr(world.run(&["serve"], &[(name, value)], "").await);
        assert!(error.contains(name) && !error.contains("hunter2"), "{name}: {error}");
    }
    let help =
        world.run(&["serve", "--help"], &[("REDIS_URL", "redis://:hunter2@127.0.0.1")], "").await;
    assert!(!stdout(help).contains("hunter2"));
}

#[tokio::test]
async fn user_add_reads_one_line_and_refuses_a_weak_password_or_a_taken_email() {
    let (world, server) = World::with_server(&[]).await;
    let add = async |email, input| world.run(&["user", "add", email], &[], input).await;
    assert!(stderr(add(BRUNO, "short\n").await).contains("15 characters"));
    assert!(stderr(add("ANA@example.com", NEW_PASSWORD).await).contains("already"));
    stdout(add(BRUNO, &format!("{PASSWORD}\r\n")).await);
    assert_eq!(server.stranger().sign_in(BRUNO).await, 303);
}

#[tokio::test]
async fn shutdown_lets_a_request_finish() {
    let (world, mut server) = World::with_server(&[]).await;
    world.slow_down_the_hash_of(ANA, 40).await;
    let client = server.stranger();
    let (statuses, exit) = tokio::join!(client.guess(ANA, 1), async {
        until("the hash has begun", async || server.hashes().await == 1).await;
        server.stop().await
    });
    assert_eq!((statuses, exit.code()), (vec![401], Some(0)));
}
