//! A form that is sent again, where a browser cannot be made to lose an answer or pick an instance.

use std::net::TcpStream;

use chaos::Signal;
use futures_util::future::join_all;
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
        let once = browser.get(page).await.once().unwrap().to_owned();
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
        self.send_from(&self.browser.with_a_copy_of_its_cookies().on(server)).await
    }

    /// Sends it twice at the same time, and loses both answers.
    async fn send_to_both(&self, first: &Server, second: &Server) -> [Reply; 2] {
        tokio::join!(self.send_unanswered(first), self.send_unanswered(second)).into()
    }

    /// The page that sending it leads to.
    async fn follow(&self, server: &Server) -> Reply {
        let sent = self.send(server).await;
        self.browser.on(server).get(sent.assert(303, "").header("location").unwrap()).await
    }
}

async fn two_instances(settings: Settings<'_>) -> (World, Server, Server) {
    let (world, first) = World::with_server(settings).await;
    let second = world.serve(settings).await;
    (world, first, second)
}

fn locations(replies: &[Reply]) -> Vec<&str> {
    replies.iter().map(|reply| reply.assert(303, "").header("location").unwrap()).collect()
}

fn token_on(page: &Reply) -> &str {
    page.assert(200, "Your new token").between("class=\"code\">\n", "<")
}

/// Makes every key older by so many minutes.
async fn age_the_keys(world: &World, minutes: u32) {
    let older = format!("expires_at - {}", minutes * 60_000);
    world.db.execute(&format!("UPDATE idempotency_keys SET expires_at = {older}")).await;
}

async fn link(world: &World, server: &Server, path: &str, subject: &str) -> String {
    server.stranger().ask_for(path, ANA).await;
    link_in(&world.mail(subject, 1).await)
}

#[tokio::test]
async fn a_repeat_on_another_instance_ends_in_the_same_state_though_the_first_answer_was_lost() {
    let (world, first, second) = two_instances(&[]).await;
    let ana = first.client(OFFICE);
    ana.lock_the_address().await;

    let unlock = link(&world, &first, "/unlock", "Unlock").await;
    let form = Form::on(&ana, "/unlock", &unlock, &[]).await;
    assert_eq!(locations(&form.send_to_both(&first, &second).await), ["/login?done=unlocked"; 2]);
    form.follow(&second).await.assert(200, "This browser is unlocked");
    assert_eq!((ana.sign_in(ANA).await, world.db.count("known_browsers").await), (303, 1));

    let change = [("current_password", PASSWORD), ("password", NEW_PASSWORD)];
    let form = Form::on(&ana, "/account", "/account/password", &change).await;
    assert_eq!(locations(&form.send_to_both(&first, &second).await), ["/account?done=password"; 2]);
    form.follow(&second).await.assert(200, "Your password is changed");
    form.follow(&first).await.assert(200, "Your password is changed");
    assert_eq!(world.db.count("activity WHERE what = 'Changed the password'").await, 1);
}

#[tokio::test]
async fn of_two_new_passwords_from_one_session_the_second_is_told_of_the_first_and_signs_nobody_in()
{
    let (world, first, second) = two_instances(&[]).await;
    let ana = first.client(HOME).signed_in(ANA).await;
    let change = async |new| {
        let typed = [("current_password", PASSWORD), ("password", new)];
        Form::on(&ana, "/account", "/account/password", &typed).await
    };
    let (one, other) = (change(NEW_PASSWORD).await, change("a second thought about herons").await);
    let answers = tokio::join!(one.send_unanswered(&first), other.send_unanswered(&second));
    let answers: [Reply; 2] = answers.into();
    let pages = locations(&answers);
    let (kept, refused) =
        if pages[0] == "/account?done=password" { (one, other) } else { (other, one) };
    assert!(pages.contains(&"/login?done=first-kept"), "{pages:?}");

    refused.follow(&first).await.assert(200, "The first password that you sent was kept");
    assert!(!ana.is_signed_in().await);
    assert_eq!(ana.try_password(ANA, &kept.fields[1].1).await.status, 303);
    assert_eq!(world.db.count("activity WHERE what = 'Changed the password'").await, 1);
}

