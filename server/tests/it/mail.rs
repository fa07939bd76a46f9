use chaos::{Link, Proxy};
use serde_json::json;

use crate::support::*;

async fn state_becomes(client: &Client, state: &str) -> serde_json::Value {
    until(state, async || client.notifications().await[0]["state"] == state).await;
    client.notifications().await.remove(0)
}

/// A world whose SMTP server is behind a link that can break, and Ana's client.
async fn behind_proxy(link: Link) -> (World, Proxy, Server, Client) {
    let world = World::new().await;
    let proxy = Proxy::start(world.smtp.address()).await.unwrap();
    proxy.set(link);
    let smtp_url = format!("smtp://{}", proxy.address());
    let server = world.serve(&[("SMTP_URL", &smtp_url), ("API_LIMIT", "9999/1h")]).await;
    let ana = server.stranger().authorised(ANA).await;
    (world, proxy, server, ana)
}

#[tokio::test]
async fn of_seven_notes_five_arrive_and_two_are_refused_with_the_wait() {
    let (world, server) = World::with_server(&[]).await;
    let ana = server.stranger().authorised(ANA).await;
    for left in (0..5).rev() {
        assert_eq!(ana.send_note("Olá").await.assert(202, "queued").json()["mails_left"], left);
    }
    for refused in [ana.send_note("Olá").await, ana.post("/api/v1/reports", &[]).await] {
        assert_eq!(
            (refused.status, &refused.json()["violated-policies"]),
            (429, &json!(["email"]))
        );
        assert!((3000..=3600).contains(&refused.retry_after()));
    }
    world.outbox_settles().await;
    let mails = world.mails("Olá");
    assert_eq!((mails.len(), world.db.count("outbox").await), (5, 5));
    assert!(
        mails[0].to == ANA
            && mails[0].text.contains("Hello.")
            && mails[0].html.contains("<p>Hello.")
    );
    assert!(ana.notifications().await.iter().all(|mail| mail["state"] == "sent"));
}

#[tokio::test]
async fn spellings_of_one_mailbox_share_its_five() {
    let (world, server) = World::with_server(&[]).await;
    for email in ["Eva@Example.com", " eva@example.com", "eva+x@example.com"].repeat(3) {
        server.stranger().ask_for("/signup", email).await;
    }
    world.outbox_settles().await;
    assert_eq!(world.mails("Create your").len(), 5);
    assert!(!world.redis.says(&["KEYS", "*"], "eva").await, "Redis sees only a hash");
}

#[tokio::test]
async fn a_report_lists_what_it_says_it_does_and_names_tokens() {
    let (world, server) = World::with_server(&[("EMAIL_LIMIT", "100/1h")]).await;
    let office = server.client(OFFICE).signed_in(ANA).await;
    office.post("/account/tokens", &[("name", "laptop")]).await;
    let laptop = office.get("/account").await.between("/account/tokens/", "/").to_owned();
    office.post(&format!("/account/tokens/{laptop}/revoke"), &[]).await;
    for _ in 0..11 {
        office.post("/account/tokens", &[("name", "spare")]).await;
    }
    office.post("/account/tokens/revoke", &[]).await;
    office.new_token(ANA).await;
    office.post("/logout", &[]).await;
    let ana = server.client(HOME);
    ana.ask_for("/reset", ANA).await;
    ana.post(&link_in(&world.mail("Reset your", 1).await), &[("password", NEW_PASSWORD)]).await;

    assert_eq!(ana.post("/reports", &[]).await.status, 303);
    let report = world.mail("activity report", 1).await.text;
    for line in [
        &format!("Signed in from {OFFICE}"),
        "Made the API token “laptop”",
        "Revoked the API token “laptop”",
        "Revoked 11 API tokens, among them “spare”, “spare”",
        &format!("Signed out from {OFFICE}"),
        &format!("Reset the password from {HOME}"),
        &format!("Revoked the API token “Made through the API” from {HOME}"),
        "leaves out everything else, such as failed sign-ins",
    ] {
        assert!(report.contains(line), "{line}: {report}");
    }
}

#[tokio::test]
async fn a_temporary_refusal_is_retried_with_the_same_id_and_no_more_quota() {
    let (world, _proxy, server, ana) = behind_proxy(Link::Open).await;
    for (nth, refusal) in (1..).zip(["451 4.3.0 try later", "535 5.7.8 our own login is wrong"]) {
        world.smtp.clear();
        world.smtp.refuse_with(Some(refusal));
        ana.send_note("Patient").await;
        until("it was refused", async || ana.notifications().await[0]["reason"].is_string()).await;
        world.smtp.refuse_with(None);

        let delivered = world.mail("Patient", 1).await;
        assert!(
            world.smtp.mails().iter().all(|attempt| attempt.message_id == delivered.message_id)
        );
        state_becomes(&ana, "sent").await;
        assert_eq!(server.metric("decisions_total", &["email"]).await, nth);
    }
}

