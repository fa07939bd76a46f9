//! What `QuotaLayer` lets an adopter choose.

use std::{convert::Infallible, net::SocketAddr, sync::mpsc};

use axum::{
    Extension, Router,
    body::{Body, HttpBody, to_bytes},
    extract::{Path, connect_info::MockConnectInfo},
    http::{HeaderValue, Request, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use futures_util::{FutureExt, StreamExt, future::pending, stream};
use limiter::{
    Key, Outage, Policy,
    http::{QuotaLayer, Usage},
};
use tonic::{
    Code,
    transport::{Endpoint, Server, server::TcpIncoming},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{Layer, ServiceExt, service_fn};
use tower_http::cors::{Any, CorsLayer};

use crate::{
    stores::{Kind, TestStore},
    support::{Instance, ana, left},
};

on_every_store!(
    an_error_gives_back_the_estimates_that_were_not_reported_and_still_counts_as_a_call,
    the_layer_tells_the_figures_once_a_stream_is_settled,
);

fn hello() -> Router {
    Router::new().fallback(get(async || "hello"))
}

async fn call(app: &Router, path: &str) -> Response {
    let app = app.clone().layer(MockConnectInfo(SocketAddr::from(([203, 0, 113, 7], 1))));
    app.oneshot(Request::get(path).body(Body::empty()).unwrap()).await.unwrap()
}

async fn text(response: Response) -> String {
    String::from_utf8(to_bytes(response.into_body(), 1024).await.unwrap().into()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_request_chooses_key_cost_and_rate_or_is_skipped() {
    let calls = Instance::in_memory().calls;
    let app = hello().layer(QuotaLayer::from_fn(move |request| match request.uri.path() {
        "/free" => None,
        "/pro" => Some(calls.claim(&Key::new("pro")).rate("50/1s burst 10".parse().unwrap())),
        path => Some(calls.claim(&ana()).cost(path[1..].parse().unwrap())),
    }));

    assert_eq!(
        call(&app, "/60").await.headers()["ratelimit"],
        r#""calls";r=40;t=3600;a=40;w=3600"#
    );
    assert!(!call(&app, "/free").await.headers().contains_key("ratelimit-policy"));
    let pro = call(&app, "/pro").await;
    assert_eq!(pro.headers()["ratelimit-policy"], r#""calls";q=50;w=1;catraca-burst=10"#);
    assert_eq!(
        (&pro.headers()["x-ratelimit-limit"], &pro.headers()["x-ratelimit-remaining"]),
        (&10.into(), &9.into())
    );
    for (path, wait) in [("/60", Some(&3600.into())), ("/101", None)] {
        let refused = call(&app, path).await;
        assert_eq!((refused.status().as_u16(), refused.headers().get("retry-after")), (429, wait));
    }
}

#[tokio::test(start_paused = true)]
async fn stacked_limits_all_show_and_the_x_fields_show_the_nearest() {
    let instance = Instance::in_memory();
    let trial = Policy::new("trial", "1/1h".parse().unwrap(), Outage::Allow).log_only();
    let trial = QuotaLayer::new(instance.limiter.quota(trial).unwrap());
    let [calls, links] = [instance.calls, instance.links].map(QuotaLayer::new);
    let links_inside = hello().layer(links.clone()).layer(calls.clone()).layer(trial);
    let links_outside = hello().layer(calls).layer(links);

    let headers = call(&links_inside, "/").await.headers().clone();
    assert_eq!(headers["ratelimit-policy"], r#""links";q=10;w=3600, "calls";q=100;w=3600"#);
    assert_eq!(
        headers["ratelimit"],
        r#""links";r=9;t=3600;a=9;w=3600, "calls";r=99;t=3600;a=99;w=3600"#
    );
    for (app, remaining) in [(links_inside, "8"), (links_outside, "7")] {
        let headers = call(&app, "/").await.headers().clone();
        assert_eq!(headers["x-ratelimit-limit"], "10");
        assert_eq!(headers["x-ratelimit-remaining"], remaining);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_give_the_layers_refusal_and_the_layer_can_give_ones_own() {
    let quota = Instance::in_memory().quota("one", "1/1h", Outage::Allow);
    let layer = QuotaLayer::new(quota.clone());
    let plain = hello().layer(layer.clone());
    let own = hello().layer(layer.on_refusal(|refusal, request| {
        (StatusCode::PAYMENT_REQUIRED, format!("{} {refusal}", request.uri))
    }));
    call(&plain, "/").await;

    let by_handler =
        quota.claim(&Key::new("203.0.113.7")).spend().await.unwrap_err().into_response();
    let by_layer = call(&plain, "/").await;
    assert!(by_handler.headers().iter().all(|(name, value)| by_layer.headers()[name] == value));
    assert_eq!(text(by_handler).await, text(by_layer).await);

    let refused = call(&own, "/x").await;
    assert_eq!(
        (refused.status().as_u16(), &refused.headers()["x-ratelimit-remaining"]),
        (402, &0.into())
    );
    assert_eq!(text(refused).await, "/x The one limit of 1/1h is spent. Try again in 3600 s.");
}

#[tokio::test]
async fn a_store_that_is_down_is_a_503_where_the_policy_refuses() {
    let instance = Instance::on("redis://127.0.0.1:0");
    let app = hello().layer(QuotaLayer::new(instance.quota("strict", "1/1h", Outage::Refuse)));
    let response = call(&app, "/").await;
    assert_eq!((response.status().as_u16(), &response.headers()["retry-after"]), (503, &5.into()));
    assert!(!text(response).await.contains("violated"));
}

#[tokio::test]
async fn a_tonic_client_is_limited_by_its_address_and_sees_resource_exhausted() {
    let quota = Instance::in_memory().quota("rpc", "1/1h", Outage::Allow);
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let mut server = Server::builder().layer(QuotaLayer::new(quota.clone()));
    let health = tonic_health::server::health_reporter().1;
    let server = tokio::spawn(server.add_service(health).serve_with_incoming(incoming));

    let mut client = HealthClient::new(Endpoint::new(url).unwrap().connect().await.unwrap());
    let served = client.check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(served.metadata().get("x-ratelimit-remaining").unwrap(), "0");
    let refused = client.check(HealthCheckRequest::default()).await.unwrap_err();
    assert_eq!(refused.code(), Code::ResourceExhausted);
    assert!(refused.message().starts_with("The rpc limit of 1/1h is spent."), "{refused}");
    assert_eq!(left(&quota, &Key::new("127.0.0.1")).await, 0);
    server.abort();
}

#[tokio::test(start_paused = true)]
async fn a_choice_by_client_gets_the_address_and_never_runs_without_one() {
    let calls = Instance::in_memory().calls;
    let for_the_layer = calls.clone();
    let app =
        hello().layer(QuotaLayer::by_client(move |_, ip| Some(for_the_layer.claim(&ip).cost(7))));
    call(&app, "/").await;
    assert_eq!(left(&calls, &Key::new("203.0.113.7")).await, 93);

    let without_an_address = app.oneshot(Request::new(Body::empty())).await.unwrap();
    assert_eq!(without_an_address.status(), 500);
    assert!(text(without_an_address).await.contains("with_connect_info"));
}

/// The layers are in the order that the guide shows.
#[tokio::test(start_paused = true)]
async fn with_cors_outside_a_preflight_spends_nothing_and_a_script_can_read_the_429() {
    let origin = HeaderValue::from_static("https://app.example.com");
    let cors = CorsLayer::new().allow_origin(origin.clone()).expose_headers(Any);
    let quota = Instance::in_memory().quota("one", "1/1h", Outage::Allow);
    let app = hello().layer(QuotaLayer::new(quota)).layer(cors).layer(Extension(ana()));

    for (method, status) in [("OPTIONS", 200), ("GET", 200), ("OPTIONS", 200), ("GET", 429)] {
        let request = Request::builder().method(method).header("origin", &origin);
        let request = request.header("access-control-request-method", "GET");
        let response = app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(response.status(), status, "{method}");
        assert_eq!(response.headers()["access-control-allow-origin"], origin);
        assert_eq!(
            response.headers().contains_key("access-control-expose-headers"),
            method == "GET"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn t_is_the_wait_for_more_quota_and_not_for_all_of_it() {
    let quota = Instance::in_memory().quota("api", "60/1m burst 60", Outage::Allow);
    let app = hello().layer(QuotaLayer::new(quota));
    for left in (0..60).rev() {
        assert_eq!(
            call(&app, "/").await.headers()["ratelimit"],
            format!(r#""api";r={left};t=1;a={left};w=1"#)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_choice_can_wait_and_can_answer_by_itself() {
    let calls = Instance::in_memory().calls;
    let claim = calls.claim(&ana());
    let layer = QuotaLayer::from_async_fn(move |request| {
        let claim = claim.clone();
        async move {
            tokio::task::yield_now().await;
            match request.uri.path() {
                "/stranger" => Err(StatusCode::UNAUTHORIZED),
                "/free" => Ok(None),
                _ => Ok(Some(claim)),
            }
        }
    });
    let app = Router::new().fallback(async |_: Extension<Usage>| ()).layer(layer);

    for (path, status, points_left) in
        [("/stranger", 401, 100), ("/free", 200, 100), ("/", 200, 99)]
    {
        assert_eq!(call(&app, path).await.status(), status);
        assert_eq!(left(&calls, &ana()).await, points_left);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_settles_a_limit_of_an_outer_layer_even_if_it_is_dropped_half_way() {
    let Instance { calls, links, .. } = Instance::in_memory();
    let [outer, inner] = [calls.claim(&ana()).cost(50), links.claim(&ana()).cost(5)]
        .map(|claim| QuotaLayer::from_fn(move |_| Some(claim.clone())));
    let used = calls.clone();
    let handler = async move |Extension(usage): Extension<Usage>| {
        usage.add(&used, 3);
        usage.add(&used, 4);
        pending::<()>().await;
    };
    let app = Router::new().fallback(handler).layer(inner).layer(outer);

    assert!(call(&app, "/").now_or_never().is_none());
    assert_eq!((left(&calls, &ana()).await, left(&links, &ana()).await), (93, 5));
}

#[tokio::test(start_paused = true)]
async fn a_place_is_held_until_the_body_ends_or_is_dropped() {
    let streams = Instance::in_memory().quota("streams", "1 in flight", Outage::Allow);
    let words = async || Body::from_stream(stream::iter(["one", "two"].map(Ok::<_, Infallible>)));
    let app = hello().route("/words", get(words)).layer(QuotaLayer::new(streams));

    let mut body = call(&app, "/words").await.into_body().into_data_stream();
    body.next().await.unwrap().unwrap();
    let refused = call(&app, "/").await;
    assert_eq!((refused.status().as_u16(), &refused.headers()["retry-after"]), (429, &1.into()));
    assert_eq!(refused.headers()["ratelimit-policy"], r#""streams";q=1;qu="concurrent-requests""#);
    while body.next().await.is_some() {}

    for _ in 0..2 {
        let unread = call(&app, "/").await;
        assert_eq!((unread.status().as_u16(), unread.body().size_hint().exact()), (200, Some(5)));
    }
}

async fn an_error_gives_back_the_estimates_that_were_not_reported_and_still_counts_as_a_call(
    kind: Kind,
) {
    let store = TestStore::start(kind).await;
    let instance = store.instance();
    let (calls, tokens) =
        (instance.calls.clone(), instance.quota("tokens", "10000/1d", Outage::Allow));
    let claim = calls.claim(&ana()).and(tokens.claim(&ana()).cost(2000));
    let for_the_handler = tokens.clone();
    let fails_half_way = async move |usage: Extension<Usage>| {
        usage.add(&for_the_handler, 300);
        StatusCode::BAD_GATEWAY
    };
    let app = Router::new()
        .route("/number/{n}", get(async |_: Path<u32>| ()))
        .route("/half-way", get(fails_half_way))
        .route("/grpc", get(async || [("grpc-status", "3")]))
        .layer(QuotaLayer::from_fn(move |_| Some(claim.clone())));

    let rejected = [("/number/none", 400, 10_000); 6];
    let others = [("/grpc", 200, 10_000), ("/half-way", 502, 9700), ("/number/1", 200, 7700)];
    for ((path, status, tokens_left), made) in rejected.into_iter().chain(others).zip(1..) {
        let response = call(&app, path).await;
        assert_eq!(response.status(), status);
        assert_eq!(
            (left(&calls, &ana()).await, left(&tokens, &ana()).await),
            (100 - made, tokens_left)
        );
        let header = response.headers()["ratelimit"].to_str().unwrap();
        assert!(header.contains(&format!(r#""tokens";r={tokens_left};"#)), "{header}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_inner_layers_refusal_and_a_services_error_give_the_estimate_back() {
    let instance = Instance::in_memory();
    let claim = instance.calls.claim(&ana()).cost(50);
    let estimate = QuotaLayer::from_fn(move |_| Some(claim.clone()));

    let nothing = QuotaLayer::new(instance.quota("nothing", "not included", Outage::Allow));
    assert_eq!(call(&hello().layer(nothing).layer(estimate.clone()), "/").await.status(), 403);
    let broken = estimate.layer(service_fn(async |_| Err::<Response, _>("broken")));
    assert!(broken.oneshot(Request::new(())).await.is_err());
    assert_eq!(left(&instance.calls, &ana()).await, 100);
}

async fn the_layer_tells_the_figures_once_a_stream_is_settled(kind: Kind) {
    let store = TestStore::start(kind).await;
    let instance = store.instance();
    let (tokens, streams) =
        (instance.calls.clone(), instance.quota("streams", "1 in flight", Outage::Allow));
    let claim =
        instance.links.claim(&ana()).and(streams.claim(&ana())).and(tokens.claim(&ana()).cost(10));
    let (tell, told) = mpsc::channel();
    let layer = QuotaLayer::from_fn(move |_| Some(claim.clone())).on_settled(move |settled| {
        let (name, used) = (settled.policy.name(), settled.decision.used().unwrap());
        tell.send(format!("{} {name}: {} of {used}", settled.key, settled.points)).unwrap();
    });
    let endless = async move |usage: Extension<Usage>| {
        Body::from_stream(stream::repeat_with(move || {
            usage.add(&tokens, 40);
            Ok::<_, Infallible>("word")
        }))
    };
    let app = hello().route("/endless", get(endless)).layer(layer);

    call(&app, "/").await;
    assert_eq!(Vec::from_iter(told.try_iter()), ["ana links: 1 of 1", "ana calls: 10 of 10"]);
    let mut body = call(&app, "/endless").await.into_body().into_data_stream();
    for _ in 0..2 {
        body.next().await.unwrap().unwrap();
    }
    assert!(told.try_recv().is_err());
    drop(body);
    instance.limiter.flush(chaos::PATIENCE).await.unwrap();
    assert_eq!(Vec::from_iter(told.try_iter()), ["ana links: 1 of 2", "ana calls: 80 of 90"]);
}
