//! Mail through a real relay.

mod relay;

use self::relay::{LOGIN, Postfix};
use crate::support::*;

const JOAO: &str = "joão@example.com";
const OPEN_RELAY: &str =
    "mynetworks = 127.0.0.1\nsmtpd_relay_restrictions = permit_mynetworks, reject";
const PUBLIC_URL: (&str, &str) = ("PUBLIC_URL", "https://catraca.example.com");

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
    let url = relay.url(LOGIN, "");
    let server = with_a_reset_to_send(&world, &[("SMTP_URL", &url), PUBLIC_URL]).await;
    world.mail("Reset your", 1).await;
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
    let case = async |settings, login, others: &[&str], cause| {
        let world = World::new().await;
        let relay = Postfix::start(&world, settings).await;
        let mut server = with_a_reset_to_send(&world, &[("SMTP_URL", &relay.url(login, ""))]).await;
        for email in others {
            server.stranger().ask_for("/signup", email).await;
        }
        let alert = server.event("mail_stalled").await;
        assert!(alert["cause"].to_string().contains(cause), "{alert}");
        server.stop().await;
        let _mended = world.serve(&[]).await;
        world.mail("Reset your", 1).await;
    };
    tokio::join!(
        case(quota, LOGIN, &[], "daily quota"),
        case("", "app:wrong@", &[], "535"),
        // This refusal comes at the recipient, so it takes several to show that it is about us.
        case("", "", &[BRUNO, NOBODY], "Relay access denied")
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

#[tokio::test]
async fn a_remote_relay_gets_no_password_and_no_mail_without_verified_tls() {
    let world = World::new().await;
    let no_tls = format!("{OPEN_RELAY}\nsmtpd_tls_security_level = none\nsmtpd_tls_auth_only = no");
    let plain = Postfix::start(&world, &no_tls).await;
    let unsigned = Postfix::with_certificate(&world, OPEN_RELAY, Certificate::new(REMOTE)).await;
    for (relay, cause) in [(&plain, "no STARTTLS"), (&unsigned, "certificate")] {
        for login in [LOGIN, ""] {
            let url = relay.remote_url(login, "");
            let failed = world.check(&[("SMTP_URL", &url), PUBLIC_URL]).await;
            assert!(failed.contains(cause) && failed.contains("tls=none"), "{url}: {failed}");
            assert!(failed.contains("SMTP_CA_FILE"), "{url}: {failed}");
        }
        let url = relay.remote_url(LOGIN, "");
        let mut server = with_a_reset_to_send(&world, &[("SMTP_URL", &url), PUBLIC_URL]).await;
        let alert = server.event("mail_stalled").await["cause"].to_string();
        assert!(alert.contains(cause) && alert.contains("tls=none"), "{alert}");
        assert!(relay.logins() == 0 && world.smtp.mails().is_empty());
        // Stop it, so that only the next server tries the mail.
        assert!(server.stop().await.success());
    }

    let url = plain.remote_url(LOGIN, "?tls=none");
    let opted_out = world.serve(&[("SMTP_URL", &url), PUBLIC_URL]).await;
    world.mail("Reset your", 2).await;
    assert!(plain.logins() == 2 && opted_out.log().contains("allows clear text"));
}

#[tokio::test]
async fn a_remote_relay_is_verified_against_the_named_file_alone() {
    let (world, unrelated) = (World::new().await, Certificate::new(REMOTE));
    let (authority, signed) = Certificate::with_authority(REMOTE);
    let (other_authority, misnamed) = Certificate::with_authority("other.example");
    let start = async |settings, certificate| {
        Postfix::with_certificate(&world, settings, certificate).await
    };
    let (signed, misnamed) = (start("", signed).await, start("", misnamed).await);
    let (own, expired) =
        (start("", Certificate::from_openssl()).await, start("", Certificate::expired()).await);
    let wrapped = start("smtpd_tls_wrappermode = yes", Certificate::from_openssl()).await;
    let smtps = wrapped.remote_url(LOGIN, "").replace("smtp:", "smtps:");

    // The system trusts `authority`.
    for (relay, ca_file, cause) in [
        (&signed, "", ""),
        (&signed, authority.path(), ""),
        (&signed, unrelated.path(), "UnknownIssuer"),
        (&misnamed, other_authority.path(), "not valid for name"),
        (&own, own.certificate.path(), ""),
        (&own, wrapped.certificate.path(), "certificate"),
        (&expired, expired.certificate.path(), "expired"),
        (&wrapped, wrapped.certificate.path(), ""),
        (&wrapped, own.certificate.path(), "certificate"),
        (&wrapped, "", "SMTP_CA_FILE"),
    ] {
        let url =
            if std::ptr::eq(relay, &wrapped) { smtps.clone() } else { relay.remote_url(LOGIN, "") };
        let trust = [("SMTP_CA_FILE", ca_file), ("SSL_CERT_FILE", authority.path())];
        let logins = relay.logins();
        let failed = world.check(&[("SMTP_URL", &url), PUBLIC_URL, trust[0], trust[1]]).await;
        assert!(
            failed.contains(cause) && failed.is_empty() == cause.is_empty(),
            "{cause}: {failed}"
        );
        assert_eq!(relay.logins() - logins, usize::from(cause.is_empty()), "{cause}");
    }

    let url = own.remote_url(LOGIN, "");
    let settings =
        [("SMTP_URL", url.as_str()), ("SMTP_CA_FILE", own.certificate.path()), PUBLIC_URL];
    let _server = with_a_reset_to_send(&world, &settings).await;
    world.mail("Reset your", 1).await;
}
