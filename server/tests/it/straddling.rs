//! Requests that are under way while the account changes.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

async fn reset_link(world: &World, server: &Server) -> String {
    server.stranger().ask_for("/reset", ANA).await;
    link_in(&world.mail("Reset your", 1).await)
}

#[tokio::test]
async fn a_session_or_token_that_a_reset_ends_makes_nothing_even_in_the_middle_of_a_request() {
    let (mut world, resetter) = World::with_server(&[("REDIS_URL", "")]).await;
    let server = world.serve(&[]).await;
    let link = reset_link(&world, &resetter).await;
    let (thief, script) =
        (server.stranger().signed_in(ANA).await, server.stranger().authorised(ANA).await);

    // Each has been recognised, and now waits for its limit.
    world.redis.freeze().unwrap();
    let requests = async {
        tokio::join!(
            thief.post("/account/tokens", &[("name", "mine")]),
            thief.post("/notifications", &[("subject", "Mine")]),
            script.send_note("Mine"),
        )
    };
    let reset = async {
        resetter.stranger().post(&link, &[("password", NEW_PASSWORD)]).await.assert(303, "");
        world.redis.thaw().unwrap();
    };
    let ((token, note, by_token), ()) = tokio::join!(requests, reset);

    assert_eq!((token.status, note.status, by_token.status), (303, 303, 401));
    assert_eq!(
        (world.db.count("api_tokens").await, world.db.count("outbox WHERE kind = 'note'").await),
        (0, 0)
    );
}

#[tokio::test]
async fn no_token_from_a_loop_outlives_a_reset() {
    let (world, server) = World::with_server(&[("API_LIMIT", "1000000/1h")]).await;
    let (link, thief) = (reset_link(&world, &server).await, server.stranger().signed_in(ANA).await);
    let loops = join_all((0..8).map(async |_| {
        while thief.post("/account/tokens", &[("name", "mine")]).await.status == 200 {}
    }));
    let owner = server.stranger();
    let (_, reset) = tokio::join!(loops, owner.post(&link, &[("password", NEW_PASSWORD)]));
    assert_eq!((reset.status, world.db.count("api_tokens").await), (303, 0));
}

#[tokio::test]
async fn a_password_that_changes_in_the_middle_of_its_check_lets_nobody_in() {
    use argon2::{Algorithm, Argon2, Params, PasswordHasher, Version};
    let (world, server) = World::with_server(&[]).await;
    let slow = Argon2::new(
        Algorithm::Argon2id,
        Version::V0x13,
        Params::new(19_456, 200, 1, None).unwrap(),
    );
    let hash = slow.hash_password(PASSWORD.as_bytes()).unwrap();
    world.db.execute(&format!("UPDATE users SET password_hash = '{hash}'")).await;

    let client = server.stranger();
    let change = async {
        until("the checks have begun", async || server.hashes().await > 0).await;
        world
            .db
            .execute("UPDATE users SET password_hash = replace(password_hash, 't=200', 't=2')")
            .await;
    };
    let token = client.post_json("/api/v1/tokens", json!({ "email": ANA, "password": PASSWORD }));
    let (signed_in, token, ()) = tokio::join!(client.sign_in(ANA), token, change);
    assert_eq!((signed_in, token.status), (401, 401));
    assert_eq!((world.db.count("sessions").await, world.db.count("api_tokens").await), (0, 0));
}

#[tokio::test]
async fn a_note_that_cannot_be_stored_gets_its_point_back() {
    let (world, server) = World::with_server(&[]).await;
    let ana = server.stranger().authorised(ANA).await;
    world.db.execute("ALTER TABLE outbox RENAME TO elsewhere").await;
    assert_eq!(ana.send_note("Lost").await.status, 503);
    world.db.execute("ALTER TABLE elsewhere RENAME TO outbox").await;
    assert_eq!(ana.send_note("Kept").await.json()["mails_left"], 4);
}
