use crate::support::*;

/// The path of the first form on `/account` that is below `folder`.
async fn action(client: &Client, folder: &str) -> String {
    let prefix = format!("/account/{folder}/");
    format!("{prefix}{}", client.get("/account").await.between(&prefix, "\""))
}

#[tokio::test]
async fn a_token_is_shown_once_and_stops_working_the_moment_its_owner_revokes_it() {
    let (world, server) = World::with_server(&[]).await;
    world.add_user(BRUNO).await;
    let ana = server.client(HOME).signed_in(ANA).await;
    let made = ana.post("/account/tokens", &[("name", "laptop")]).await;
    let token = made.between("class=\"code\">\n", "<");
    let script = server.stranger().with_token(token);
    assert_eq!(script.get("/api/v1/me").await.json()["email"], ANA);
    assert!(!ana.get("/account").await.assert(200, "laptop").text.contains(token));

    let revoke = action(&ana, "tokens").await;
    server.stranger().signed_in(BRUNO).await.post(&revoke, &[]).await;
    assert_eq!(script.get("/api/v1/me").await.status, 200);
    ana.post(&revoke, &[]).await;
    assert_eq!(script.get("/api/v1/me").await.status, 401);
}

#[tokio::test]
async fn ending_another_browsers_session_also_forgets_that_browser() {
    let (world, server) = World::with_server(&[]).await;
    world.add_user(BRUNO).await;
    let (laptop, lost) =
        (server.client(HOME).signed_in(ANA).await, server.client(OFFICE).signed_in(ANA).await);
    let end = action(&laptop, "sessions").await;
    server.stranger().signed_in(BRUNO).await.post(&end, &[]).await;
    assert!(lost.is_signed_in().await);

    laptop.post(&end, &[]).await;
    assert!(laptop.is_signed_in().await && !lost.is_signed_in().await);
    server.client(OFFICE).lock_the_address().await;
    assert_eq!(lost.sign_in(ANA).await, 429);
}

#[tokio::test]
async fn a_password_change_ends_other_sessions_and_keeps_tokens() {
    let (world, server) = World::with_server(&[]).await;
    let (laptop, phone) =
        (server.client(HOME).signed_in(ANA).await, server.client(HOME).signed_in(ANA).await);
    let (thief, script) = (server.stranger(), server.stranger().authorised(ANA).await);
    thief.copy_cookie("catraca_session", &laptop);

    let change = [("current_password", PASSWORD), ("password", NEW_PASSWORD)];
    assert_eq!(laptop.post("/account/password", &change).await.status, 303);
    assert!(
        laptop.is_signed_in().await && !phone.is_signed_in().await && !thief.is_signed_in().await
    );
    assert_eq!(script.get("/api/v1/me").await.status, 200);
    assert_eq!(phone.sign_in(ANA).await, 401);
    assert_eq!(phone.try_password(ANA, NEW_PASSWORD).await.status, 303);
    world.mail("password was changed", 1).await;
}

#[tokio::test]
async fn signing_out_ends_the_session_on_the_server() {
    let (_world, server) = World::with_server(&[]).await;
    let (ana, copy) = (server.client(HOME).signed_in(ANA).await, server.stranger());
    copy.copy_cookie("catraca_session", &ana);
    assert!(copy.is_signed_in().await);
    ana.post("/logout", &[]).await;
    assert_eq!(copy.get("/account").await.header("location"), Some("/login?next=%2Faccount"));
}

#[tokio::test]
async fn sessions_expire_and_their_rows_are_cleaned_up() {
    let (world, server) = World::with_server(&[]).await;
    let ana = server.client(HOME).signed_in(ANA).await;
    world.db.execute("UPDATE sessions SET expires_at = expires_at - 14 * 24 * 3600000").await;
    assert!(!ana.is_signed_in().await);

    let _restarted = world.serve(&[]).await;
    until("the row is gone", async || world.db.count("sessions").await == 0).await;
    assert_eq!(world.db.count("known_browsers").await, 1);
}

#[tokio::test]
async fn secrets_are_stored_as_hashes_and_never_logged() {
    let (world, server) = World::with_server(&[("RUST_LOG", "debug")]).await;
    let ana = server.client(HOME).signed_in(ANA).await;
    for (table, secret) in [
        ("sessions", ana.cookie("catraca_session").unwrap()),
        ("known_browsers", ana.cookie("catraca_browser").unwrap()),
        ("api_tokens", ana.new_token(ANA).await),
    ] {
        let hash = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&secret));
        assert_eq!(world.db.count(&format!("{table} WHERE secret_hash = '{hash}'")).await, 1);
        assert!(!server.log().contains(&secret));
    }
    assert_eq!(world.db.count("users WHERE password_hash LIKE '$argon2id$%'").await, 1);
    assert!(!server.log().contains(PASSWORD));
}

#[tokio::test]
async fn every_token_and_session_can_be_reached_however_many_there_are() {
    let (world, server) = World::with_server(&[]).await;
    let (oldest, script) =
        (server.client(OFFICE).signed_in(ANA).await, server.stranger().authorised(ANA).await);
    let ana = server.client(HOME).signed_in(ANA).await;
    let rows = (0..199).map(|n| {
        let (id, user) = (uuid::Uuid::now_v7(), "(SELECT id FROM users)");
        format!(
            "INSERT INTO api_tokens VALUES ('{id}', {user}, '{n}', 'More', 0);
             INSERT INTO known_browsers VALUES ('{id}', {user}, '{n}', 4000000000000, NULL);
             INSERT INTO sessions VALUES ('{id}', {user}, '{n}', 'More', '', 0, 4000000000000);"
        )
    });
    world.db.execute(&rows.collect::<String>()).await;

    for folder in ["tokens", "sessions"] {
        let (mut page, more) = (ana.get("/account").await, format!("/account?{folder}_before="));
        while page.text.contains(&more) {
            page = ana.get(&format!("{more}{}", page.between(&more, "#"))).await;
        }
        let prefix = format!("/account/{folder}/");
        let last = page.text.rsplit(&prefix).next().unwrap().split('"').next().unwrap();
        ana.post(&format!("{prefix}{last}"), &[]).await;
    }
    assert_eq!((script.get("/api/v1/me").await.status, oldest.is_signed_in().await), (401, false));
}
