//! Which browser is shown the news of a form's result. Playwright tests what Back does.

use crate::support::*;

#[tokio::test]
async fn news_that_no_form_led_to_is_left_out_and_the_rest_of_the_address_stays() {
    let (_world, server) = World::with_server(&[]).await;
    let ana = server.client(HOME).signed_in(ANA).await;
    ana.post("/reports", &[]).await;
    for (address, status, location) in [
        ("/notifications?done=report", 200, None),
        ("/notifications?done=note", 303, Some("/notifications")),
        ("/account?done=report", 303, Some("/account")),
        ("/account?%64one=password", 303, Some("/account")),
        ("/reset?sent=ana%40example.com", 303, Some("/reset")),
        ("/login?wrong&next=%2Faccount", 303, Some("/login?next=%2Faccount")),
        ("//other.example?done=note", 404, None),
    ] {
        let reply = ana.get(address).await;
        assert_eq!((reply.status, reply.header("location")), (status, location), "{address}");
    }
}

#[tokio::test]
async fn a_browser_keeps_its_newest_16_pieces_of_news_on_any_instance() {
    let (world, first) = World::with_server(&[("AUTH_LIMIT", "100/15m")]).await;
    let (browser, second) = (first.client(HOME), world.serve(&[]).await);
    browser.get("/reset").await;
    let mut pages = Vec::new();
    for n in 0..17 {
        let sent =
            browser.post("/reset", &[("once", "1"), ("email", &format!("{n}@example.com"))]).await;
        pages.push(sent.header("location").unwrap().to_owned());
    }
    for (n, page) in pages.iter().enumerate() {
        assert_eq!(browser.on(&second).get(page).await.status, if n == 0 { 303 } else { 200 });
    }
}
