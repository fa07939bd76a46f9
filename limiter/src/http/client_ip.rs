use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    extract::{ConnectInfo, connect_info::MockConnectInfo},
    http::{Extensions, HeaderMap, Request, request::Parts},
};
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::{Layer, Service};

use super::TrustedProxies;
use crate::{Event, Key, Limiter, report::Reporter};

const WARN_AT_MOST_EVERY: Duration = Duration::from_secs(60);

/// The client's address, which [`ClientIpLayer`] leaves in the request's extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClientIp(pub IpAddr);

impl ClientIp {
    /// See [`Key::ip`].
    pub fn key(self) -> Key {
        Key::ip(self.0)
    }
}

/// The [`Key`] that an outer layer left in the request's extensions, such as a user's id; else that
/// of the [`ClientIp`]; else that of the peer's address.
pub fn client_key(Parts { extensions, .. }: &Parts) -> Option<Key> {
    let address = || extensions.get().map(|ClientIp(ip)| *ip).or_else(|| peer(extensions));
    extensions.get().cloned().or_else(|| address().map(Key::ip))
}

fn peer(extensions: &Extensions) -> Option<IpAddr> {
    let real = extensions.get().map(|ConnectInfo::<SocketAddr>(address)| address);
    let address = real.or_else(|| extensions.get().map(|MockConnectInfo(address)| address))?;
    Some(address.ip().to_canonical())
}

/// Finds each request's [`ClientIp`], and warns of a proxy that was left off the list, or that
/// does not send the header.
#[derive(Clone, Debug)]
pub struct ClientIpLayer {
    shared: Arc<Shared>,
    setting: &'static str,
    header_setting: &'static str,
}

#[derive(Debug)]
struct Shared {
    proxies: TrustedProxies,
    reporter: Arc<Reporter>,
    /// When each kind of warning was last given, by the event's name.
    last_warnings: Mutex<HashMap<&'static str, Instant>>,
}

impl ClientIpLayer {
    /// The warning is one of `limiter`'s events.
    pub fn new(limiter: &Limiter, proxies: TrustedProxies) -> Self {
        let reporter = Arc::clone(&limiter.shared.reporter);
        Self {
            shared: Arc::new(Shared { proxies, reporter, last_warnings: Mutex::default() }),
            setting: "the trusted proxies",
            header_setting: "the trusted proxies' header",
        }
    }

    /// Names your application's setting for the proxies in the warning.
    #[must_use]
    pub fn setting_name(mut self, setting: &'static str) -> Self {
        self.setting = setting;
        self
    }

    /// Names your application's setting for the header in the warning.
    #[must_use]
    pub fn header_setting_name(mut self, setting: &'static str) -> Self {
        self.header_setting = setting;
        self
    }

    fn warn_if_misconfigured(&self, peer: IpAddr, headers: &HeaderMap) {
        let Shared { proxies, reporter, last_warnings } = &*self.shared;
        let warning = match (proxies.contains(peer), headers.contains_key(&proxies.header)) {
            (false, true) if is_nearby(peer) => {
                Event::ProxyUntrusted { peer, setting: self.setting }
            }
            (true, false) => {
                let header = proxies.header.to_string();
                Event::ProxyHeaderMissing { peer, header, setting: self.header_setting }
            }
            _ => return,
        };
        let mut last = last_warnings.lock();
        if last.get(warning.name()).is_none_or(|last| last.elapsed() >= WARN_AT_MOST_EVERY) {
            last.insert(warning.name(), Instant::now());
            reporter.emit(&warning);
        }
    }
}

impl<S> Layer<S> for ClientIpLayer {
    type Service = ClientIpService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        ClientIpService { inner, layer: self.clone() }
    }
}

/// The service that [`ClientIpLayer`] makes.
#[derive(Clone, Debug)]
pub struct ClientIpService<S> {
    inner: S,
    layer: ClientIpLayer,
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for ClientIpService<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<B>) -> S::Future {
        if let Some(peer) = peer(request.extensions()) {
            self.layer.warn_if_misconfigured(peer, request.headers());
            let client = ClientIp(self.layer.shared.proxies.client(peer, request.headers()));
            request.extensions_mut().insert(client);
        }
        self.inner.call(request)
    }
}

/// From a public address, a forwarding header is more likely a lie than a sign of a forgotten proxy.
fn is_nearby(peer: IpAddr) -> bool {
    match peer {
        IpAddr::V4(peer) => peer.is_loopback() || peer.is_private(),
        IpAddr::V6(peer) => peer.is_loopback() || peer.is_unique_local(),
    }
}