#[tokio::test]
async fn two_copies_of_a_sign_in_make_one_session_and_a_copy_after_sign_out_makes_another() {
    let (world, first, second) = two_instances(&[]).await;
    let ana = first.client(HOME);
    let form = Form::on(&ana, "/login", "/login", &[("email", ANA), ("password", PASSWORD)]).await;
    assert_eq!(locations(&form.send_to_both(&first, &second).await), ["/"; 2]);
    form.follow(&second).await.assert(200, "signed in as ana");
    for rows in ["sessions", "known_browsers", "activity WHERE what = 'Signed in'"] {
        assert_eq!(world.db.count(rows).await, 1, "{rows}");
    }

    let ended = ana.cookie("catraca_session");
    ana.post("/logout", &[]).await;
    form.follow(&first).await.assert(200, "signed in as ana");
    assert_ne!(ana.cookie("catraca_session"), ended);
}

#[tokio::test]
async fn two_copies_on_two_instances_send_one_mail_and_spend_one_point_even_the_last() {
    let (world, first, second) = two_instances(&[("EMAIL_LIMIT", "4/1h")]).await;
    let ana = first.client(HOME).signed_in(ANA).await;
    world.mail("new browser", 1).await;

    for (action, done, left) in [
        ("/notifications", "/notifications?done=note", "2 of 4 left"),
        ("/reports", "/notifications?done=report", "1 of 4 left"),
        ("/notifications", "/notifications?done=note", "0 of 4 left"),
    ] {
        let form = Form::on(&ana, "/notifications", action, &[("subject", "Hi")]).await;
        let answers = form.send_to_both(&first, &second).await;
        let mut pages = locations(&answers);
        pages.sort();
        assert_eq!(pages, [done, &format!("{done}-repeated")]);
        age_the_keys(&world, 60).await;
        form.follow(&second).await.assert(200, "already sent");
        ana.get("/notifications").await.assert(200, left);
    }
    assert_eq!(world.db.count("outbox WHERE kind IN ('note', 'report')").await, 3);
}

/// With the store `database` on SQLite, a point could not be spent inside a transaction that has written.
#[tokio::test]
async fn copies_that_compete_for_the_last_point_all_succeed_in_either_store() {
    for store in ["redis", "database"] {
        let settings = [("AUTH_LIMIT", "1/15m"), ("AUTH_STORE", store)];
        let (world, first, second) = two_instances(&settings).await;
        for _ in 0..20 {
            let form =
                Form::on(&first.stranger(), "/signup", "/signup", &[("email", NOBODY)]).await;
            let copies = [&first, &second, &first, &second].map(|server| form.send(server));
            assert_eq!(
                locations(&join_all(copies).await),
                ["/signup?sent=nobody%40example.com"; 4]
            );
            form.browser.ask_for("/signup", NOBODY).await.assert(429, "Your network");
        }
        assert_eq!(world.db.count("idempotency_keys").await, 20);
        first.assert_nothing_fell_back().await;
    }
}

#[tokio::test]
async fn two_copies_of_a_request_for_a_link_spend_one_point_whether_or_not_the_account_exists() {
    let (world, first, second) = two_instances(&[("AUTH_LIMIT", "3/15m")]).await;
    let client = first.client(HOME);
    for email in [NOBODY, ANA] {
        let form = Form::on(&client, "/reset", "/reset", &[("email", email)]).await;
        form.send_to_both(&first, &second).await;
        world.outbox_settles().await;
        form.follow(&second).await.assert(200, &format!("If {email} has an account"));
    }
    assert_eq!(world.db.count("outbox").await, 1);
    assert_eq!(client.ask_for("/reset", NOBODY).await.status, 200);
    assert_eq!(client.ask_for("/reset", NOBODY).await.status, 429);
}

