use reqwest::Method;
use tokio::io::AsyncWriteExt;

use crate::support::*;

#[tokio::test]
async fn posts_from_other_sites_are_refused() {
    let (_world, server) = World::with_server(&[]).await;
    let ana = server.client(HOME).signed_in(ANA).await;
    for path in ["/logout", "/api/v1/reports"] {
        for (name, value) in [
            ("origin", "https://other.example"),
            ("origin", "null"),
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-site"),
        ] {
            Reply::to(ana.request(Method::POST, path).header(name, value))
                .await
                .assert(403, "another site");
        }
    }
    let own = ana.request(Method::POST, "/logout").header("origin", ana.url(""));
    assert_eq!(Reply::to(own).await.status, 303);
}

#[tokio::test]
async fn an_https_public_url_turns_on_secure_cookies_and_hsts() {
    let (world, plain) = World::with_server(&[]).await;
    let secure = world.serve(&[("PUBLIC_URL", "https://catraca.example")]).await;
    for (server, is_secure) in [(plain, false), (secure, true)] {
        let reply = server.stranger().try_password(ANA, PASSWORD).await;
        let cookies: Vec<_> =
            reply.headers.get_all("set-cookie").iter().map(|c| c.to_str().unwrap()).collect();
        assert_eq!(cookies.len(), 5);
        for cookie in cookies {
            assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"));
            assert_eq!(
                (cookie.contains("Secure"), cookie.starts_with("__Host-")),
                (is_secure, is_secure)
            );
        }
        assert_eq!(reply.header("strict-transport-security").is_some(), is_secure);
    }
}

#[tokio::test]
async fn a_form_from_http_does_nothing_on_an_https_site_and_points_to_its_address() {
    let (_world, server) = World::with_server(&[("PUBLIC_URL", "https://catraca.example")]).await;
    let ana = server.stranger();
    let sign_in_from = async |origin: &str| {
        let request = ana.request(Method::POST, "/login?next=%2Faccount").header("origin", origin);
        Reply::to(request.form(&[("email", ANA), ("password", PASSWORD)])).await
    };
    for origin in [&ana.url(""), "http://catraca.example"] {
        sign_in_from(origin)
            .await
            .assert(403, r#"href="https://catraca.example/login?next=%2Faccount""#);
    }
    assert_eq!(server.hashes().await, 0);
    assert_eq!(sign_in_from("https://catraca.example").await.status, 303);
}

#[tokio::test]
async fn without_a_relay_no_page_says_that_mail_is_on_its_way() {
    let (world, with_relay) = World::with_server(&[]).await;
    let without = world.serve(&[("SMTP_URL", "")]).await;
    let ana = with_relay.stranger().signed_in(ANA).await;
    let locked_out = with_relay.client(OFFICE);
    locked_out.lock_the_address().await;
    ana.get("/signup").await;
    let mut pages = vec![
        (&ana, "/signup".to_owned()),
        (&ana, "/notifications".into()),
        (&locked_out, "/login".into()),
    ];
    for action in ["/signup", "/reset", "/unlock", "/notifications", "/reports"] {
        let sent = ana.post(action, &[("once", "1"), ("email", NOBODY), ("subject", "Hi")]).await;
        pages.push((&ana, sent.header("location").unwrap().into()));
    }
    for (client, path) in pages {
        assert!(!client.get(&path).await.text.contains("no mail"), "{path}");
        let page = client.on(&without).get(&path).await.text;
        assert!(page.contains("site sends no mail yet") && !page.contains("on its way"), "{path}");
    }
}

#[tokio::test]
async fn pages_and_error_pages_carry_a_strict_policy() {
    let (_world, server) = World::with_server(&[]).await;
    for (path, status) in [("/", 200), ("/no/such/page", 404), ("/logout", 405)] {
        let reply = server.stranger().get(path).await;
        let policy = reply.assert(status, "<h1>").header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe-inline"));
        assert_eq!(reply.header("content-type"), Some("text/html; charset=utf-8"));
        assert_eq!(reply.header("x-content-type-options"), Some("nosniff"));
        assert_eq!(reply.header("cache-control"), Some("no-store"));
    }
}

#[tokio::test]
async fn the_form_of_an_emailed_link_posts_to_that_link() {
    let (world, server) = World::with_server(&[]).await;
    let ana = server.stranger();
    ana.ask_for("/reset", ANA).await;
    let link = link_in(&world.mail("Reset your", 1).await);
    ana.get(&link).await.assert(200, &format!(r#"action="{link}""#));
}

#[tokio::test]
async fn a_request_that_has_no_path_gets_an_error_page() {
    let (_world, server) = World::with_server(&[]).await;
    for line in ["CONNECT localhost:80", "OPTIONS *"] {
        let mut socket = server.connect().await;
        socket.write_all(raw_request(line, HOME, "").as_bytes()).await.unwrap();
        assert_eq!(read_status(socket).await, Some(404), "{line}");
    }
}

#[tokio::test]
async fn the_islands_are_compressed_cached_by_hash_and_under_200_kb() {
    let (_world, server) = World::with_server(&[]).await;
    let client = server.stranger();
    let hash = client.get("/").await.between("/assets/", "/").to_owned();
    let mut size = 0;
    for file in ["islands.js", "islands_bg.wasm"] {
        let request = client.request(Method::GET, &format!("/assets/{hash}/{file}"));
        let response = request.header("accept-encoding", "gzip").send().await.unwrap();
        assert_eq!(response.headers()["content-encoding"], "gzip");
        assert_eq!(response.headers()["cache-control"], "public, max-age=31536000, immutable");
        size += response.bytes().await.unwrap().len();
    }
    println!("the islands are {size} bytes gzipped");
    assert!((10_000..200_000).contains(&size));
}

#[tokio::test]
async fn serve_has_no_demo_routes() {
    let (_world, server) = World::with_server(&[]).await;
    for path in ["/lab", "/lab/state", "/inbox", "/inbox/1"] {
        assert_eq!(server.stranger().get(path).await.status, 404);
    }
    assert_eq!(server.stranger().post("/lab/kill", &[]).await.status, 404);
}

#[tokio::test]
async fn past_1024_requests_in_flight_the_limiter_is_not_even_asked() {
    let (world, server) = World::with_server(&[("API_LIMIT", "5000/1h")]).await;
    let mut redis = world.redis;
    assert_eq!(server.stranger().call_api().await.status, 200);
    // With this server's long timeout, requests now pile up.
    redis.freeze().unwrap();
    let mut answers = tokio::task::JoinSet::new();
    for n in 0..1025 {
        let (mut socket, ip) = (server.connect().await, format!("10.0.{}.{}", n / 256, n % 256));
        socket.write_all(raw_request("GET /api/v1/policies", &ip, "").as_bytes()).await.unwrap();
        answers.spawn(read_status(socket));
    }
    assert_eq!(answers.join_next().await.unwrap().unwrap(), Some(503));
    assert!(server.stranger().get("/login").await.assert(503, "busy").retry_after() > 0);
    assert_eq!(server.stranger().get("/healthz").await.status, 200);

    redis.thaw().unwrap();
    assert!(answers.join_all().await.iter().all(|status| *status == Some(200)));
    assert_eq!(server.metric("decisions_total", &[]).await, 1 + 1024);
}
