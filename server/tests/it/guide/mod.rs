//! The section on Leptos in the crate's guide. The crate does not depend on Leptos, so its own tests cannot
//! run that example.

mod greet;

use std::net::SocketAddr;

use axum::{Extension, Router, routing::post};
use leptos::server_fn::ServerFn;
use limiter::{
    Limiter, Outage, Policy,
    http::{ClientIpLayer, TrustedProxies},
};
use tokio::net::TcpListener;

use self::greet::{CallError, Greet};
use crate::support::Client;

#[tokio::test]
async fn the_guides_server_function_refuses_with_a_429_and_a_typed_wait() {
    assert!(include_str!("../../../../limiter/README.md").contains(include_str!("greet.rs")));

    let limiter = Limiter::builder().start().unwrap();
    let quota =
        limiter.quota(Policy::new("greet", "1/1h".parse().unwrap(), Outage::Allow)).unwrap();
    let app = Router::new()
        .route(Greet::PATH, post(leptos_axum::handle_server_fns))
        .layer(Extension(quota))
        .layer(ClientIpLayer::new(&limiter, TrustedProxies::default()))
        .into_make_service_with_connect_info::<SocketAddr>();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(listener.local_addr().unwrap(), "", "192.0.2.1");
    tokio::spawn(async { axum::serve(listener, app).await });

    client.post(Greet::PATH, &[]).await.assert(200, "hello");
    let refused = client.post(Greet::PATH, &[]).await;
    assert_eq!(refused.status, 429);
    let Ok(CallError::Refused { wait: Some(wait) }) = serde_json::from_str(&refused.text) else {
        panic!("{}", refused.text);
    };
    assert!((3500..=3600).contains(&wait.as_secs()));
    assert_eq!(wait.as_secs_f64().ceil() as u64, refused.retry_after());
}