#[tokio::test]
async fn two_copies_make_one_token_which_is_shown_only_to_its_maker_and_only_while_it_works() {
    let (world, first, second) = two_instances(&[]).await;
    let ana = first.client(HOME).signed_in(ANA).await;
    let form = Form::on(&ana, "/account", "/account/tokens", &[("name", "laptop")]).await;
    let (here, there) = tokio::join!(form.follow(&first), form.follow(&second));
    let token = token_on(&here);
    assert_eq!((token_on(&there), world.db.count("api_tokens").await), (token, 1));
    let me = first.stranger().with_token(token).get("/api/v1/me").await;
    assert_eq!(me.assert(200, ANA).header("x-ratelimit-remaining"), Some("98"));

    let page = form.send(&first).await.header("location").unwrap().to_owned();
    let other_browser = first.stranger().signed_in(ANA).await;
    other_browser.get("/").await;
    other_browser.get(&page).await.assert(200, "no longer shown");
    world.add_user(BRUNO).await;
    let other_user = first.stranger().signed_in(BRUNO).await;
    other_user.copy_cookie("catraca_forms", &ana);
    other_user.get(&page).await.assert(200, "no longer shown");

    let other_token = "/account/tokens/01a2b681-311f-705d-afa8-0c02934c74f9/revoke";
    ana.post(other_token, &[]).await.assert(303, "");
    assert_eq!(token_on(&ana.get(&page).await), token, "revoking another does not hide it");

    other_browser.post("/account/tokens/revoke", &[]).await;
    form.follow(&first).await.assert(200, "no longer shown");

    age_the_keys(&world, 5).await;
    assert_ne!(token_on(&form.follow(&first).await), token, "a revoked secret is not made again");
    age_the_keys(&world, 5).await;
    ana.get(&page).await.assert(200, "no longer shown");
}

#[tokio::test]
async fn a_stored_key_of_each_format_reads_whole_and_gives_the_token_that_it_made() {
    for rows in [
        include_str!("../fixtures/a818d07/idempotency_key.sql"),
        include_str!("../fixtures/idempotency_key.sql"),
    ] {
        let (world, server) = World::with_server(&[]).await;
        world.db.execute(rows).await;
        let browser = server.client(HOME).signed_in(ANA).await;
        browser.set_cookie("catraca_forms", &"c".repeat(40));
        let fields = vec![("once", "1".into()), ("name", "laptop".into())];
        let page = Form { browser, action: "/account/tokens".into(), fields }.follow(&server).await;
        server.stranger().with_token(token_on(&page)).get("/api/v1/me").await.assert(200, ANA);
        assert_eq!(world.db.count("api_tokens").await, 1);
    }
}

#[tokio::test]
async fn a_wrong_password_spends_one_try_however_often_its_form_is_sent_and_any_other_spends_one_more()
 {
    let (world, first, second) = two_instances(&[("AUTH_LIMIT", "4/15m")]).await;
    let guess = [("email", ANA), ("password", NEW_PASSWORD)];
    let mut form = Form::on(&first.client(HOME), "/login", "/login", &guess).await;
    form.send_to_both(&first, &second).await;
    let hashes = first.hashes().await;
    form.follow(&first).await.assert(401, "3 tries left");
    assert_eq!(first.hashes().await, hashes, "a repeat is not hashed");

    form.fields[1].1 = "another guess".into();
    form.follow(&first).await.assert(401, "2 tries left");

    let reset = link(&world, &first, "/reset", "Reset your").await;
    first.stranger().post(&reset, &[("password", NEW_PASSWORD)]).await.assert(303, "");
    form.fields[1].1 = NEW_PASSWORD.into();
    form.follow(&first).await.assert(200, "signed in as ana");
}

