use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    extract::{ConnectInfo, connect_info::MockConnectInfo},
    http::{Extensions, Request, request::Parts},
};
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::{Layer, Service};

use super::{TrustedProxies, proxies::X_FORWARDED_FOR};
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

/// Finds each request's [`ClientIp`], and warns of a proxy that was left off the list.
#[derive(Clone, Debug)]
pub struct ClientIpLayer {
    shared: Arc<Shared>,
    setting: &'static str,
}

#[derive(Debug)]
struct Shared {
    proxies: TrustedProxies,
    reporter: Arc<Reporter>,
    last_warning: Mutex<Option<Instant>>,
}

impl ClientIpLayer {
    /// The warning is one of `limiter`'s events.
    pub fn new(limiter: &Limiter, proxies: TrustedProxies) -> Self {
        let shared = Arc::new(Shared {
            proxies,
            reporter: Arc::clone(&limiter.shared.reporter),
            last_warning: Mutex::default(),
        });
        let setting = "the trusted proxies";
        Self { shared, setting }
    }

    /// Names your application's setting in the warning.
    #[must_use]
    pub fn setting_name(mut self, setting: &'static str) -> Self {
        self.setting = setting;
        self
    }

    fn warn_of(&self, peer: IpAddr) {
        let mut last = self.shared.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() >= WARN_AT_MOST_EVERY) {
            *last = Some(Instant::now());
            drop(last);
            let setting = self.setting;
            self.shared.reporter.emit(&Event::ProxyUntrusted { peer, setting });
        }
    }
}

impl<S> Layer<S> for ClientIpLayer {
    type Service = ClientIpService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        ClientIpService { inner, layer }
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
            let (proxies, headers) = (&self.layer.shared.proxies, request.headers());
            if is_nearby(peer) && !proxies.contains(peer) && headers.contains_key(X_FORWARDED_FOR) {
                self.layer.warn_of(peer);
            }
            let client = ClientIp(proxies.client(peer, headers));
            request.extensions_mut().insert(client);
        }
        self.inner.call(request)
    }
}

/// From anywhere else, the header is more likely a lie than a forgotten proxy.
fn is_nearby(peer: IpAddr) -> bool {
    match peer {
        IpAddr::V4(peer) => peer.is_loopback() || peer.is_private(),
        IpAddr::V6(peer) => peer.is_loopback() || peer.is_unique_local(),
    }
}
