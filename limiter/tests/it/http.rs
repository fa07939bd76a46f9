use std::{net::SocketAddr, time::Duration};

use axum::{
    Extension, Router,
    body::{Body, to_bytes},
    extract::ConnectInfo,
    http::Request,
    response::Response,
    routing::get,
};
use limiter::http::{ClientIpLayer, QuotaLayer, TrustedProxies};
use tower::ServiceExt;

use crate::support::{Instance, ana};

fn app(instance: &Instance) -> Router {
    Router::new()
        .route("/", get(|| async { "hello" }))
        .layer(QuotaLayer::new(instance.calls.clone()))
        .layer(ClientIpLayer::new(&instance.limiter, "127.0.0.1".parse().unwrap()))
}

async fn call(app: &Router, peer: &str, forwarded: &str) -> Response {
    let request = Request::get("/")
        .header("x-forwarded-for", forwarded)
        .extension(ConnectInfo(SocketAddr::new(peer.parse().unwrap(), 4711)));
    app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn each_answer_carries_the_budget() {
    let app = app(&Instance::in_memory());
    call(&app, "127.0.0.1", "198.51.100.1, 203.0.113.7").await;
    tokio::time::advance(Duration::from_secs(600)).await;

    let response = call(&app, "127.0.0.1", "198.51.100.2, 203.0.113.7").await;
    let headers = response.headers();
    assert_eq!(headers["ratelimit-policy"], r#""calls";q=100;w=3600"#);
    assert_eq!(headers["ratelimit"], r#""calls";r=98;t=3000;a=98;w=3000"#);
    assert_eq!(headers["x-ratelimit-limit"], "100");
    assert_eq!(headers["x-ratelimit-remaining"], "98");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_a_problem_document_with_the_wait_rounded_up() {
    let instance = Instance::in_memory();
    let app = app(&instance).layer(Extension(ana()));
    for (millis, seconds) in [(200, "1"), (1001, "2")] {
        instance.calls.block(&ana(), Duration::from_millis(millis)).await.unwrap();

        let response = call(&app, "127.0.0.1", "203.0.113.7").await;
        assert_eq!(response.status(), 429);
        assert_eq!(response.headers()["retry-after"], seconds);
        assert_eq!(response.headers()["content-type"], "application/problem+json");
        let body = to_bytes(response.into_body(), 1024).await.unwrap();
        let problem: serde_json::Value = serde_json::from_slice(&body).unwrap();
        assert_eq!(problem["violated-policies"], serde_json::json!(["calls"]));
    }
}

#[tokio::test]
async fn an_unmetered_answer_invents_no_figures() {
    let app = app(&Instance::on("redis://127.0.0.1:0"));
    let response = call(&app, "127.0.0.1", "203.0.113.7").await;
    let mut names: Vec<_> = response.headers().keys().map(|name| name.as_str()).collect();
    names.retain(|name| name.contains("ratelimit"));
    assert_eq!(names, ["ratelimit-policy", "x-ratelimit-limit"]);
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_proxy_is_reported_once_a_minute() {
    let instance = Instance::in_memory();
    let app = app(&instance);
    call(&app, "192.0.2.1", "203.0.113.7").await;
    assert!(instance.events("proxy_untrusted").is_empty(), "a public peer is no proxy of ours");

    for _ in 0..90 {
        call(&app, "10.0.0.1", "203.0.113.7").await;
        tokio::time::advance(Duration::from_secs(1)).await;
    }
    assert_eq!(instance.events("proxy_untrusted").len(), 2);
}

#[tokio::test]
async fn every_proxy_that_makes_visitors_share_a_key_is_reported() {
    let (untrusted, missing) = (Some("proxy_untrusted"), Some("proxy_header_missing"));
    for (peer, header, value, expected) in [
        ("100.64.0.1", "x-forwarded-for", "203.0.113.7", untrusted),
        ("100.127.255.254", "x-forwarded-for", "203.0.113.7", untrusted),
        ("169.254.1.1", "x-forwarded-for", "203.0.113.7", untrusted),
        ("fe80::1", "x-forwarded-for", "203.0.113.7", untrusted),
        ("10.0.0.1", "x-real-ip", "203.0.113.7", untrusted),
        ("10.0.0.1", "forwarded", "for=203.0.113.7", untrusted),
        ("10.0.0.1", "cf-connecting-ip", "203.0.113.7", untrusted),
        // The listed proxy is behind one that is not listed.
        ("127.0.0.1", "x-forwarded-for", "203.0.113.7, 10.0.0.1", untrusted),
        ("127.0.0.1", "x-forwarded-for", "unknown", missing),
        // These are clients, and not proxies.
        ("100.128.0.1", "x-forwarded-for", "203.0.113.7", None),
        ("10.0.0.1", "accept", "*/*", None),
        ("127.0.0.1", "x-forwarded-for", "10.0.0.1", None),
        ("127.0.0.1", "x-forwarded-for", "rubbish, 10.0.0.1, 203.0.113.7", None),
    ] {
        let instance = Instance::in_memory();
        let peer = ConnectInfo(SocketAddr::new(peer.parse().unwrap(), 4711));
        let request = Request::get("/").header(header, value).extension(peer);
        app(&instance).oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
        for event in ["proxy_untrusted", "proxy_header_missing"] {
            let count = usize::from(expected == Some(event));
            assert_eq!(instance.events(event).len(), count, "{event}: {peer:?}, {header}: {value}");
        }
    }
}

#[tokio::test]
async fn a_server_that_gives_no_peer_address_is_told_the_fix() {
    let request = Request::new(Body::empty());
    let response = app(&Instance::in_memory()).oneshot(request).await.unwrap();
    assert_eq!(response.status(), 500);
}

#[tokio::test(start_paused = true)]
async fn a_trusted_proxy_that_sends_no_address_is_reported_once_a_minute() {
    let instance = Instance::in_memory();
    let proxies = "127.0.0.1".parse::<TrustedProxies>().unwrap().header("X-Real-IP").unwrap();
    let app =
        Router::new().fallback(async || ()).layer(ClientIpLayer::new(&instance.limiter, proxies));
    for _ in 0..90 {
        call(&app, "127.0.0.1", "203.0.113.7").await;
        tokio::time::advance(Duration::from_secs(1)).await;
    }
    assert_eq!(instance.events("proxy_header_missing").len(), 2);
}
