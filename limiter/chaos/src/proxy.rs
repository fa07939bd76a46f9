use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::JoinSet,
    time::sleep,
};

/// What a [`Proxy`] does with traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Open,
    /// Closes every connection, old and new.
    Cut,
    /// Closes a connection instead of delivering this text.
    CutAt(&'static str),
    /// Keeps sockets open and delivers nothing. TCP cannot skip bytes, so a connection that lost
    /// some stays silent for good.
    Swallow,
    /// Holds traffic back this long, in each direction.
    Delay(Duration),
}

/// A TCP proxy that can be broken, for Redis or any other server.
#[derive(Debug)]
pub struct Proxy {
    address: SocketAddr,
    link: watch::Sender<Link>,
    accepted: Arc<AtomicUsize>,
    _task: JoinSet<()>,
}

impl Proxy {
    pub async fn start(target: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let (link, watched) = watch::channel(Link::Open);
        let accepted = Arc::new(AtomicUsize::new(0));

        let mut task = JoinSet::new();
        let count = Arc::clone(&accepted);
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                count.fetch_add(1, Relaxed);
                connections.spawn(connect(client, target, watched.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, link, accepted, _task: task })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }

    /// How many connections were attempted so far.
    pub fn accepted(&self) -> usize {
        self.accepted.load(Relaxed)
    }
}

async fn connect(
    mut client: TcpStream,
    target: SocketAddr,
    link: watch::Receiver<Link>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.split();
    let (from_server, to_server) = server.split();
    let mut cut = link.clone();
    tokio::select! {
        biased;
        _ = cut.wait_for(|link| *link == Link::Cut) => Ok(()),
        result = forward(from_client, to_server, &link) => result,
        result = forward(from_server, to_client, &link) => result,
    }
}

async fn forward(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    link: &watch::Receiver<Link>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer).await?;
        let link = *link.borrow();
        match link {
            _ if length == 0 => return Ok(()),
            Link::Cut => return Ok(()),
            Link::CutAt(text) if String::from_utf8_lossy(&buffer[..length]).contains(text) => {
                return Ok(());
            }
            Link::Swallow => {
                let swallowed = tokio::io::copy(&mut from, &mut tokio::io::sink()).await;
                return swallowed.map(drop);
            }
            Link::Delay(delay) => sleep(delay).await,
            Link::Open | Link::CutAt(_) => {}
        }
        to.write_all(&buffer[..length]).await?;
    }
}
