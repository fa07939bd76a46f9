//! What `catraca limits set`, `exempt`, `block` and `unset` do to running servers.

use serde_json::{Value, json};

use crate::support::*;

const MONITOR: &str = "198.51.100.20";
const ATTACKER: &str = "192.0.2.66";

/// The limit that an API call is answered with. `None` if the caller is exempt.
pub async fn api_limit(client: &Client) -> Option<u32> {
    client.call_api().await.header("x-ratelimit-limit").map(|limit| limit.parse().unwrap())
}

/// Waits until the home page, which spends nothing, says `text`.
pub async fn until_home_says(client: &Client, text: &str) {
    until(&format!("the home page says {text}"), async || {
        client.get("/").await.text.contains(text)
    })
    .await;
}

/// How many of `tries` API calls are served. The others must get a 429.
async fn served(client: &Client, tries: usize) -> usize {
    let mut statuses = Vec::new();
    for _ in 0..tries {
        statuses.push(client.call_api().await.status);
    }
    assert_eq!(count(&statuses, 200) + count(&statuses, 429), tries);
    count(&statuses, 200)
}

async fn policy(client: &Client, name: &str) -> Value {
    let policies = client.call_api().await.json()["policies"].as_array().unwrap().clone();
    policies.into_iter().find(|policy| policy["name"] == name).unwrap()
}

async fn run_each_command(world: &World) {
    for command in [
        "set api 1000/1m --account ana@example.com",
        "set email 50/1h --account ana@example.com",
        "set api 300/1m --ip 203.0.113.0/24",
        "set api 20/1m --everyone --for 1h",
        "exempt --ip 198.51.100.0/24",
        "block --for 1h --ip 192.0.2.0/24",
    ] {
        world.limits(command, &[]).await;
    }
}

async fn assert_each_command_holds(server: &Server, ana: &Client) {
    let ana = &ana.on(server);
    assert_eq!(api_limit(ana).await, Some(1000));
    assert_eq!(policy(ana, "email").await["limit"], 50);
    assert_eq!(api_limit(&server.client(OFFICE)).await, Some(300));
    assert_eq!(served(&server.stranger(), 25).await, 20);
    assert_eq!(served(&server.client(MONITOR), 25).await, 25);
    assert_eq!(served(&server.client(ATTACKER), 2).await, 0);
    assert_eq!(server.client(ATTACKER).sign_in(ANA).await, 429);
}

async fn unset_all_and_see_the_settings_return(world: &World, servers: &[Server], ana: &Client) {
    for subject in [
        "--account ana@example.com",
        "--ip 203.0.113.0/24",
        "--everyone",
        "--ip 198.51.100.0/24",
        "--ip 192.0.2.0/24",
    ] {
        world.limits(&format!("unset {subject}"), &[]).await;
    }
    for server in servers {
        // Changes arrive in their order, and this was the last.
        server.until_login_page_is(ATTACKER, 200).await;
        for client in [OFFICE, MONITOR, ATTACKER].map(|ip| server.client(ip)) {
            assert_eq!(api_limit(&client).await, Some(100));
        }
        let ana = &ana.on(server);
        assert_eq!(
            (api_limit(ana).await, &policy(ana, "email").await["limit"]),
            (Some(100), &json!(5))
        );
    }
}

#[tokio::test]
async fn each_command_reaches_two_instances_with_redis_up_or_down_and_outlasts_a_restart() {
    // In this mode calls are counted during the outage too.
    let settings = &[("API_OUTAGE", "limit_locally")];
    let mut world = World::new().await;
    let servers = [world.serve(settings).await, world.serve(settings).await];
    let ana = servers[0].stranger().authorised(ANA).await;

    for redis_is_up in [true, false] {
        run_each_command(&world).await;
        for server in &servers {
            server.until_login_page_is(ATTACKER, 429).await;
            assert_each_command_holds(server, &ana).await;
        }
        if redis_is_up {
            world.redis.kill();
            for server in &servers {
                server.event("store_down").await;
                assert_each_command_holds(server, &ana).await;
            }
        }
        unset_all_and_see_the_settings_return(&world, &servers, &ana).await;
    }

    // New instances have the overrides at their first request, and Redis has lost everything.
    run_each_command(&world).await;
    drop(servers);
    let without_redis = world.serve(settings).await;
    assert_each_command_holds(&without_redis, &ana).await;
    world.redis.restart_empty().await.unwrap();
    let with_redis = world.serve(settings).await;
    assert_each_command_holds(&with_redis, &ana).await;
    unset_all_and_see_the_settings_return(&world, &[without_redis, with_redis], &ana).await;
}

