//! A form that is sent again, where a browser cannot be made to lose an answer or pick an instance.

use reqwest::Method;

use crate::support::*;

/// A form as a browser holds it.
struct Form {
    browser: Client,
    action: String,
    fields: Vec<(&'static str, String)>,
}

impl Form {
    async fn on(
        browser: &Client,
        page: &str,
        action: &str,
        typed: &[(&'static str, &str)],
    ) -> Self {
        let once = browser.get(page).await.between(r#"name="once" value=""#, "\"").to_owned();
        let fields =
            typed.iter().map(|(name, text)| (*name, text.to_string())).chain([("once", once)]);
        Self { browser: browser.clone(), action: action.into(), fields: fields.collect() }
    }

    async fn send(&self, server: &Server) -> Reply {
        self.send_from(&self.browser.on(server)).await
    }

    async fn send_from(&self, browser: &Client) -> Reply {
        Reply::to(browser.request(Method::POST, &self.action).form(&self.fields)).await
    }

    /// Sends it with the browser's cookies, and loses the answer.
    async fn send_unanswered(&self, server: &Server) -> Reply {
        let lost = server.client(HOME);
        for name in ["catraca_forms", "catraca_session", "catraca_browser"] {
            self.browser.cookie(name).inspect(|value| lost.set_cookie(name, value));
        }
        self.send_from(&lost).await
    }

    /// The page that sending it leads to.
    async fn follow(&self, server: &Server) -> Reply {
        self.browser
            .on(server)
            .get(self.send(server).await.assert(303, "").header("location").unwrap())
            .await
    }
}

async fn link(world: &World, server: &Server, path: &str, subject: &str) -> String {
    server.stranger().ask_for(path, ANA).await;
    link_in(&world.mail(subject, 1).await)
}

#[tokio::test]
async fn a_repeat_on_another_instance_ends_in_the_same_state_though_the_first_answer_was_lost() {
    let (world, first) = World::with_server(&[]).await;
    let (second, ana) = (world.serve(&[]).await, first.client(OFFICE));
    ana.lock_the_address().await;

    let unlock = link(&world, &first, "/unlock", "Unlock").await;
    let form = Form::on(&ana, &unlock, &unlock, &[]).await;
    tokio::join!(form.send_unanswered(&first), form.send_unanswered(&second));
    form.follow(&second).await.assert(200, "This browser is unlocked");
    assert_eq!((ana.sign_in(ANA).await, world.db.count("known_browsers").await), (303, 1));

    let change = [("current_password", PASSWORD), ("password", NEW_PASSWORD)];
    let form = Form::on(&ana, "/account", "/account/password", &change).await;
    form.send_unanswered(&first).await;
    form.follow(&second).await.assert(200, "Your password is changed");
}

#[tokio::test]
async fn two_copies_at_once_on_two_instances_act_once() {
    let (world, first) = World::with_server(&[]).await;
    let (second, ana) = (world.serve(&[]).await, first.client(HOME).signed_in(ANA).await);

    let form = Form::on(&ana, "/account", "/account/tokens", &[("name", "laptop")]).await;
    let (here, there) = tokio::join!(form.follow(&first), form.follow(&second));
    let token = here.between("class=\"code\">\n", "<");
    there.assert(200, token);
    assert_eq!(world.db.count("api_tokens").await, 1);
    for secret in [token, &hex::encode(token), &hex::encode(ana.cookie("catraca_session").unwrap())]
    {
        assert_eq!(world.db.count(&format!("form_posts WHERE answer LIKE '%{secret}%'")).await, 0);
    }

    let form =
        Form::on(&first.stranger(), "/login", "/login", &[("email", ANA), ("password", "a guess")])
            .await;
    let before = first.hashes().await;
    let (here, there) = tokio::join!(form.follow(&first), form.follow(&second));
    assert_eq!(
        (here.status, there.status, first.hashes().await + second.hashes().await),
        (401, 401, before + 1)
    );
}

#[tokio::test]
async fn a_repeat_opens_nothing_for_another_browser_after_a_minute_or_after_its_session() {
    let (world, server) = World::with_server(&[]).await;
    let (reset, ana) = (link(&world, &server, "/reset", "Reset your").await, server.client(HOME));
    let form = Form::on(&ana, &reset, &reset, &[("password", NEW_PASSWORD)]).await;
    form.send_unanswered(&server).await;

    let (with_cookie, without) = (server.stranger(), server.stranger());
    with_cookie.get("/").await;
    assert_eq!(form.send_from(&without).await.status, 410);
    let copy = form.send_from(&with_cookie).await;
    assert_eq!(with_cookie.get(copy.header("location").unwrap()).await.status, 410);
    assert!(!with_cookie.is_signed_in().await);

    world.db.execute("UPDATE form_posts SET updated_at = updated_at - 60000").await;
    assert_eq!((form.follow(&server).await.status, ana.cookie("catraca_session")), (410, None));

    assert_eq!(ana.try_password(ANA, NEW_PASSWORD).await.status, 303);
    let form = Form::on(&ana, "/account", "/account/tokens", &[("name", "laptop")]).await;
    let shown = form.send(&server).await.header("location").unwrap().to_owned();
    assert_eq!(with_cookie.get(&shown).await.status, 303);
    world.db.execute("DELETE FROM sessions").await;
    assert_eq!((ana.get(&shown).await.status, form.follow(&server).await.status), (303, 303));
    assert_eq!(world.db.count("api_tokens").await, 1);
}

#[tokio::test]
async fn an_address_that_has_filled_its_room_stores_no_more_and_its_forms_still_work() {
    let (world, server) = World::with_server(&[]).await;
    let (client, text) = (server.stranger(), "x".repeat(60_000));
    let mut statuses = Vec::new();
    for _ in 0..75 {
        statuses.push(
            Form::on(&client, "/login", "/login", &[("email", &text)])
                .await
                .send(&server)
                .await
                .status,
        );
    }
    assert!(statuses.ends_with(&[422; 5]) && count(&statuses, 303) > 50, "{statuses:?}");
    assert_eq!(world.db.count("form_posts").await as usize, count(&statuses, 303));
}

#[tokio::test]
async fn signing_in_returns_only_to_a_page_of_this_site() {
    let (_world, server) = World::with_server(&[]).await;
    for elsewhere in
        ["//other.example", "/%5Cother.example", "https://other.example", "/%09/other.example"]
    {
        let client = server.stranger();
        client.set_cookie("catraca_return_to", elsewhere);
        assert_eq!(client.try_password(ANA, PASSWORD).await.header("location"), Some("/"));
    }
}
