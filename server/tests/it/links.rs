use futures_util::future::join_all;
use reqwest::Method;

use crate::support::*;

const CHOOSE: &[(&str, &str)] = &[("password", NEW_PASSWORD)];

#[tokio::test]
async fn a_new_person_signs_up_by_link() {
    let (world, server) = World::with_server(&[]).await;
    let newcomer = server.client(HOME);
    newcomer.ask_for("/signup", " José@São.example ").await.assert(200, "up to an hour");
    let mail = world.mail("Create your", 1).await;
    assert_eq!(mail.to, "josé@xn--so-sia.example");

    assert_eq!(
        newcomer.post(&link_in(&mail), &[("password", "sete garças no açude")]).await.status,
        303
    );
    assert!(newcomer.is_signed_in().await);
    let decomposed = server
        .stranger()
        .try_password("JOSE\u{301}@são.example", "sete garc\u{327}as no ac\u{327}ude")
        .await;
    assert_eq!(decomposed.status, 303);
}

#[tokio::test]
async fn a_weak_password_is_refused_with_the_reason_and_costs_neither_the_link_nor_a_try() {
    let (world, server) = World::with_server(&[("AUTH_LIMIT", "2/15m")]).await;
    let newcomer = server.client(HOME);
    newcomer.ask_for("/signup", "wolfgang.amadeus@example.com").await;
    let link = link_in(&world.mail("Create your", 1).await);
    for (password, reason) in [
        ("x9$Lq!v2#Rm8&z", "at least 15 characters"),
        ("aaaaaaaaaaaaaaaaaaaa", "Repeats"),
        ("wolfgang.amadeus@example.com", "easy to guess"),
    ] {
        newcomer.post(&link, &[("password", password)]).await.assert(422, reason);
    }
    assert_eq!(newcomer.post(&link, CHOOSE).await.status, 303);
}

#[tokio::test]
async fn real_and_invented_addresses_get_the_same_answers_and_the_first_link_still_works() {
    let (world, server) = World::with_server(&[]).await;
    for path in ["/reset"; 6].into_iter().chain(["/unlock", "/signup"]) {
        let real = server.stranger().ask_for(path, ANA).await;
        let invented = server.stranger().ask_for(path, NOBODY).await;
        assert_eq!((real.status, invented.status), (200, 200));
        assert_eq!(real.without_nonce().replace(ANA, NOBODY), invented.without_nonce());
        assert!(real.headers.keys().eq(invented.headers.keys()));
        world.outbox_settles().await;
    }
    assert_eq!(world.mails("Reset your").len(), 5);
    assert_eq!(
        world.mail("Create your", 1).await.to,
        NOBODY,
        "rows that sent nothing spent nothing"
    );
    let first = link_in(&world.mail("Reset your", 1).await);
    assert_eq!(server.stranger().post(&first, CHOOSE).await.status, 303);
}

#[tokio::test]
async fn signing_up_again_mails_the_owner_a_reset_link() {
    let (world, server) = World::with_server(&[]).await;
    server.stranger().ask_for("/signup", ANA).await;
    assert!(link_in(&world.mail("Reset your", 1).await).starts_with("/reset/"));
}

#[tokio::test]
async fn a_scanner_does_not_use_a_link_up_and_only_one_post_does() {
    let (world, server) = World::with_server(&[]).await;
    server.stranger().ask_for("/reset", ANA).await;
    let link = link_in(&world.mail("Reset your", 1).await);
    let scanner = server.stranger();
    for method in [Method::HEAD, Method::GET].iter().cycle().take(12) {
        let reply = Reply::to(scanner.request(method.clone(), &link)).await;
        assert_eq!((reply.status, reply.header("referrer-policy")), (200, Some("strict-origin")));
    }
    let from_a_new_browser = async |_| server.stranger().post(&link, CHOOSE).await.status;
    let statuses = join_all((0..4).map(from_a_new_browser)).await;
    assert_eq!((count(&statuses, 303), count(&statuses, 410)), (1, 3));
    assert!(!server.log().contains(link.rsplit('/').next().unwrap()));
}

