//! Mail through a real relay.

mod relay;

use self::relay::{LOGIN, Postfix};
use crate::support::*;

const JOAO: &str = "joão@example.com";

async fn with_a_reset_to_send(world: &World, settings: Settings<'_>) -> Server {
    let server = world.serve(settings).await;
    server.stranger().ask_for("/reset", ANA).await;
    server
}

#[tokio::test]
async fn a_password_goes_over_starttls_and_the_greeting_has_the_public_host() {
    let world = World::new().await;
    let strict =
        "smtpd_helo_restrictions = check_helo_access inline:{catraca.example.com=OK}, reject";
    let relay = Postfix::start(&world, strict).await;
    let url = relay.url(LOGIN, "?pool=true");
    let settings = [("SMTP_URL", url.as_str()), ("PUBLIC_URL", "https://catraca.example.com")];
    let server = with_a_reset_to_send(&world, &settings).await;
    world.mail("Reset your", 1).await;
    assert!(
        server.log().contains("only ?tls=required") && server.log().contains(r#"option \"pool\""#)
    );
    assert!(!server.log().contains("p@ss") && !server.log().contains(LOGIN));
}

#[tokio::test]
async fn check_logs_in_as_the_url_says_and_sends_nothing() {
    let world = World::new().await;
    let relay = Postfix::start(&world, "").await;
    let check =
        async |login, options| world.check(&[("SMTP_URL", &relay.url(login, options))]).await;
    assert!(check(LOGIN, "?tls=required").await.contains("ertificate"));
    assert!(check(LOGIN, "?tls=none").await.contains("SMTP_URL"));
    assert_eq!(relay.logins(), 0);

    assert!(check("app:wrong@", "").await.contains("535"));
    assert_eq!(check(LOGIN, "").await, "");
    let trusting = [
        ("SMTP_URL", &*relay.url(LOGIN, "?tls=required")),
        ("SSL_CERT_FILE", relay.certificate.path()),
    ];
    assert_eq!(world.check(&trusting).await, "");
    assert!(relay.logins() == 3 && world.smtp.mails().is_empty());
}

#[tokio::test]
async fn a_failed_starttls_is_not_followed_by_a_password_in_clear_text() {
    let world = World::new().await;
    let broken = "smtpd_tls_auth_only = no\nsmtpd_tls_cert_file = /dev/null";
    let relay = Postfix::start(&world, broken).await;
    assert!(
        world.check(&[("SMTP_URL", &relay.url(LOGIN, ""))]).await.contains("TLS not available")
    );
    assert_eq!(relay.logins(), 0);
    assert_eq!(world.check(&[("SMTP_URL", &relay.url(LOGIN, "?tls=none"))]).await, "");
}

#[tokio::test]
async fn a_refusal_that_is_about_us_keeps_the_mail_and_raises_an_alert() {
    let quota = "smtpd_delay_reject = no\n\
                 smtpd_sender_restrictions = check_sender_access static:{550 5.4.5 daily quota exceeded}";
    let case = async |settings, login, cause| {
        let world = World::new().await;
        let relay = Postfix::start(&world, settings).await;
        let mut server = with_a_reset_to_send(&world, &[("SMTP_URL", &relay.url(login, ""))]).await;
        let alert = server.event("mail_stalled").await;
        assert!(alert["cause"].to_string().contains(cause), "{alert}");
        server.stop().await;
        let _mended = world.serve(&[]).await;
        world.mail("Reset your", 1).await;
    };
    tokio::join!(
        case(quota, LOGIN, "daily quota"),
        case("", "", "Relay access denied"),
        case("", "app:wrong@", "535")
    );
}

#[tokio::test]
async fn a_refusal_of_one_recipient_fails_that_mail_at_once() {
    let world = World::new().await;
    let picky = "smtputf8_enable = no\n\
                 smtpd_recipient_restrictions = check_recipient_access inline:{{nobody@example.com = 550 5.1.1 who?}}";
    let relay = Postfix::start(&world, picky).await;
    let mut server = with_a_reset_to_send(&world, &[("SMTP_URL", &relay.url(LOGIN, ""))]).await;
    for (email, reason) in [(JOAO, "SMTPUTF8"), (NOBODY, "who?")] {
        server.stranger().ask_for("/signup", email).await;
        let failed =
            format!("outbox WHERE state = 'failed' AND attempts = 1 AND reason LIKE '%{reason}%'");
        until("it has failed", async || world.db.count(&failed).await == 1).await;
    }
    world.mail("Reset your", 1).await;
    server.stop().await;
    let counts =
        server.events("mail_failed").into_iter().map(|event| event["count"].as_u64().unwrap());
    assert_eq!(counts.sum::<u64>(), 2);
    assert!(server.events("mail_stalled").is_empty() && !server.log().contains(NOBODY));
}
