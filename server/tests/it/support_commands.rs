//! `catraca limits`.

use serde_json::Value;

use crate::support::*;

const NO_REDIS: Settings<'_> = &[("REDIS_URL", "")];

async fn json(world: &World, arguments: &str) -> Value {
    serde_json::from_str(&world.limits(&format!("{arguments} --json"), &[]).await).unwrap()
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
    assert!(world.limits("show --ip 203.0.113.7", &[]).await.contains("3 of 10 left"));
    clients[0].guess(ANA, 3).await;
    everywhere(429).await;
    assert!(world.limits("show --ip 203.0.113.7", &[]).await.contains("locked for"));

    let unlock = world.run(&["limits", "unlock", "--ip", OFFICE], &[], "").await;
    assert!(String::from_utf8_lossy(&unlock.stderr).contains(r#"event="unlocked""#));
    everywhere(200).await;
    assert_eq!(clients[1].guess(ANA, 9).await, [401; 9]);

    world.limits("block --for 2h --ip 203.0.113.7", &[]).await;
    everywhere(429).await;
    clients[0].try_password(ANA, PASSWORD).await.assert(429, "have paused these sign-ins");
}

#[tokio::test]
async fn support_on_an_account_covers_its_known_browsers() {
    let (world, server) = World::with_server(&[]).await;
    let laptop = server.client(HOME).signed_in(ANA).await;
    let printed = world.limits("block --for 1h --account Ana@Example.com", &[]).await;
    assert_eq!(printed.matches("blocked for").count(), 2, "{printed}");
    assert_eq!((laptop.sign_in(ANA).await, server.stranger().sign_in(ANA).await), (429, 429));

    world.limits("unlock --account ana@example.com", &[]).await;
    until("the browser is let in", async || laptop.sign_in(ANA).await == 303).await;
    until("others are let in", async || server.stranger().sign_in(ANA).await == 303).await;
}

#[tokio::test]
async fn a_block_on_an_account_says_how_to_stop_its_api_calls_too() {
    let (world, server) = World::with_server(&[]).await;
    let script = server.stranger().authorised(ANA).await;
    let printed = world.limits("block --for 1h --account ana@example.com", &[]).await;
    assert!(
        printed.contains("API tokens keep working") && printed.contains("again with --api"),
        "{printed}"
    );
    assert_eq!((server.stranger().sign_in(ANA).await, script.call_api().await.status), (429, 200));

    world.limits("block --for 1h --account ana@example.com --api", &[]).await;
    script.call_api().await.assert(429, "You are blocked from api.");
    world.limits("unlock --account ana@example.com", &[]).await;
    until("its calls are served", async || script.call_api().await.status == 200).await;
}

#[tokio::test]
async fn an_email_leads_to_the_locks_that_its_tries_started_and_lifts_none_of_them() {
    let (world, server) = World::with_server(&[]).await;
    let (ana, script) = (server.client("2001:db8:1:2::9"), server.stranger().authorised(ANA).await);
    ana.guess(ANA, 10).await;
    ana.get("/login").await.assert(429, "2001:db8:1:2::/64");
    server.client(OFFICE).lock_the_address().await;
    for _ in 0..100 {
        script.send_note("Spent").await;
    }
    server.stranger().ask_for("/reset", ANA).await;
    world.outbox_settles().await;

    let shown = json(&world, "show --account Ana@example.com").await;
    let counters = shown["counters"].as_array().unwrap().iter();
    let left: Vec<_> = counters.map(|c| format!("{} {}", c["policy"], c["remaining"])).collect();
    assert_eq!(left, [r#""account" 20"#, r#""api" 0"#, r#""email" 0"#]);
    let [lock] = &shown["address_locks"].as_array().unwrap()[..] else { panic!("{shown}") };
    assert!(lock["subject"] == "2001:db8:1:2::/64" && lock["step"] == 1, "{lock}");

    let printed = world.limits("unlock --account ana@example.com", &[]).await;
    world.mail("Reset your", 1).await;
    until("the budgets are back", async || script.send_note("Again").await.status == 202).await;
    assert_eq!(ana.get("/login").await.status, 429);

    world.limits(printed.split_once("catraca limits ").unwrap().1.trim(), &[]).await;
    until("the address is free", async || ana.get("/login").await.status == 200).await;
    assert!(!world.limits("show --account ana@example.com", &[]).await.contains("2001:db8"));
}

#[tokio::test]
async fn the_list_has_each_running_lock_and_block_once() {
    let (world, server) = World::with_server(&[]).await;
    assert!(world.limits("list", &[]).await.starts_with("No lock"));
    for ip in [OFFICE, HOME] {
        server.client(ip).lock_the_address().await;
    }
    world.limits("unlock --ip 198.51.100.1", &[]).await;
    world.limits("block --for 24h --account nobody@example.com", &[]).await;
    world.limits("block --for 1s --account nobody@example.com", &[]).await;

    let list = json(&world, "list").await;
    let [lock, block] = &list["locks"].as_array().unwrap()[..] else { panic!("{list}") };
    assert!(lock["policy"] == "auth" && lock["subject"] == OFFICE && lock["step"] == 1);
    assert!(block["kind"] == "block" && block["subject"] == "n***@example.com");
    let time = |field: &str| block[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(time("until").as_second() - time("since").as_second(), 24 * 3600);
    assert!(world.limits("list", &[]).await.contains("203.0.113.7  locked, step 1, since "));
}

#[tokio::test]
async fn every_command_works_with_redis_down_or_not_set_and_says_what_it_missed() {
    let mut world = World::new().await;
    world.redis.kill();
    for (settings, why, count) in [
        (&[][..], "is unreachable", "count unknown"),
        (NO_REDIS, "REDIS_URL is not set", "10 of 10 left"),
    ] {
        let server = world.serve(settings).await;
        let office = server.client(OFFICE);
        let answers = async |status| {
            let both = async || [office.get("/login").await.status, office.call_api().await.status];
            until("the server follows", async || both().await == [status; 2]).await
        };
        let block =
            world.run(&["limits", "block", "--for", "1h", "--ip", OFFICE], settings, "").await;
        let log = String::from_utf8_lossy(&block.stderr);
        assert_eq!(log.matches("a key was locked").count(), 3, "one for each policy: {block:?}");
        answers(429).await;
        assert_eq!(world.limits("list", settings).await.matches("blocked").count(), 3);

        let shown = world.run(&["limits", "show", "--ip", OFFICE], settings, "").await;
        assert!(String::from_utf8_lossy(&shown.stdout).contains("blocked for"));
        assert!(String::from_utf8_lossy(&shown.stderr).contains(why), "{shown:?}");

        assert!(world.limits("unlock --ip 203.0.113.7", settings).await.contains(count));
        answers(200).await;
    }
}

#[tokio::test]
async fn a_change_that_reached_only_redis_holds_there_and_fails_the_command() {
    let (mut world, server) = World::with_server(&[]).await;
    let port = chaos::Port::claim().unwrap();
    let unreachable = format!("postgres://catraca@{}/none", port.address());
    let block = ["limits", "block", "--for", "1h", "--ip", OFFICE];
    let missing = [("DATABASE_URL", "sqlite:///nonexistent/catraca.db")];

    for settings in [missing, [("DATABASE_URL", &unreachable)]] {
        let failed = world.run(&block, &settings, "").await;
        let said = String::from_utf8_lossy(&failed.stderr);
        assert!(said.contains("nothing was recorded") && said.contains("only in Redis"), "{said}");
        assert_eq!(failed.status.code(), Some(1));
        assert_eq!(server.client(OFFICE).call_api().await.status, 429);
    }

    world.redis.kill();
    let failed = world.run(&block, &missing, "").await;
    assert!(
        !failed.status.success()
            && String::from_utf8_lossy(&failed.stderr).contains("did not get through")
    );
}

#[tokio::test]
async fn a_database_that_no_server_uses_is_refused_and_gets_no_tables() {
    let (world, other) = (World::new().await, Database::create().await);
    // So that SQLite's file exists.
    other.execute("SELECT 1").await;
    let block = ["limits", "block", "--for", "1h", "--ip", OFFICE];
    let failed = world.run(&block, &[("DATABASE_URL", &other.url)], "").await;
    let said = String::from_utf8_lossy(&failed.stderr);
    assert!(failed.status.code() == Some(1) && said.contains("no table of locks yet"), "{said}");
    other.execute("CREATE TABLE catraca_rate_locks (id TEXT)").await;
}

#[tokio::test]
async fn a_short_block_neither_ends_a_long_one_nor_refills_anything() {
    let (world, server) = World::with_server(&[("API_LIMIT", "5/1d")]).await;
    let block = async |length: &str, ip: &str| {
        world.limits(&format!("block --for {length} --ip {ip}"), &[("API_LIMIT", "5/1d")]).await
    };
    let home = server.client(HOME);
    home.guess(ANA, 8).await;
    for _ in 0..2 {
        home.call_api().await;
    }
    block("24h", OFFICE).await;
    block("1s", OFFICE).await;
    block("1s", HOME).await;

    until("the short block ends", async || home.get("/").await.text.contains("3 of 5 left")).await;
    assert_eq!(home.guess(ANA, 2).await, [401, 429]);
    assert!(server.client(OFFICE).call_api().await.assert(429, "").retry_after() > 86_000);
}
