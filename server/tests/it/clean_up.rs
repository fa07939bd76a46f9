//! The rows that are deleted because they have expired, or because their account has too many.

use crate::support::*;

#[tokio::test]
async fn an_account_keeps_the_hundred_browsers_that_it_used_last() {
    let (world, server) = World::with_server(&[]).await;
    world.add_user(BRUNO).await;
    let bruno = server.stranger().signed_in(BRUNO).await;
    let (in_use, unused) =
        (server.client(HOME).signed_in(ANA).await, server.client(HOME).signed_in(ANA).await);
    for _ in 0..2 {
        for _ in 0..55 {
            assert_eq!(server.client(OFFICE).sign_in(ANA).await, 303);
        }
        assert!(in_use.is_signed_in().await);
    }
    assert_eq!((unused.is_signed_in().await, bruno.is_signed_in().await), (false, true));
    for table in ["sessions", "known_browsers", "activity"] {
        assert_eq!(world.db.count(table).await, 100 + 1, "{table}");
    }
    assert_eq!(world.db.count(&format!("activity WHERE address = '{OFFICE}'")).await, 100);
}

#[tokio::test]
async fn the_clean_up_commits_small_steps_and_deletes_only_what_has_expired() {
    let world = World::new().await;
    // The rows with an odd number have expired.
    let (id, user) = ("'k' || (10000 + n)", "(SELECT id FROM users)");
    let time = "(1 - n % 2) * 9000000000000";
    let tables = [
        ("known_browsers", format!("{id}, {user}, {id}, {time}, NULL")),
        ("sessions", format!("{id}, {user}, {id}, '', '', 0, {time}")),
        ("links", format!("{id}, 'reset', '', {time}, ''")),
        ("idempotency_keys", format!("{id}, '', {time}")),
        ("activity", format!("{id}, {user}, '', '', {time}")),
        (
            "outbox (id, kind, recipient, mailbox, subject, body, state, due_at, created_at)",
            format!("{id}, 'reset', '', '', '', '', 'sent', 0, {time}"),
        ),
    ];
    for (table, values) in &tables {
        world.db.fill(table, 2000, values).await;
    }

    // This makes the step with the lowest keys fail, which is the last one of that table.
    let pin =
        "CREATE TABLE pin (id TEXT REFERENCES activity (id)); INSERT INTO pin VALUES ('k10001')";
    world.db.execute(pin).await;
    world.serve(&[]).await.logs("expired rows were not cleaned up").await;
    assert!((1..=250).contains(&world.db.count("activity WHERE created_at = 0").await));

    world.db.execute("DROP TABLE pin").await;
    let _server = world.serve(&[]).await;
    until("it is done", async || world.db.count("activity").await <= 1000).await;
    for (table, _) in &tables {
        let table = table.split(' ').next().unwrap();
        assert_eq!(world.db.count(table).await, 1000, "{table}");
    }
}
