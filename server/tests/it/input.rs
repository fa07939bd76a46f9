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
