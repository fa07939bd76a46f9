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
#[cfg(feature = "tonic")]
use tonic::transport::server::TcpConnectInfo;
use tower::{Layer, Service};

use super::{TrustedProxies, proxies::StoppedAt};
use crate::{Event, Key, Limiter, key::unwrapped, report::Reporter};

const WARN_AT_MOST_EVERY: Duration = Duration::from_secs(60);

/// The headers in which well-known proxies give the client's address.
const PROXY_HEADERS: [&str; 6] = [
    "x-forwarded-for",
    "x-real-ip",
    "forwarded",
    "cf-connecting-ip",
    "fly-client-ip",
    "true-client-ip",
];

/// The client's address, which [`ClientIpLayer`] leaves in the request's extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClientIp(pub IpAddr);

impl ClientIp {
    /// See [`Key::ip`].
    pub fn key(self) -> Key {
        Key::ip(self.0)
    }

    /// The address to look up in a list of ranges. If this IPv6 address only carries an IPv4 client, that
    /// is the IPv4 address, as in [`Key::ip`].
    pub fn canonical(self) -> IpAddr {
        unwrapped(self.0)
    }
}

/// The [`Key`] that an outer layer left in the request's extensions, such as a user's id; else that
/// of the [`ClientIp`]; else that of the peer's address, as axum or tonic gives it.
///
/// `None` means that the server is set up without addresses. A stand-in key would then give all visitors one
/// count, so use [`QuotaLayer::by_client`](super::QuotaLayer::by_client), which answers 500.
pub fn client_key(Parts { extensions, .. }: &Parts) -> Option<Key> {
    let address = || extensions.get().map(|ClientIp(ip)| *ip).or_else(|| peer(extensions));
    extensions.get().cloned().or_else(|| address().map(Key::ip))
}

fn peer(extensions: &Extensions) -> Option<IpAddr> {
    let real = extensions.get().map(|ConnectInfo::<SocketAddr>(address)| address);
    #[cfg(feature = "tonic")]
    let real = real.or_else(|| extensions.get::<TcpConnectInfo>()?.remote_addr.as_ref());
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
    /// A layer that believes `proxies`, and reports its warnings as events of `limiter`.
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

    /// Finds the client's address, and warns if it seems to be a proxy's.
    fn find_client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let proxies = &self.shared.proxies;
        let has_a_proxy_header = || {
            headers.contains_key(&proxies.header)
                || PROXY_HEADERS.into_iter().any(|name| headers.contains_key(name))
        };
        let (client, stopped_at) = proxies.find_client(peer, headers);
        let untrusted = Event::ProxyUntrusted { peer: client, setting: self.setting };
        match stopped_at {
            StoppedAt::UntrustedPeer if is_private(client) && has_a_proxy_header() => {
                self.warn(&untrusted)
            }
            StoppedAt::UntrustedEntry if is_private(client) => self.warn(&untrusted),
            StoppedAt::NoAddress => {
                let header = proxies.header.to_string();
                self.warn(&Event::ProxyHeaderMissing {
                    peer,
                    header,
                    setting: self.header_setting,
                });
            }
            _ => {}
        }
        client
    }

    fn warn(&self, warning: &Event) {
        let Shared { reporter, last_warnings, .. } = &*self.shared;
        let mut last = last_warnings.lock();
        if last.get(warning.name()).is_none_or(|last| last.elapsed() >= WARN_AT_MOST_EVERY) {
            last.insert(warning.name(), Instant::now());
            reporter.emit(warning);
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
            let client = ClientIp(self.layer.find_client(peer, request.headers()));
            request.extensions_mut().insert(client);
        }
        self.inner.call(request)
    }
}

/// Whether the address cannot be reached from the internet. From a public address, a forwarding header is
/// more likely a lie than a sign of a forgotten proxy.
fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            // 100.64.0.0/10, which hosting platforms and VPNs use for their own networks.
            let is_shared = matches!(address.octets(), [100, 64..128, ..]);
            address.is_loopback() || address.is_private() || address.is_link_local() || is_shared
        }
        IpAddr::V6(address) => {
            address.is_loopback() || address.is_unique_local() || address.is_unicast_link_local()
        }
    }
}
