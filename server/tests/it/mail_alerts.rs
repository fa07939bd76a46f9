//! When `mail_stalled` is raised, for mail that the relay refuses or that piles up.

use chaos::{Link, Proxy};

use crate::support::*;

const TYPO: &str = "typo@gmail";

/// Asks for a sign-up mail to each address, and waits until each has been refused.
async fn refused_sign_ups(world: &World, server: &Server, emails: &[&str]) {
    let refused = async || world.db.count("outbox WHERE state = 'queued' AND reason <> ''").await;
    let expected = refused().await + emails.len() as i64;
    for email in emails {
        assert_eq!(server.stranger().ask_for("/signup", email).await.status, 200);
    }
    until("they are refused", async || refused().await == expected).await;
}

/// Shows that `server` has looked at the outbox as it is now, and raised no alert.
///
/// It looks right after it reports failed mail. So this makes a mail fail and waits for the report, and
/// then does so again, by when the first look has ended.
async fn assert_not_stalled(world: &World, server: &Server) {
    for _ in 0..2 {
        let reports = server.events("mail_failed").len();
        let (id, now) = (uuid::Uuid::now_v7(), jiff::Timestamp::now().as_millisecond());
        let to_no_address = format!(
            "INSERT INTO outbox (id, kind, recipient, mailbox, subject, body, state, created_at, queued_at, due_at)
             VALUES ('{id}', 'note', '', '', '', '', 'queued', {now}, {now}, {now})"
        );
        world.db.execute(&to_no_address).await;
        until("it reports", async || server.events("mail_failed").len() > reports).await;
    }
    assert!(server.events("mail_stalled").is_empty());
}

async fn make_the_outbox_older(world: &World) {
    world.db.execute("UPDATE outbox SET queued_at = queued_at - 3600000").await;
}

#[tokio::test]
async fn a_mistyped_address_is_kept_and_raises_no_alert_even_in_a_short_outage() {
    let case = async |refusal| {
        let world = World::new().await;
        let proxy = Proxy::start(world.smtp.address()).await.unwrap();
        let server = world.serve(&[("SMTP_URL", &format!("smtp://{}", proxy.address()))]).await;
        world.smtp.refuse_only_for(TYPO, refusal);
        refused_sign_ups(&world, &server, &[TYPO; 4]).await;
        make_the_outbox_older(&world).await;

        proxy.set(Link::Cut);
        let met_the_outage =
            async || world.db.count("outbox WHERE reason NOT LIKE '%RCPT%'").await > 0;
        until("a retry has met the outage", met_the_outage).await;
        assert_not_stalled(&world, &server).await;
        assert_eq!(world.db.count("outbox WHERE state = 'queued'").await, 4);
    };
    tokio::join!(
        case("501 Invalid RCPT TO address provided"),
        case("450 4.1.2 RCPT domain not found")
    );
}

#[tokio::test]
async fn refusals_for_several_recipients_raise_the_alert_only_if_no_mail_got_through_between_them()
{
    let (world, server) = World::with_server(&[]).await;
    world.smtp.refuse_only_for(TYPO, "501 Invalid RCPT TO address provided");
    refused_sign_ups(&world, &server, &[TYPO]).await;
    server.stranger().ask_for("/reset", ANA).await;
    until("it is sent", async || world.db.count("outbox WHERE state = 'sent'").await == 1).await;

    world.smtp.refuse_with(Some("550-No such user here\r\n550 Sender verify failed"));
    refused_sign_ups(&world, &server, &["one@example.com", "two@example.com"]).await;
    assert_not_stalled(&world, &server).await;

    refused_sign_ups(&world, &server, &["three@example.com"]).await;
    let cause = server.event("mail_stalled").await["cause"].to_string();
    assert!(
        cause.contains("No such user here") && cause.contains("Sender verify failed"),
        "{cause}"
    );
    world.smtp.refuse_with(None);
    world.db.execute("UPDATE outbox SET due_at = 0 WHERE state = 'queued'").await;
    world.mail("Create your", 4).await;
}

#[tokio::test]
async fn a_relay_that_tells_everyone_to_try_later_raises_the_alert_after_five_minutes() {
    let (world, server) = World::with_server(&[]).await;
    world.smtp.refuse_with(Some("454 Throttling failure"));
    refused_sign_ups(&world, &server, &["one@example.com", "two@example.com", "three@example.com"])
        .await;
    assert_not_stalled(&world, &server).await;

    make_the_outbox_older(&world).await;
    assert!(server.event("mail_stalled").await["cause"].to_string().contains("Throttling"));
}

#[tokio::test]
async fn mail_that_is_overdue_for_its_check_against_the_limit_raises_the_alert() {
    let case = async |state: &str| {
        let (world, server) = World::with_server(&[]).await;
        // The worker skips these rows, because they are leased. The last of the three is not due yet.
        let now = jiff::Timestamp::now().as_millisecond();
        let columns =
            "id, kind, recipient, mailbox, subject, body, state, created_at, leased_until, due_at";
        let due = format!("CASE n WHEN 3 THEN 9000000000000 ELSE {now} - 60000 END");
        let values =
            format!("'k' || n, 'reset', 'k' || n, '', '', '', '{state}', 0, 9000000000000, {due}");
        world.db.fill(&format!("outbox ({columns})"), 3, &values).await;
        let alert = server.event("mail_stalled").await;
        assert!(alert["queued"] == 2 && alert["cause"].to_string().contains("piled up"), "{alert}");
    };
    tokio::join!(case("new"), case("waiting"));
}
