//! The middleware around the whole demo.

use std::net::{IpAddr, SocketAddr};

use axum::{
    Router,
    extract::{ConnectInfo, Request},
    http::{HeaderValue, StatusCode, header::HOST, uri::Authority},
    middleware::map_request,
};

pub fn serve_loopback_only(routes: Router) -> Router {
    routes.layer(map_request(play_the_proxy)).layer(map_request(refuse_foreign_hosts))
}

/// The demo trusts loopback as a proxy, so that curl can pose as other clients with `X-Forwarded-For`.
/// A browser sends no such header, so this adds one with the peer's address, as a proxy would. That
/// avoids the `proxy_header_missing` alert.
async fn play_the_proxy(
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
) -> Request {
    if let Ok(address) = HeaderValue::try_from(peer.ip().to_string()) {
        request.headers_mut().entry("x-forwarded-for").or_insert(address);
    }
    request
}

/// Stops DNS rebinding: another site can point its own name at loopback, and its pages would then
/// have the same origin as the demo.
async fn refuse_foreign_hosts(request: Request) -> Result<Request, (StatusCode, &'static str)> {
    let host =
        request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_ours = host.is_some_and(|host| {
        let address = host.host().trim_matches(['[', ']']).parse::<IpAddr>();
        host.host().eq_ignore_ascii_case("localhost") || address.is_ok_and(|ip| ip.is_loopback())
    });
    match is_ours {
        true => Ok(request),
        false => Err((StatusCode::FORBIDDEN, "The demo answers only as localhost.")),
    }
}
