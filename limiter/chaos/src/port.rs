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
            .map(|_| SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(CANDIDATES))))
            .find_map(|address| {
                let _claim = UdpSocket::bind(address).ok()?;
                let free = TcpStream::connect(address).is_err();
                free.then_some(Self { address, _claim })
            })
            .ok_or_else(|| io::Error::other("no free port on loopback"))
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
