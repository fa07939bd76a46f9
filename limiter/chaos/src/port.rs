use std::{
    fmt, io,
    net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket},
    ops::Range,
};

/// Below the ports that the kernel hands out, so no outgoing connection takes a dead server's.
const CANDIDATES: Range<u16> = 12_000..32_000;

/// A free TCP port on loopback that stays ours while its server is dead.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// Holding the UDP port of the same number keeps every other `Port`, in any process, away.
    _claim: UdpSocket,
}

impl Port {
    pub fn claim() -> io::Result<Self> {
        (0..100)
            .find_map(|_| Self::claim_number(fastrand::u16(CANDIDATES)))
            .ok_or_else(|| io::Error::other("no free port on loopback"))
    }

    /// A port, and the one 10,000 above it, which a Cluster's node uses for its bus.
    pub(crate) fn claim_with_bus() -> io::Result<(Self, Self)> {
        let with_bus = |port: Self| {
            let bus = Some(port.address.port() + 10_000).filter(|bus| CANDIDATES.contains(bus))?;
            Some((port, Self::claim_number(bus)?))
        };
        let pair = (0..100).find_map(|_| with_bus(Self::claim().ok()?));
        pair.ok_or_else(|| io::Error::other("no free pair of ports on loopback"))
    }

    fn claim_number(port: u16) -> Option<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let _claim = UdpSocket::bind(address).ok()?;
        TcpStream::connect(address).is_err().then_some(Self { address, _claim })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.port().fmt(f)
    }
}
