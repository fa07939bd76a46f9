use reqwest::Method;
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::*;

#[tokio::test]
async fn bad_credentials_name_the_field_and_spend_no_try() {
    let (_world, server) = World::with_server(&[]).await;
    let office = server.client(OFFICE);
    let (long_email, long_password) =
        (format!("{}@example.com", "a".repeat(243)), "p".repeat(1025));
    for (email, password, field, why) in [
        (long_email.as_str(), PASSWORD, "email", "254 bytes"),
        ("ana\0@example.com", PASSWORD, "email", "NUL"),
        ("ana", PASSWORD, "email", "such as name@example.com"),
        (ANA, &long_password, "password", "1,024 bytes"),
        (ANA, "nul\0inside", "password", "NUL"),
        (ANA, "", "password", "Enter a password"),
    ] {
        office.try_password(email, password).await.assert(422, why);
        let reply = office
            .post_json("/api/v1/tokens", json!({ "email": email, "password": password }))
            .await;
        assert_eq!(reply.assert(422, why).json()["field"], field);
    }
    assert_eq!(server.hashes().await, 0);
    assert_eq!(office.sign_in("  ANA@Example.com ").await, 303);
}

#[tokio::test]
async fn a_bad_note_names_the_field_keeps_what_was_typed_and_stores_nothing() {
    let (world, server) = World::with_server(&[]).await;
    let ana = server.client(HOME).signed_in(ANA).await;
    let (long_subject, long_body) = ("é".repeat(201), "b".repeat(10_001));
    for (subject, body, field, why) in [
        (long_subject.as_str(), "typed", "subject", "200 characters"),
        ("Hi\r\nBcc: bruno@example.com", "typed", "subject", "line break"),
        ("  ", "typed", "subject", "empty"),
        ("typed", &long_body, "body", "10,000 characters"),
        ("typed", "nul\0inside", "body", "NUL"),
    ] {
        let page = ana.post("/notifications", &[("subject", subject), ("body", body)]).await;
        page.assert(422, why).assert(422, "typed");
        let reply = ana
            .post_json("/api/v1/notifications", json!({ "subject": subject, "body": body }))
            .await;
        assert_eq!(reply.assert(422, why).json()["field"], field);
    }
    assert_eq!(world.db.count("outbox WHERE kind = 'note'").await, 0);

    let widest = "𠮷".repeat(10_000);
    assert_eq!(
        ana.post("/notifications", &[("subject", &widest[..800]), ("body", &widest)]).await.status,
        303
    );
    let escaped = format!(r#"{{"subject":"Hi","body":"{}"}}"#, r"\ud842\udfb7".repeat(10_000));
    let request = ana
        .request(Method::POST, "/api/v1/notifications")
        .header("content-type", "application/json");
    assert_eq!(Reply::to(request.body(escaped)).await.status, 202);

    let longest = [("subject", &long_subject[2..]), ("body", &"line\r\n".repeat(2000))];
    assert_eq!(ana.post("/notifications", &longest).await.status, 303);
}

#[tokio::test]
async fn malformed_and_oversized_bodies_are_refused_by_name() {
    let (_world, server) = World::with_server(&[]).await;
    let client = server.stranger();
    let send = async |path, kind, body: String| {
        Reply::to(client.request(Method::POST, path).header("content-type", kind).body(body)).await
    };
    let json = "application/json";
    send("/api/v1/tokens", json, "{\"email\": ".into()).await.assert(400, "JSON");
    send("/api/v1/tokens", json, "{\"email\": \"a@b.example\"}".into())
        .await
        .assert(422, "password");
    send("/api/v1/tokens", "text/plain", "{}".into()).await.assert(415, "application/json");
    for size in [64 * 1024 + 1, 5_000_000] {
        send("/api/v1/tokens", json, " ".repeat(size)).await.assert(413, "64 KiB");
        let page = send("/login", "application/x-www-form-urlencoded", "a".repeat(size)).await;
        page.assert(413, "64 KiB").assert(413, "<h1>");
    }
}

#[tokio::test]
async fn a_body_of_unknown_length_is_cut_off_at_the_limit() {
    let (_world, server) = World::with_server(&[]).await;
    let mut socket = TcpStream::connect(server.address()).await.unwrap();
    let head = "POST /login HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n";
    socket
        .write_all(format!("{head}10001\r\n{}\r\n", "a".repeat(0x10001)).as_bytes())
        .await
        .unwrap();
    let mut status_line = [0; 12];
    tokio::io::AsyncReadExt::read_exact(&mut socket, &mut status_line).await.unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 413");
}

#[tokio::test]
async fn markup_stays_text_in_pages_and_in_mail() {
    const MARKUP: &str = "\"></textarea></title><script>alert(1)</script>";
    let (world, server) = World::with_server(&[]).await;
    let ana = server.client(HOME).signed_in(ANA).await;
    ana.post("/notifications", &[("subject", MARKUP), ("body", MARKUP)]).await;
    let mail = world.mail(MARKUP, 1).await;
    assert_eq!(mail.text.trim_end(), MARKUP);
    for html in [
        mail.html,
        ana.get("/notifications").await.text,
        ana.post("/notifications", &[("subject", ""), ("body", MARKUP)]).await.text,
        ana.post("/account/tokens", &[("name", MARKUP)]).await.text,
        ana.try_password(MARKUP, "a guess").await.text,
    ] {
        assert!(
            html.contains("&lt;script&gt;alert(1)") && !html.contains("<script>alert"),
            "{html}"
        );
    }
}

#[tokio::test]
async fn another_applications_cookie_hides_none_of_ours() {
    let (_world, server) = World::with_server(&[]).await;
    let session = server.client(HOME).signed_in(ANA).await.cookie("catraca_session").unwrap();
    for other in ["city=Belém".as_bytes(), b"city=Bel\xe9m", b"city=%e9", b"no-value"] {
        let header = [other, b"; catraca_session=", session.as_bytes()].concat();
        let request = server.stranger().request(Method::GET, "/account").header("cookie", header);
        Reply::to(request).await.assert(200, ANA);
    }
}

#[tokio::test]
async fn an_email_that_is_pasted_with_invisible_characters_works_as_a_typed_one() {
    let (world, server) = World::with_server(&[]).await;
    let pasted = "\u{200b}ana@example.com";
    for email in [pasted, "\u{feff} a\u{ad}na@example.com", "\u{202a}ana@example.com\u{202c} "] {
        assert_eq!(server.stranger().sign_in(email).await, 303, "{email:?}");
    }
    server.stranger().new_token(pasted).await;

    let added = world.run(&["user", "add", pasted], &[], PASSWORD).await;
    assert!(String::from_utf8_lossy(&added.stderr).contains("has an account already"));
    assert_eq!(world.db.count("users").await, 1);
    server.stranger().ask_for("/signup", pasted).await;
    assert_eq!(world.mail("Reset your", 1).await.to, ANA);
}

#[tokio::test]
async fn an_account_that_has_an_invisible_character_in_its_name_still_opens() {
    let (world, server) = World::with_server(&[]).await;
    let pasted = "\u{200b}ana@example.com";
    world.db.execute(&format!("UPDATE users SET email = '{pasted}'")).await;
    world.add_user(ANA).await;

    for email in [pasted, ANA] {
        let browser = server.stranger().signed_in(email).await;
        assert_eq!(browser.get("/api/v1/me").await.json()["email"], email);
    }
    server.stranger().ask_for("/reset", pasted).await;
    assert_eq!(world.mail("Reset your", 1).await.to, pasted);
}

#[tokio::test]
async fn a_subject_arrives_as_it_was_typed() {
    let (world, server) = World::with_server(&[("EMAIL_LIMIT", "100/1h")]).await;
    let ana = server.stranger().authorised(ANA).await;
    let (wide, spaced) = ("𠮷".repeat(200), format!("{}end", "two  spaces ".repeat(16)));
    let subjects = ["=?utf-8?b?SGk=?= x", "é =?utf-8?q?Hi?=", "é  é\té", &wide, &spaced];
    for (sent, subject) in (1..).zip(subjects) {
        assert_eq!(ana.send_note(subject).await.status, 202);
        assert_eq!(world.mail("", sent).await.subject, subject);
    }
}