#[tokio::test]
async fn a_permanent_refusal_shows_as_failed_with_its_reason() {
    let (world, _proxy, server, ana) = behind_proxy(Link::Open).await;
    world.smtp.refuse_with(Some("550 5.1.1 ana@example.com is no more"));
    ana.send_note("Doomed").await;
    assert!(state_becomes(&ana, "failed").await["reason"].as_str().unwrap().contains("is no more"));
    assert_eq!(world.smtp.mails().len(), 1);
    server.logs("a***@example.com").await;
    assert!(!server.log().contains(ANA));
}

#[tokio::test]
async fn words_of_the_relay_that_are_not_about_the_users_mail_are_never_shown_to_them() {
    let (world, server) = World::with_server(&[("API_LIMIT", "9999/1h")]).await;
    world.smtp.refuse_with(Some("554 Access denied: User arn:aws:iam::123456789012:user/app"));
    let ana = server.stranger().signed_in(ANA).await;
    ana.send_note("Refused").await;
    until("it was refused", async || ana.notifications().await[0]["reason"].is_string()).await;
    for (state, shown) in [("queued", "will try again"), ("failed", "could not send the mail.")] {
        state_becomes(&ana, state).await;
        for path in ["/notifications", "/api/v1/notifications"] {
            assert!(!ana.get(path).await.assert(200, shown).text.contains("arn:aws"), "{path}");
        }
        world.db.execute("UPDATE outbox SET queued_at = queued_at - 72 * 3600000").await;
    }
    server.logs("arn:aws:iam::123456789012").await;
}

#[tokio::test]
async fn mails_that_are_refused_for_an_unclear_reason_hold_up_no_others() {
    let (world, server) = World::with_server(&[]).await;
    world.add_user(BRUNO).await;
    world.smtp.refuse_only_for(ANA, "550 no");
    // These are more than a worker delivers at once, and of the most urgent kind.
    for _ in 0..5 {
        server.stranger().ask_for("/reset", ANA).await;
    }
    let kept = "outbox WHERE state = 'queued' AND reason <> ''";
    until("they are refused", async || world.db.count(kept).await == 5).await;

    server.stranger().authorised(BRUNO).await.send_note("Not held up").await;
    world.mail("Not held up", 1).await;
    assert_eq!(world.db.count(kept).await, 5);
}

#[tokio::test]
async fn the_metric_of_failed_mail_counts_mails() {
    let (world, server) = World::with_server(&[("EMAIL_LIMIT", "31/1h")]).await;
    world.smtp.refuse_with(Some("550 5.1.1 no such user"));
    let ana = server.stranger().authorised(ANA).await;
    for _ in 0..31 {
        ana.send_note("Doomed").await;
    }
    let counted = async || server.metric("events_total", &["mail_failed"]).await;
    until("each is counted", async || counted().await >= 31).await;
    assert_eq!(counted().await, 31);
}

#[tokio::test]
async fn mail_outlasts_a_dead_server_which_raises_an_alert_after_five_minutes() {
    let (world, proxy, server, ana) = behind_proxy(Link::Cut).await;
    assert_eq!(ana.send_note("Delayed").await.status, 202);
    until("delivery has failed", async || ana.notifications().await[0]["reason"].is_string()).await;
    assert_eq!(server.metric("outbox_depth", &["queued"]).await, 1);
    assert!(server.events("mail_stalled").is_empty());

    world.db.execute("UPDATE outbox SET queued_at = queued_at - 5 * 60000").await;
    assert_eq!(server.event("mail_stalled").await["queued"], 1);
    proxy.set(Link::Open);
    world.mail("Delayed", 1).await;
}

#[tokio::test]
async fn retries_end_after_three_days() {
    let (world, _proxy, _server, ana) = behind_proxy(Link::Cut).await;
    ana.send_note("Stale").await;
    world.db.execute("UPDATE outbox SET queued_at = queued_at - 72 * 3600000").await;
    assert!(state_becomes(&ana, "failed").await["reason"].is_string());
}

#[tokio::test]
async fn a_silent_smtp_server_holds_no_request_up_and_a_crash_loses_no_mail() {
    let (world, proxy, server, ana) = behind_proxy(Link::Swallow).await;
    for _ in 0..5 {
        assert_eq!(ana.send_note("Survivor").await.status, 202);
    }
    until("deliveries are under way", async || proxy.accepted() == 4).await;
    drop(server);

    let _heirs = [world.serve(&[]).await, world.serve(&[]).await];
    world
        .db
        .execute("UPDATE outbox SET leased_until = leased_until - 15000 WHERE attempts = 1")
        .await;
    world.outbox_settles().await;
    let ids: std::collections::HashSet<_> =
        world.mails("Survivor").into_iter().map(|m| m.message_id).collect();
    assert_eq!(ids.len(), 5);
}

#[tokio::test]
async fn without_smtp_mail_stays_in_the_outbox_and_two_workers_later_send_it_once() {
    let (world, server) = World::with_server(&[("SMTP_URL", ""), ("EMAIL_LIMIT", "30/1h")]).await;
    assert!(server.log().contains("SMTP_URL is not set"));
    let ana = server.stranger().authorised(ANA).await;
    for _ in 0..30 {
        ana.send_note("Kept").await;
    }
    assert!(world.smtp.mails().is_empty());
    let _workers = tokio::join!(world.serve(&[]), world.serve(&[]));
    world.outbox_settles().await;
    assert_eq!(world.mails("Kept").len(), 30);
}
