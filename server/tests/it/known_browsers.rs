use crate::support::*;

#[tokio::test]
async fn a_colleagues_known_browser_signs_in_from_a_locked_office() {
    let (world, server) = World::with_server(&[]).await;
    world.add_user(BRUNO).await;
    let bruno = server.client(OFFICE).signed_in(BRUNO).await;
    bruno.post("/logout", &[]).await;
    server.client(OFFICE).lock_the_address().await;

    bruno.get("/login").await.assert(200, "Password");
    assert_eq!(bruno.sign_in(ANA).await, 429, "the cookie is good for one account");
    assert_eq!(bruno.sign_in(BRUNO).await, 303);
    assert_eq!(server.client(OFFICE).sign_in(BRUNO).await, 429);
}

#[tokio::test]
async fn one_browser_stays_known_to_two_accounts() {
    let (world, server) = World::with_server(&[]).await;
    world.add_user(BRUNO).await;
    let shared = server.client(OFFICE).signed_in(ANA).await.signed_in(BRUNO).await;
    server.client(OFFICE).lock_the_address().await;
    assert_eq!((shared.sign_in(ANA).await, shared.sign_in(BRUNO).await), (303, 303));
}

#[tokio::test]
async fn a_stolen_cookie_gives_ten_guesses_from_any_number_of_addresses() {
    let (world, server) = World::with_server(&[]).await;
    let laptop = server.client(HOME).signed_in(ANA).await;
    let phone = server.client(HOME).signed_in(ANA).await;
    let thief = server.stranger();
    thief.copy_cookie("catraca_browser", &laptop);

    let mut statuses = Vec::new();
    for _ in 0..12 {
        statuses.extend(thief.moved_to(&fresh_ip()).guess(ANA, 1).await);
    }
    assert_eq!((count(&statuses, 401), count(&statuses, 429)), (9, 3));
    assert_eq!(phone.sign_in(ANA).await, 303);
    assert!(world.mail("was paused", 1).await.text.contains("one of your browsers"));
    world.outbox_settles().await;
    assert_eq!(world.mails("was paused").len(), 1);
}

#[tokio::test]
async fn a_known_browsers_failures_are_added_to_its_address() {
    let (_world, server) = World::with_server(&[]).await;
    let laptop = server.client(OFFICE).signed_in(ANA).await;
    laptop.guess(ANA, 10).await;
    server.client(OFFICE).get("/login").await.assert(429, "from your network");
    laptop.get("/login").await.assert(429, "from this browser");
}

#[tokio::test]
async fn guesses_from_forty_addresses_lock_a_real_and_an_invented_email_alike() {
    let (world, server) = World::with_server(&[]).await;
    let owner = server.client(HOME).signed_in(ANA).await;
    for email in [ANA, NOBODY] {
        let mut statuses = Vec::new();
        for _ in 0..40 {
            statuses.extend(server.stranger().guess(email, 1).await);
        }
        assert_eq!(statuses, [[401; 29].as_slice(), &[429; 11]].concat(), "{email}");
    }
    let newcomer = server.stranger();
    newcomer.try_password(ANA, PASSWORD).await.assert(429, "for this email");
    newcomer.get("/").await.assert(200, "10 of 10 left");
    assert_eq!(owner.sign_in(ANA).await, 303);

    world.outbox_settles().await;
    let notices: Vec<_> = world.mails("was paused").into_iter().map(|mail| mail.to).collect();
    assert_eq!(notices, [ANA]);
}

#[tokio::test]
async fn a_locked_account_gives_the_addresss_point_back() {
    let (_world, server) =
        World::with_server(&[("ACCOUNT_LIMIT", "1/1h"), ("AUTH_LIMIT", "1/15m")]).await;
    server.stranger().guess(NOBODY, 1).await;
    let office = server.client(OFFICE);
    assert_eq!(office.guess(NOBODY, 1).await, [429]);
    assert_eq!(office.sign_in(ANA).await, 303);
}

#[tokio::test]
async fn only_a_browsers_first_sign_in_sends_a_notice() {
    let (world, server) = World::with_server(&[]).await;
    server.client(HOME).signed_in(ANA).await.signed_in(ANA).await;
    world.outbox_settles().await;
    let notices = world.mails("new browser");
    assert_eq!(notices.len(), 1);
    assert!(notices[0].text.contains(HOME));
}

#[tokio::test]
async fn an_unlock_keeps_a_browser_signed_in_and_tells_the_owner_only_of_a_new_one() {
    let (world, server) = World::with_server(&[]).await;
    let (ana, newcomer) = (server.client(HOME).signed_in(ANA).await, server.stranger());
    for (nth, browser) in [(1, &ana), (2, &newcomer)] {
        browser.ask_for("/unlock", ANA).await;
        let link = link_in(&world.mail("Unlock", nth).await);
        assert_eq!(browser.post(&link, &[]).await.status, 303);
        assert_eq!(world.db.count("outbox WHERE kind = 'unlocked'").await, nth as i64 - 1);
    }
    assert!(ana.is_signed_in().await && !newcomer.is_signed_in().await);
    assert!(world.mail("was unlocked", 1).await.text.contains("Unlocked a browser by mail"));
}