#[tokio::test]
async fn the_account_wins_over_the_narrowest_range_then_everyone_then_the_setting() {
    let world = World::new().await;
    // The most specific is set first, so that being the newest cannot explain a win.
    let subjects = [
        "--account ana@example.com",
        "--ip 203.0.113.7",
        "--ip 203.0.113.0/24",
        "--ip 203.0.0.0/16",
        "--everyone",
    ];
    for (subject, limit) in subjects.iter().zip(11..) {
        world.limits(&format!("set api {limit}/1h {subject}"), &[]).await;
    }
    world.limits("set api 30/1h --ip 2001:db8:1::/48", &[]).await;
    let server = world.serve(&[]).await;
    for (ip, limit) in [
        (OFFICE, 12),
        ("::ffff:203.0.113.7", 12),
        ("2002:cb00:7107::1", 12),
        ("203.0.113.8", 13),
        ("203.0.114.7", 14),
        ("203.1.113.7", 15),
        ("2001:db8:1:ffff::1", 30),
        ("2001:db8:2::1", 15),
    ] {
        assert_eq!(api_limit(&server.client(ip)).await, Some(limit), "{ip}");
    }

    let ana = server.client(OFFICE).signed_in(ANA).await;
    for (subject, limit) in subjects.iter().zip(11..) {
        until_home_says(&ana, &format!("{limit} per hour")).await;
        assert_eq!(api_limit(&ana).await, Some(limit));
        world.limits(&format!("unset {subject}"), &[]).await;
    }
    until_home_says(&ana, "95 of 100 left").await;
}