#[tokio::test]
async fn an_altered_misused_or_expired_link_offers_a_new_one() {
    let (world, server) = World::with_server(&[]).await;
    server.stranger().ask_for("/unlock", ANA).await;
    let link = link_in(&world.mail("Unlock", 1).await);
    let dead = async |link: &str| {
        server.stranger().get(link).await.assert(410, "Get a new link");
        server.stranger().post(link, CHOOSE).await.assert(410, "Get a new link");
    };
    dead(&link[..link.len() - 1]).await;
    dead(&link.replace("unlock", "reset")).await;

    world.db.execute("UPDATE links SET expires_at = expires_at - 110 * 60000").await;
    assert_eq!(server.stranger().get(&link).await.status, 200);
    world.db.execute("UPDATE links SET expires_at = expires_at - 10 * 60000").await;
    dead(&link).await;
}

#[tokio::test]
async fn links_use_the_public_url_whatever_the_host_header_says() {
    let (world, server) = World::with_server(&[("PUBLIC_URL", "https://catraca.example")]).await;
    let request = server.stranger().request(Method::POST, "/reset").header("host", "other.example");
    Reply::to(request.form(&[("email", ANA)])).await;
    assert!(world.mail("Reset your", 1).await.text.contains("\nhttps://catraca.example/reset/"));
}

#[tokio::test]
async fn a_reset_during_a_lock_lets_that_browser_in_and_shuts_everything_else_out() {
    let (world, server) = World::with_server(&[]).await;
    let intruder = server.stranger().signed_in(ANA).await;
    let token = server.stranger().authorised(ANA).await;
    let owner = server.client(OFFICE);
    owner.lock_the_address().await;
    for _ in 0..2 {
        owner.ask_for("/reset", ANA).await;
    }
    let (first, second) = (world.mail("Reset your", 1).await, world.mail("Reset your", 2).await);

    assert_eq!(owner.post(&link_in(&first), CHOOSE).await.status, 303);
    assert!(owner.is_signed_in().await);
    assert_eq!(owner.try_password(ANA, NEW_PASSWORD).await.status, 303);
    assert_eq!(server.client(OFFICE).try_password(ANA, NEW_PASSWORD).await.status, 429);

    assert!(!intruder.is_signed_in().await);
    assert_eq!(intruder.moved_to(OFFICE).try_password(ANA, NEW_PASSWORD).await.status, 429);
    assert_eq!(token.get("/api/v1/me").await.status, 401);
    assert_eq!(owner.get(&link_in(&second)).await.status, 410);
    world.mail("password was changed", 1).await;
}

#[tokio::test]
async fn a_reset_spares_the_code_of_its_own_mail_alone_and_a_later_change_spares_none() {
    let (world, server) = World::with_server(&[("EMAIL_LIMIT", "20/1h")]).await;
    let mut mails = Vec::new();
    for (path, subject, nth) in
        [("/reset", "Reset", 1), ("/reset", "Reset", 2), ("/unlock", "Unlock", 1)]
    {
        server.stranger().ask_for(path, ANA).await;
        mails.push(world.mail(subject, nth).await);
    }
    let enter = async |mail| {
        server.stranger().post("/unlock/code", &[("code", code_in(mail))]).await.status
    };
    let phone = server.stranger();
    phone.post(&link_in(&mails[0]), CHOOSE).await.assert(303, "");
    assert_eq!([enter(&mails[1]).await, enter(&mails[2]).await], [410, 410]);
    assert_eq!([enter(&mails[0]).await, enter(&mails[0]).await], [303, 410]);

    phone.ask_for("/reset", ANA).await;
    let last = world.mail("Reset", 3).await;
    phone.post(&link_in(&last), &[("password", PASSWORD)]).await.assert(303, "");
    let change = [("current_password", PASSWORD), ("password", NEW_PASSWORD)];
    phone.post("/account/password", &change).await.assert(303, "");
    assert_eq!((enter(&last).await, world.db.count("known_browsers").await), (410, 1));
}

#[tokio::test]
async fn a_browser_that_a_reset_mail_unlocked_is_signed_out_by_that_reset_and_gets_new_tries() {
    let (world, server) = World::with_server(&[("EMAIL_LIMIT", "20/1h")]).await;
    let [laptop, other] = [(); 2].map(|()| server.client(OFFICE));
    for (nth, browser) in [(1, &laptop), (2, &other)] {
        browser.ask_for("/reset", ANA).await;
        let mail = world.mail("Reset your", nth).await;
        browser.post("/unlock/code", &[("code", code_in(&mail))]).await.assert(303, "");
        assert_eq!(browser.sign_in(ANA).await, 303);
    }
    assert_eq!(laptop.guess(ANA, 10).await.last(), Some(&429));

    let link = link_in(&world.mail("Reset your", 1).await);
    server.stranger().post(&link, CHOOSE).await.assert(303, "");
    assert!(!laptop.is_signed_in().await && !other.is_signed_in().await);
    assert_eq!(laptop.try_password(ANA, NEW_PASSWORD).await.status, 303);
    assert_eq!(other.try_password(ANA, NEW_PASSWORD).await.status, 429);
}

