//! A form that is sent after its user has signed out.

use uuid::{NoContext, Timestamp, Uuid};

use crate::support::*;

/// Signs Ana in, and returns her id.
async fn user_id(ana: &Client) -> String {
    assert_eq!(ana.sign_in(ANA).await, 303);
    ana.get("/account").await.between(r#"name="user" value=""#, "\"").into()
}

#[tokio::test]
async fn each_form_says_that_nothing_was_done_and_signing_in_returns_to_its_page() {
    let (world, server) = World::with_server(&[]).await;
    let ana = server.client(HOME);
    let (user, id) = (user_id(&ana).await, Uuid::now_v7());
    for action in [
        "/reports",
        "/notifications",
        "/account/password",
        "/account/tokens",
        "/account/tokens/revoke",
        &format!("/account/tokens/{id}/revoke"),
        &format!("/account/sessions/{id}/end"),
    ] {
        ana.post("/logout", &[]).await;
        let refused = ana.post(action, &[("user", &user)]).await;
        let sign_in = refused.header("location").unwrap();
        ana.get(sign_in).await.assert(200, "nothing was done");
        let back = ana.post(sign_in, &[("email", ANA), ("password", PASSWORD)]).await;
        assert_eq!(back.header("location"), Some(action));
        assert!([200, 303].contains(&ana.get(action).await.status), "{action}");
    }
    assert_eq!(world.db.count("outbox WHERE kind IN ('note', 'report')").await, 0);
}

#[tokio::test]
async fn the_lock_page_also_says_that_nothing_was_done() {
    let (_world, server) = World::with_server(&[]).await;
    let browser = server.client(OFFICE);
    browser.lock_the_address().await;
    let refused = browser.post("/account/tokens/revoke", &[]).await;
    browser.get(refused.header("location").unwrap()).await.assert(429, "nothing was done");
}

#[tokio::test]
async fn a_stored_time_reads_whole_and_withholds_the_text_of_older_pages_only() {
    let (world, server) = World::with_server(&[]).await;
    let user = user_id(&server.client(HOME)).await;
    world.db.execute(include_str!("../fixtures/private_text.sql")).await;
    for (opened_at, is_shown) in [(1_767_225_599, false), (1_767_225_601, true)] {
        let once = Uuid::new_v7(Timestamp::from_unix(NoContext, opened_at, 0)).to_string();
        let form = [("once", once.as_str()), ("user", &user), ("subject", "Groceries")];
        let page = server.stranger().post("/notifications", &form).await;
        assert_eq!(page.assert(409, "Nothing was done").text.contains("Groceries"), is_shown);
    }
}
