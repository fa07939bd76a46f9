//! Which mail goes first, and how much of it strangers can cause.

use futures_util::future::join_all;

use crate::support::*;

/// Rows as a backlog would have left them, the first the oldest. `{n}` in an address is its number.
async fn backlog(world: &World, state: &str, rows: &[(&str, &str, usize)]) {
    let mut values = Vec::new();
    for (kind, address, times) in rows {
        for _ in 0..*times {
            let (id, due) = (uuid::Uuid::now_v7(), values.len());
            let to = address.replace("{n}", &due.to_string());
            let mailbox = address.replace("+{n}", "").replace("{n}", &due.to_string());
            let now = jiff::Timestamp::now().as_millisecond();
            values.push(format!("('{id}', '{kind}', '{to}', '{mailbox}', 'Note', '', '{state}', {now}, {now}, {due})"));
        }
    }
    let columns =
        "id, kind, recipient, mailbox, subject, body, state, created_at, queued_at, due_at";
    world.db.execute(&format!("INSERT INTO outbox ({columns}) VALUES {}", values.join(","))).await;
}

#[tokio::test]
async fn delivery_takes_links_then_notices_then_notes_then_signups_and_starves_none() {
    let world = World::new().await;
    let kinds = [
        ("signup", "{n}@example.com", 60),
        ("note", ANA, 40),
        ("new_browser", ANA, 40),
        ("reset", ANA, 40),
    ];
    backlog(&world, "queued", &kinds).await;
    let _server = world.serve(&[]).await;
    world.outbox_settles().await;

    let places = |subject| world.mails(subject).iter().map(|mail| mail.number).collect::<Vec<_>>();
    let middles =
        ["Reset your", "new browser", "Note", "Create your"].map(|subject| places(subject)[20]);
    assert!(middles.is_sorted(), "{middles:?}");
    assert!(places("Create your")[0] < places("Reset your")[39], "the oldest had a turn");
}

#[tokio::test]
async fn a_reset_is_admitted_ahead_of_signups_and_of_requests_for_invented_addresses() {
    let world = World::new().await;
    let flood =
        [("signup", "{n}@example.com", 300), ("reset", "{n}@example.com", 3000), ("reset", ANA, 1)];
    backlog(&world, "new", &flood).await;
    let _server = world.serve(&[]).await;
    assert!(world.mail("Reset your", 1).await.number <= 4);
}

#[tokio::test]
async fn a_new_reset_is_admitted_ahead_of_delayed_ones_that_a_start_has_to_check_again() {
    let world = World::new().await;
    world.db.fill("users", 300, "'u' || n, (n - 1) || '@example.com', '', 0, 0").await;
    backlog(&world, "waiting", &[("reset", "{n}@example.com", 300)]).await;
    backlog(&world, "new", &[("reset", ANA, 1)]).await;
    world.db.execute("UPDATE outbox SET due_at = 1000 WHERE state = 'new'").await;
    let _server = world.serve(&[]).await;

    world.mail("Reset your", 301).await;
    let before_hers = format!(
        "outbox WHERE queued_at < (SELECT queued_at FROM outbox WHERE recipient = '{ANA}')"
    );
    assert_eq!(world.db.count(&before_hers).await, 0);
}

#[tokio::test]
async fn a_flood_of_resets_for_one_account_makes_six_rows_and_holds_up_no_other_reset() {
    let (mut world, server) = World::with_server(&[("AUTH_STORE", "database")]).await;
    world.add_user(BRUNO).await;
    let flood = async || {
        for _ in 0..10 {
            let stranger = server.stranger();
            let resets =
                join_all((0..10).map(async |_| stranger.ask_for("/reset", ANA).await.status));
            assert_eq!(resets.await, [200; 10]);
        }
    };
    // The worker cannot check any mail while Redis is frozen. The first six are asked for one at a time,
    // since requests that do not yet see each other's rows may each add one.
    world.redis.freeze().unwrap();
    for _ in 0..6 {
        server.stranger().ask_for("/reset", ANA).await;
    }
    flood().await;
    assert_eq!(world.db.count("outbox").await, 6);

    world.redis.thaw().unwrap();
    world.outbox_settles().await;
    let bruno = server.stranger();
    tokio::join!(flood(), bruno.ask_for("/reset", BRUNO));
    assert_eq!(world.db.count("outbox").await, 7);
    assert_eq!(world.mail("Reset your", 6).await.to, BRUNO);
    assert_eq!(world.db.count("outbox WHERE state = 'waiting' AND events = 201").await, 1);
}

#[tokio::test]
async fn signups_for_one_mailbox_cost_a_decision_each_and_few_of_them_wait() {
    let world = World::new().await;
    backlog(&world, "new", &[("signup", "eva+{n}@example.com", 300)]).await;
    let server = world.serve(&[]).await;
    world.outbox_settles().await;

    assert_eq!(
        (world.mails("Create your").len(), server.metric("decisions_total", &["email"]).await),
        (5, 300)
    );
    until("ten wait", async || world.db.count("outbox WHERE state = 'waiting'").await == 10).await;
    assert_eq!(world.db.count("outbox WHERE recipient = 'eva+299@example.com'").await, 1);
}

#[tokio::test]
async fn signups_have_a_ceiling_that_one_address_cannot_reach_and_that_touches_nothing_else() {
    let (_world, server) = World::with_server(&[("SIGNUP_LIMIT", "12/1h")]).await;
    let office = server.client(OFFICE);
    let statuses =
        join_all((0..30).map(async |_| office.ask_for("/signup", NOBODY).await.status)).await;
    assert_eq!(count(&statuses, 200), 10);
    for _ in 0..2 {
        assert_eq!(server.stranger().ask_for("/signup", NOBODY).await.status, 200);
    }

    let (real, invented) = (
        server.stranger().ask_for("/signup", ANA).await,
        server.stranger().ask_for("/signup", NOBODY).await,
    );
    assert!(real.assert(429, "A lot of people are signing up").retry_after() > 3000);
    assert_eq!(real.without_nonce().replace(ANA, NOBODY), invented.without_nonce());
    // Refused sign-ups do not use up what their address may ask for.
    let home = server.client(HOME);
    for _ in 0..10 {
        home.ask_for("/signup", NOBODY).await.assert(429, "A lot of people are signing up");
    }
    for path in ["/reset", "/unlock"] {
        assert_eq!(home.ask_for(path, ANA).await.status, 200);
    }
    assert_eq!(server.stranger().sign_in(ANA).await, 303);
    until("it is told", async || {
        server.events("violation").iter().any(|event| event["policy"] == "signup")
    })
    .await;
}
