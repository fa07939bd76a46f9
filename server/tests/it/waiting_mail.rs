//! Links and notices that are over the limit.

use crate::support::*;

/// Moves to the end of the mail window, with a server that has `limit`.
async fn next_window(world: &World, old: Server, limit: &str) -> Server {
    drop(old);
    world.smtp.clear();
    world.redis.expect_ok(&["FLUSHALL"]).await.unwrap();
    world.db.execute("UPDATE outbox SET due_at = due_at - 3600000 - 1000, leased_until = 0").await;
    world.serve(&[("EMAIL_LIMIT", limit)]).await
}

async fn spend_anas_mail(world: &World, server: &Server) {
    for _ in 0..8 {
        server.stranger().ask_for("/reset", ANA).await;
    }
    world.outbox_settles().await;
    assert_eq!(world.mails("").len(), 5);
}

#[tokio::test]
async fn notices_wait_in_one_row_that_sums_up_every_event() {
    let (world, server) = World::with_server(&[]).await;
    spend_anas_mail(&world, &server).await;
    for n in 1..=22 {
        server.client(&format!("198.51.100.{n}")).sign_in(ANA).await;
    }
    world.outbox_settles().await;
    let listed = server.stranger().authorised(ANA).await.notifications().await;
    let waiting = listed.iter().filter(|mail| mail["state"] == "waiting");
    assert_eq!(waiting.map(|mail| &mail["kind"]).collect::<Vec<_>>(), ["new_browser", "reset"]);

    let _server = next_window(&world, server, "5/1h").await;
    let notice = world.mail("new browser", 1).await.text;
    assert_eq!(notice.matches("Signed in from 198.51.100.").count(), 20);
    assert!(notice.contains("And 2 later events"), "{notice}");
}

#[tokio::test]
async fn reset_and_unlock_go_first_when_the_window_ends() {
    let (world, server) = World::with_server(&[]).await;
    let ana = server.stranger().authorised(ANA).await;
    for _ in 0..5 {
        ana.send_note("Filler").await;
    }
    server.stranger().sign_in(ANA).await;
    server.stranger().ask_for("/unlock", ANA).await;
    server.stranger().ask_for("/reset", ANA).await;
    world.outbox_settles().await;

    let server = next_window(&world, server, "2/1h").await;
    world.mail("Unlock", 1).await;
    let link = link_in(&world.mail("Reset your", 1).await);
    assert_eq!(server.stranger().get(&link).await.status, 200);
    assert_eq!(world.db.count("outbox WHERE state = 'waiting' AND kind = 'new_browser'").await, 1);
}

#[tokio::test]
async fn new_requests_cannot_starve_a_notice_that_has_waited() {
    let (world, server) = World::with_server(&[]).await;
    spend_anas_mail(&world, &server).await;
    server.stranger().sign_in(ANA).await;
    world.outbox_settles().await;
    drop(server);

    // The window is over, and a stranger's requests come before the notice is due.
    world.redis.expect_ok(&["FLUSHALL"]).await.unwrap();
    world.db.execute("DELETE FROM outbox WHERE kind = 'reset'").await;
    world.db.execute("UPDATE outbox SET state = 'aside' WHERE state = 'waiting'").await;
    let server = world.serve(&[]).await;
    world.db.execute("UPDATE outbox SET state = 'waiting' WHERE state = 'aside'").await;
    futures_util::future::join_all(
        (0..8).map(async |_| server.stranger().ask_for("/reset", ANA).await),
    )
    .await;
    world.outbox_settles().await;
    assert_eq!(world.mails("new browser").len(), 1);
}

#[tokio::test]
async fn a_changed_limit_applies_to_mail_that_is_waiting() {
    let (world, server) = World::with_server(&[]).await;
    spend_anas_mail(&world, &server).await;
    drop(server);
    let _server = world.serve(&[("EMAIL_LIMIT", "5/1s")]).await;
    world.mail("Reset your", 6).await;
}

#[tokio::test]
async fn no_mail_shows_as_waiting_beside_a_budget_that_has_room() {
    let (world, server) = World::with_server(&[]).await;
    spend_anas_mail(&world, &server).await;
    let ana = server.stranger().signed_in(ANA).await;
    world.outbox_settles().await;
    ana.get("/notifications").await.assert(200, "badge waiting");

    world.redis.expect_ok(&["FLUSHALL"]).await.unwrap();
    let waits = async || ana.get("/notifications").await.text.contains("badge waiting");
    until("nothing shows as waiting", async || !waits().await).await;
    world.mail("new browser", 1).await;
}

#[tokio::test]
async fn a_request_that_is_merged_into_a_waiting_mail_gets_it_sent_once_redis_is_down() {
    let (mut world, server) = World::with_server(&[]).await;
    spend_anas_mail(&world, &server).await;
    world.redis.kill();
    server.stranger().ask_for("/reset", ANA).await;
    world.mail("Reset your", 6).await;
}

#[tokio::test]
async fn a_mail_that_cannot_be_queued_gets_its_point_back() {
    let (world, server) = World::with_server(&[]).await;
    world.db.execute("CREATE UNIQUE INDEX one_mail ON outbox (kind) WHERE state <> 'new'").await;
    for _ in 0..2 {
        server.stranger().ask_for("/reset", ANA).await;
    }
    server.logs("the mail worker cannot use the database").await;
    world.db.execute("DELETE FROM outbox WHERE state = 'new'").await;
    let note = server.stranger().authorised(ANA).await.send_note("Hi").await;
    assert_eq!(note.json()["mails_left"], 3);
}