#[tokio::test]
async fn the_stored_rows_of_a_reset_mail_read_whole() {
    let (world, server) = World::with_server(&[]).await;
    world.db.execute(include_str!("../fixtures/reset_mail.sql")).await;
    let [by_cookie, by_code] = [(); 2].map(|()| server.client(OFFICE));
    by_cookie.lock_the_address().await;
    by_cookie.set_cookie("catraca_browser", &"b".repeat(40));

    server.stranger().post(&format!("/reset/{}", "a".repeat(40)), CHOOSE).await.assert(303, "");
    by_code.post("/unlock/code", &[("code", "7K2M-9QXD-4TBW")]).await.assert(303, "");
    for browser in [by_cookie, by_code] {
        assert_eq!(browser.try_password(ANA, NEW_PASSWORD).await.status, 303);
    }
}

#[tokio::test]
async fn the_unlock_link_and_its_code_each_let_one_browser_in() {
    let (world, server) = World::with_server(&[]).await;
    let [mail_app, browser, other] = [(); 3].map(|()| server.client(OFFICE));
    browser.lock_the_address().await;
    browser.ask_for("/unlock", ANA).await;
    let mail = world.mail("Unlock", 1).await;
    let code = code_in(&mail);
    let typed = format!(" {} ", code.to_lowercase().replace('-', " "));

    assert_eq!(mail_app.post(&link_in(&mail), &[]).await.status, 303);
    assert!(!mail_app.is_signed_in().await, "an unlock is no password");
    assert_eq!(mail_app.sign_in(ANA).await, 303);
    assert_eq!(browser.post("/unlock/code", &[("code", &typed)]).await.status, 303);
    assert_eq!(browser.sign_in(ANA).await, 303);

    other.post("/unlock/code", &[("code", code)]).await.assert(410, code);
    assert_eq!(other.sign_in(ANA).await, 429);
}

#[tokio::test]
async fn asking_for_links_and_trying_them_share_ten_tries_and_lock_nothing() {
    let (_world, server) = World::with_server(&[]).await;
    let office = server.client(OFFICE);
    for _ in 0..3 {
        assert_eq!(office.ask_for("/reset", NOBODY).await.status, 200);
        assert_eq!(office.post("/reset/made-up", CHOOSE).await.status, 410);
        assert_eq!(office.post("/unlock/code", &[("code", "0000-0000-0000")]).await.status, 410);
    }
    assert_eq!(office.ask_for("/signup", NOBODY).await.status, 200);
    assert!(office.ask_for("/unlock", ANA).await.assert(429, ANA).retry_after() <= 900);
    assert_eq!(office.sign_in(ANA).await, 303);
}

#[tokio::test]
async fn a_good_link_or_code_works_whatever_the_neighbours_have_spent() {
    let (world, server) = World::with_server(&[]).await;
    let [link, code, reset] = [(); 3].map(|()| server.client(OFFICE));
    for path in ["/unlock", "/reset"] {
        link.ask_for(path, ANA).await;
    }
    for _ in 0..9 {
        link.ask_for("/reset", NOBODY).await;
    }
    let (unlock_mail, reset_link) =
        (world.mail("Unlock", 1).await, link_in(&world.mail("Reset your", 1).await));
    let typed = code_in(&unlock_mail);

    assert_eq!(code.post("/unlock/code", &[("code", "0000-0000-0000")]).await.status, 429);
    assert_eq!(code.post("/unlock/code", &[("code", typed)]).await.status, 303);
    assert_eq!(link.post(&link_in(&unlock_mail), &[]).await.status, 303);
    reset.post(&reset_link, &[("password", PASSWORD)]).await.assert(422, "the current password");
    assert_eq!(reset.post(&reset_link, CHOOSE).await.status, 303);
}