#[tokio::test]
async fn a_used_link_lets_in_only_the_browser_that_used_it_and_only_for_five_minutes() {
    let (world, first, second) = two_instances(&[]).await;
    let (reset, ana) = (link(&world, &first, "/reset", "Reset your").await, first.client(HOME));
    let mut form = Form::on(&ana, "/reset", &reset, &[("password", NEW_PASSWORD)]).await;
    let late = ana.with_a_copy_of_its_cookies();
    form.send_to_both(&first, &second).await;

    let (with_cookie, without) = (first.stranger(), first.stranger());
    assert_eq!(with_cookie.get(&reset).await.status, 410);
    for other in [with_cookie, without] {
        assert_eq!(form.send_from(&other).await.status, 410);
        assert!(!other.is_signed_in().await);
    }

    ana.on(&second).get(&reset).await.assert(200, "You are signed in as ana");
    assert!(ana.is_signed_in().await);
    form.fields[0].1 = "a second thought about herons".into();
    form.follow(&second).await.assert(200, "The first password that you sent was kept");
    assert_eq!(world.db.count("activity WHERE what = 'Reset the password'").await, 1);

    ana.post("/logout", &[]).await;
    form.follow(&first).await.assert(200, "You can sign in.");
    assert!(!ana.is_signed_in().await);
    assert_eq!(ana.try_password(ANA, NEW_PASSWORD).await.status, 303);

    age_the_keys(&world, 5).await;
    assert_eq!((late.get(&reset).await.status, form.send_from(&late).await.status), (410, 410));
}

#[tokio::test]
async fn a_form_does_not_carry_the_nonce_that_allows_scripts() {
    let (_world, server) = World::with_server(&[]).await;
    let page = server.stranger().get("/login").await;
    assert_ne!(page.once().unwrap(), page.nonce());
}

#[tokio::test]
async fn a_post_that_does_nothing_stores_nothing() {
    let (world, server) = World::with_server(&[]).await;
    let (client, text) = (server.stranger(), "\u{1}".repeat(20_000));
    for (action, status) in [
        ("/notifications", 303),
        ("/account/tokens", 303),
        ("/account/password", 303),
        ("/login", 422),
        ("/reset", 422),
        ("/unlock/code", 422),
        ("/reset/unknown", 410),
        ("/nowhere", 404),
    ] {
        let form = Form::on(&client, "/login", action, &[("email", &text)]).await;
        assert_eq!(form.send(&server).await.status, status, "{action}");
    }
    assert_eq!(world.db.count("idempotency_keys").await, 0);
}

#[tokio::test]
async fn a_post_that_is_cut_short_by_a_signal_acts_once_when_it_is_sent_again() {
    for (signal, notes_before_the_repeat) in [(Signal::KILL, 0), (Signal::TERM, 1)] {
        let (world, mut first, second) = two_instances(&[]).await;
        let ana = first.client(HOME).signed_in(ANA).await;
        world.mail("new browser", 1).await;
        let form = Form::on(&ana, "/notifications", "/notifications", &[("subject", "Hi")]).await;

        // The post spends its point, and then waits for the database until the browser hangs up.
        let locked = world.db.lock_the_users().await;
        let post = ana.request(Method::POST, &form.action).form(&form.fields).send();
        let has_spent = async || ana.get("/").await.text.contains("3 of 5 left");
        tokio::select! {
            answer = post => panic!("{answer:?}"),
            _ = until("the point is spent", has_spent) => {}
        }
        first.signal(signal);
        until("the server stops listening", async || TcpStream::connect(first.address()).is_err())
            .await;
        drop(locked);
        first.ends().await;
        assert_eq!(world.db.count("outbox WHERE kind = 'note'").await, notes_before_the_repeat);

        form.follow(&second).await.assert(200, "Your note is on its way");
        assert_eq!(world.db.count("outbox WHERE kind = 'note'").await, 1);
    }
}

#[tokio::test]
async fn signing_in_returns_only_to_a_page_of_this_site() {
    let (_world, server) = World::with_server(&[]).await;
    for (next, location) in [
        ("/notifications%3Fbefore%3D1", "/notifications?before=1"),
        ("/account%3Fdone%3Dpassword", "/account"),
        ("//other.example", "/"),
        ("/%5Cother.example", "/"),
        ("https://other.example", "/"),
        ("/%09/other.example", "/"),
    ] {
        let (path, form) =
            (format!("/login?next={next}"), [("email", ANA), ("password", PASSWORD)]);
        assert_eq!(server.stranger().post(&path, &form).await.header("location"), Some(location));
    }
}
