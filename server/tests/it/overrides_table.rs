//! How instances follow the `overrides` table.

use futures_util::future::join_all;

use crate::{
    overrides::{api_limit, until_home_says},
    support::*,
};

/// Gives the addresses from 10.0.0.1 on a rate of 7 an hour each.
async fn add_rows(world: &World, rows: u32) {
    let address = "'10.' || (n / 65536) || '.' || (n / 256 % 256) || '.' || (n % 256) || '/32'";
    world.db.fill("overrides", rows, &format!("{address}, 'api', '7/1h', 0, 0, NULL, n")).await;
}

#[tokio::test]
async fn stored_overrides_read_whole_and_the_ones_that_ended_long_ago_are_deleted() {
    let world = World::new().await;
    world.db.execute(include_str!("../fixtures/overrides.sql")).await;
    world.limits("set api 9/1h --everyone", &[]).await;
    world.limits("unset api --everyone", &[]).await;
    let server = world.serve(&[]).await;

    assert_eq!(api_limit(&server.stranger().authorised(ANA).await).await, Some(50));
    server.stranger().get("/").await.assert(200, "20 per calendar day (America/Sao_Paulo)");
    assert_eq!(api_limit(&server.client("2001:db8:1::1")).await, None);
    assert_eq!(server.client("192.0.2.1").call_api().await.status, 429);
    assert_eq!(
        server.client(OFFICE).call_api().await.assert(200, "").header("x-ratelimit-limit"),
        Some("100")
    );
    assert_eq!(server.metric("overrides", &[]).await, 4);
    // The row that was just unset stays, since other instances may not have read it yet.
    until("two rows are deleted", async || world.db.count("overrides").await == 5).await;
}

#[tokio::test]
async fn many_rows_and_commands_that_run_at_once_all_arrive() {
    let (world, running) = World::with_server(&[]).await;
    add_rows(&world, 12_000).await;
    let commands: Vec<_> = (1..=8).map(|n| format!("exempt --ip 192.0.{n}.0/24")).collect();
    join_all(commands.iter().map(|command| world.limits(command, &[]))).await;

    let started_later = world.serve(&[]).await;
    assert_eq!(started_later.metric("overrides", &[]).await, 12_008);
    until("it follows", async || running.metric("overrides", &[]).await == 12_008).await;
    assert_eq!(api_limit(&running.client("10.0.46.224")).await, Some(7));
    assert_eq!(api_limit(&running.client("10.0.46.225")).await, Some(100));
}

#[tokio::test]
async fn a_full_table_takes_no_new_override_and_still_takes_changes() {
    let world = World::new().await;
    add_rows(&world, 200_000).await;
    let refused = world.run(&["limits", "exempt", "--ip", OFFICE], &[], "").await;
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("200000 overrides already"),
        "{refused:?}"
    );

    world.limits("set api 9/1h --ip 10.0.0.1", &[]).await;
    world.limits("unset --ip 10.0.0.2", &[]).await;
    world.limits("exempt --ip 203.0.113.7", &[]).await;
    assert_eq!(world.db.count("overrides").await, 200_001);
}

#[tokio::test]
async fn an_instance_follows_a_database_that_was_restored_and_has_used_a_number_again() {
    let (world, server) = World::with_server(&[]).await;
    world.limits("set api 11/1h --everyone", &[]).await;
    world.limits("set api 12/1h --ip 203.0.113.7", &[]).await;
    until_home_says(&server.client(OFFICE), "12 per hour").await;

    // This is what a failover that loses the last row leaves, after one more command.
    world.db.execute("UPDATE overrides SET subject = '198.51.100.1/32' WHERE number = 2").await;
    until_home_says(&server.client(HOME), "12 per hour").await;
    assert_eq!(api_limit(&server.client(OFFICE)).await, Some(11));
}

#[tokio::test]
async fn an_instance_that_cannot_read_the_table_keeps_its_overrides_and_says_so_once() {
    let (world, server) = World::with_server(&[]).await;
    let office = server.client(OFFICE);
    world.limits("set api 11/1h --everyone", &[]).await;
    until_home_says(&office, "11 per hour").await;

    world.db.execute("ALTER TABLE overrides RENAME TO away").await;
    server.event("overrides_stale").await;
    assert_eq!(api_limit(&office).await, Some(11));
    let refused = world.run(&["limits", "unset", "--everyone"], &[], "").await;
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("no table of overrides yet"),
        "{refused:?}"
    );

    world.db.execute("ALTER TABLE away RENAME TO overrides").await;
    world.limits("unset --everyone", &[]).await;
    until_home_says(&office, "100 per hour").await;
    assert_eq!(server.events("overrides_stale").len(), 1);
}
