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

async fn limits(world: &World, arguments: &str) -> String {
    let arguments: Vec<_> = ["limits"].into_iter().chain(arguments.split(' ')).collect();
    stdout(world.run(&arguments, &[], "").await)
}

#[tokio::test]
async fn a_bad_setting_stops_start_up_and_is_named_without_its_password() {
    let world = World::new().await;
    for (name, value) in [
        ("LISTEN", "nowhere"),
        ("PUBLIC_URL", "https://example.com/path"),
        ("DATABASE_URL", "mysql://user:hunter2@127.0.0.1/db"),
        ("REDIS_URL", "http://:hunter2@127.0.0.1"),
        ("REDIS_TIMEOUT", "0s"),
        ("SMTP_URL", "http://user:hunter2@127.0.0.1"),
        ("MAIL_FROM", "not an address"),
        ("TRUSTED_PROXIES", "10.0.0.0/33"),
        ("AUTH_LIMIT", "0/1m"),
        ("ACCOUNT_LIMIT", "none"),
        ("EMAIL_LIMIT", "5"),
        ("API_LIMIT", "100/soon"),
        ("AUTH_LOCKOUT", "1h,30m"),
        ("AXIOM_TOKEN", "hunter2"),
        ("METRICS_LISTEN", "9090"),
        ("LOG_FORMAT", "xml"),
    ] {
        let error =
            stderr(world.run(&["serve"], &[("LISTEN", "127.0.0.1:0"), (name, value)], "").await);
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
async fn support_shows_unlocks_and_blocks_an_address_on_every_instance() {
    let (world, first) = World::with_server(&[]).await;
    let second = world.serve(&[]).await;
    let clients = [first.client(OFFICE), second.client(OFFICE)];
    let everywhere = async |status| {
        for client in &clients {
            let took =
                until("it follows", async || client.get("/login").await.status == status).await;
            println!("an instance followed in {took:?}");
        }
    };
    clients[0].guess(ANA, 7).await;
    assert!(limits(&world, "show --ip 203.0.113.7").await.contains("3 of 10 left"));
    clients[0].guess(ANA, 3).await;
    everywhere(429).await;
    assert!(limits(&world, "show --ip 203.0.113.7").await.contains("locked for"));

    let unlock = world.run(&["limits", "unlock", "--ip", OFFICE], &[], "").await;
    assert!(String::from_utf8_lossy(&unlock.stderr).contains(r#"event="unlocked""#));
    everywhere(200).await;
    assert_eq!(clients[1].guess(ANA, 9).await, [401; 9]);

    limits(&world, "block --for 2h --ip 203.0.113.7").await;
    everywhere(429).await;
    clients[0].try_password(ANA, PASSWORD).await.assert(429, "have paused these sign-ins");
}

#[tokio::test]
async fn support_on_an_account_covers_its_known_browsers() {
    let (world, server) = World::with_server(&[]).await;
    let laptop = server.client(HOME).signed_in(ANA).await;
    assert_eq!(limits(&world, "block --for 1h --account Ana@Example.com").await.lines().count(), 2);
    assert_eq!((laptop.sign_in(ANA).await, server.stranger().sign_in(ANA).await), (429, 429));

    limits(&world, "unlock --account ana@example.com").await;
    until("the browser is let in", async || laptop.sign_in(ANA).await == 303).await;
    until("others are let in", async || server.stranger().sign_in(ANA).await == 303).await;
}

#[tokio::test]
async fn support_fails_and_says_why_without_a_working_redis() {
    let mut world = World::new().await;
    let unlock = ["limits", "unlock", "--ip", OFFICE];
    assert!(
        stderr(world.run(&unlock, &[("REDIS_URL", "")], "").await).contains("REDIS_URL is not set")
    );
    world.redis.kill();
    assert!(stderr(world.run(&unlock, &[], "").await).contains("Redis is unreachable"));
}

#[tokio::test]
async fn shutdown_lets_a_request_finish() {
    let (world, mut server) = World::with_server(&[]).await;
    world
        .db
        .execute("UPDATE users SET password_hash = replace(password_hash, 't=2', 't=40')")
        .await;
    let client = server.stranger();
    let (statuses, exit) = tokio::join!(client.guess(ANA, 1), async {
        until("the hash has begun", async || server.hashes().await == 1).await;
        server.stop().await
    });
    assert_eq!((statuses, exit.code()), (vec![401], Some(0)));
}