#[tokio::test]
async fn what_was_spent_counts_under_the_new_rate_which_every_answer_shows_until_it_ends() {
    let (world, first) = World::with_server(&[]).await;
    let second = world.serve(&[]).await;
    let (here, there) = (first.client(OFFICE), second.client(OFFICE));
    assert_eq!(served(&here, 15).await, 15);

    world.limits("set api 20/30m --everyone --for 1h", &[]).await;
    until_home_says(&there, "5 of 20 left").await;
    let reply = there.call_api().await;
    assert_eq!(reply.header("ratelimit-policy"), Some(r#""api";q=20;w=1800"#));
    let api = &reply.json()["policies"][2];
    assert_eq!((&api["limit"], &api["window_seconds"]), (&json!(20), &json!(1800)));
    until_home_says(&here, "4 of 20 left").await;
    assert_eq!(served(&here, 6).await, 4);
    assert!(
        world
            .limits("show --ip 203.0.113.7", &[("API_LIMIT", "100/1h")])
            .await
            .contains("refused for")
    );

    let printed = world.limits("set api 20/30m --everyone --for 1s", &[]).await;
    assert!(printed.contains("Replaced: api       everyone  20/30m since"), "{printed}");
    until_home_says(&here, "80 of 100 left").await;
}

#[tokio::test]
async fn a_lasting_rate_comes_back_after_a_temporary_one_and_a_new_lasting_one_replaces_both() {
    let (world, server) = World::with_server(&[]).await;
    let ana = server.stranger().signed_in(ANA).await;
    let set =
        async |rest: &str| world.limits(&format!("set api --account {ANA} {rest}"), &[]).await;
    set("1000/1h").await;
    assert!(set("7/1h --for 1h").await.contains("After it: api       ana@example.com  1000/1h"));
    until_home_says(&ana, "7 per hour").await;
    set("7/1h --for 1ms").await;
    until_home_says(&ana, "1000 per hour").await;

    set("8/1h --for 1h").await;
    assert_eq!(set("2000/1h").await.matches("Replaced:").count(), 2);
    until_home_says(&ana, "2000 per hour").await;
    assert_eq!(server.metric("overrides", &[]).await, 1);

    set("9/1h --for 1h").await;
    assert_eq!(
        world.limits("unset --account ana@example.com", &[]).await.matches("Unset:").count(),
        2
    );
    until_home_says(&ana, "100 per hour").await;
}

#[tokio::test]
async fn an_exempt_range_skips_the_limits_by_address_and_no_other() {
    let settings = &[("AUTH_LIMIT", "3/15m"), ("ACCOUNT_LIMIT", "8/1h"), ("API_LIMIT", "4/1h")];
    let (world, server) = World::with_server(settings).await;
    world.add_user(BRUNO).await;
    let laptop = server.stranger().signed_in(BRUNO).await.moved_to(MONITOR);
    let monitor = server.client(MONITOR);
    assert_eq!(monitor.guess(NOBODY, 3).await, [401, 401, 429]);

    world.limits("exempt --ip 198.51.100.0/24", settings).await;
    server.until_login_page_is(MONITOR, 200).await;
    assert_eq!(monitor.get("/").await.text.matches("does not apply to your address").count(), 2);
    assert_eq!((served(&monitor, 6).await, api_limit(&monitor).await), (6, None));
    for (name, exempt) in [("auth", true), ("recovery", true), ("api", true), ("account", false)] {
        assert_eq!(policy(&monitor, name).await["exempt"] == true, exempt, "{name}");
    }
    for _ in 0..5 {
        assert_eq!(monitor.ask_for("/reset", NOBODY).await.status, 200);
    }

    assert_eq!(monitor.guess(ANA, 8).await, [401, 401, 401, 401, 401, 401, 401, 429]);
    monitor.try_password(ANA, PASSWORD).await.assert(429, "wrong passwords for this email");
    assert_eq!(laptop.guess(BRUNO, 3).await, [401, 401, 429]);
    assert_eq!(served(&monitor.authorised(ANA).await, 6).await, 4);
    assert_eq!(server.metric("decisions_total", &["api", "exempt"]).await, 11);
    assert_eq!(
        world.limits("show --ip 198.51.100.20", settings).await.matches("  exempt").count(),
        3
    );

    // A block on one address is more specific than the range.
    world.limits("block --for 1h --ip 198.51.100.20", settings).await;
    until("it is blocked", async || server.client(MONITOR).call_api().await.status == 429).await;
    assert_eq!(served(&server.client(HOME), 6).await, 6);
}

#[tokio::test]
async fn a_blocked_range_is_refused_like_a_blocked_address_until_it_is_unlocked() {
    let (world, server) = World::with_server(&[]).await;
    let laptop = server.stranger().signed_in(ANA).await.moved_to(ATTACKER);
    for command in [
        "exempt --ip 192.0.2.0/24",
        "exempt --ip 192.0.2.128/25",
        "block --for 2h --ip 192.0.2.0/24",
        "block --for 1s --ip 192.0.2.0/24",
        "block --for 1h --ip 2001:db8:1::/48",
    ] {
        world.limits(command, &[]).await;
    }
    server.until_login_page_is("2001:db8:1:2::3", 429).await;

    let attacker = server.client(ATTACKER);
    attacker.try_password(ANA, PASSWORD).await.assert(429, "have paused these sign-ins");
    for reply in [attacker.call_api().await, attacker.ask_for("/reset", ANA).await] {
        assert!((7100..=7200).contains(&reply.assert(429, "").retry_after()));
    }
    assert!(
        world.limits("show --ip 192.0.2.66", &[]).await.contains("192.0.2.66  blocked for 2 hours")
    );
    assert_eq!(server.event("violation").await["subject"], ATTACKER);
    assert_eq!((laptop.sign_in(ANA).await, laptop.call_api().await.status), (303, 200));
    assert_eq!(api_limit(&server.client("192.0.2.200")).await, None, "the narrower range wins");
    assert_eq!(served(&server.client("192.0.3.1"), 1).await, 1);

    world.limits("unlock --ip 192.0.2.0/24", &[]).await;
    server.until_login_page_is(ATTACKER, 200).await;
    assert_eq!(api_limit(&attacker).await, None, "the older exemption applies again");
}

#[tokio::test]
async fn waiting_mail_goes_out_when_its_limit_is_raised_and_is_due_when_a_lower_one_ends() {
    let (world, server) = World::with_server(&[("EMAIL_LIMIT", "2/1h")]).await;
    let ana = server.stranger().authorised(ANA).await;
    let ask_and_see_it_wait = async |path| {
        server.stranger().ask_for(path, ANA).await;
        until("it waits", async || world.db.count("outbox WHERE state = 'waiting'").await == 1)
            .await;
    };
    let send = async |subject| ana.send_note(subject).await.status;
    assert_eq!([send("One").await, send("Two").await, send("Three").await], [202, 202, 429]);
    ask_and_see_it_wait("/reset").await;

    world.limits("set email 4/1h --everyone", &[]).await;
    world.mail("Reset your", 1).await;

    world.limits("set email 1/1h --everyone --for 10m", &[]).await;
    until_home_says(&server.stranger(), "1 per hour").await;
    ask_and_see_it_wait("/unlock").await;
    let due_at_its_end =
        "outbox WHERE state = 'waiting' AND due_at = (SELECT MAX(ends_at) FROM overrides)";
    until("it is due", async || world.db.count(due_at_its_end).await == 1).await;
}

#[tokio::test]
async fn each_change_is_an_event_and_list_and_show_print_the_overrides() {
    let world = World::new().await;
    let events = async |command: &str| {
        let output = world.try_limits(command, &[("LOG_FORMAT", "json")]).await;
        let log = String::from_utf8(output.stderr).unwrap();
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let fields = |event: Value| {
            json!([
                event["event"],
                event["kind"],
                event["subject"],
                event["rate"],
                event["end"].is_string()
            ])
        };
        events.map(fields).collect::<Value>()
    };
    assert_eq!(
        events("set api 1000/min --account Ana@Example.com").await,
        json!([["override_set", "api", "a***@example.com", "1000/1m", false]])
    );
    assert_eq!(
        events("block --for 1h --ip 192.0.2.9/24").await,
        json!([["override_set", "block", "192.0.2.0/24", null, true]])
    );
    world.limits("set api 20/1m --everyone", &[]).await;
    world.limits("set email 2/1h --everyone", &[]).await;
    assert_eq!(
        events("unset api --everyone").await,
        json!([["override_unset", "api", "everyone", null, false]])
    );
    assert_eq!(events("unset api --everyone").await, json!([]));

    for (command, expected) in [
        ("list", json!(["api ana@example.com", "block 192.0.2.0/24", "email everyone"])),
        ("show --account ana@example.com", json!(["api ana@example.com", "email everyone"])),
        ("show --ip 192.0.2.66", json!(["block 192.0.2.0/24"])),
        ("show --ip 192.0.2.0/25", json!(["block 192.0.2.0/24"])),
        ("show --ip 192.0.0.0/16", json!([])),
    ] {
        let shown: Value =
            serde_json::from_str(&world.limits(&format!("{command} --json"), &[]).await).unwrap();
        let name = |one: &Value| format!("{} {}", one["kind"], one["subject"]).replace('"', "");
        assert_eq!(
            shown["overrides"].as_array().unwrap().iter().map(name).collect::<Value>(),
            expected
        );
    }
    let shown = world.limits("show --account ana@example.com", &[]).await;
    assert!(shown.contains("1000 of 1000 left") && shown.contains("2 of 2 left"), "{shown}");
    assert!(world.limits("list", &[]).await.contains("api       ana@example.com  1000/1m since "));
}

#[tokio::test]
async fn a_command_that_cannot_be_meant_is_refused_with_its_cause_and_stores_nothing() {
    let world = World::new().await;
    for (command, cause) in [
        ("set api 1000/1m --account anna@example.com", "no account has that address"),
        ("set email 50/1h --ip 192.0.2.0/24", "limited by its recipient"),
        ("set auth 50/1h --everyone", "possible values: api, email"),
        ("set api 0/1m --everyone", "a count above zero"),
        ("set api 5/1m", "--everyone"),
        ("set api 5/1m --everyone --ip 192.0.2.1", "cannot be used with"),
        ("exempt --ip 192.0.2.0/33", "a range such as 192.0.2.0/24"),
        ("block --ip 192.0.2.0/24", "--for"),
    ] {
        let output = world.try_limits(command, &[]).await;
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(cause), "{command}: {said}");
    }
    assert_eq!(world.db.count("overrides").await, 0);
}
