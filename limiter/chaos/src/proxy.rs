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
    sync::{Notify, watch},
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
    /// Delivers this text to the server, and then closes the connection instead of delivering the reply.
    CutAfter(&'static str),
    /// Keeps sockets open and delivers nothing. TCP cannot skip bytes, so a connection that lost
    /// some stays silent for good.
    Swallow,
    /// Like `Swallow`, for each connection from when it would deliver this text.
    SilentAt(&'static str),
    /// Holds traffic back this long, in each direction.
    Delay(Duration),
}

/// A TCP proxy that can be broken, for Redis or any other server.
#[derive(Debug)]
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    _task: JoinSet<()>,
}

/// What a proxy shares with its connections.
#[derive(Debug)]
struct Shared {
    target: watch::Sender<SocketAddr>,
    link: watch::Sender<Link>,
    silence: Notify,
    accepted: AtomicUsize,
    silent: AtomicUsize,
}

impl Proxy {
    pub async fn start(target: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let shared = Arc::new(Shared {
            target: watch::Sender::new(target),
            link: watch::Sender::new(Link::Open),
            silence: Notify::new(),
            accepted: AtomicUsize::new(0),
            silent: AtomicUsize::new(0),
        });
        let mut task = JoinSet::new();
        task.spawn(accept(listener, Arc::clone(&shared)));
        Ok(Self { address, shared, _task: task })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn set(&self, link: Link) {
        self.shared.link.send_replace(link);
    }

    /// Sends new connections to `target`, as a changed DNS record would. Open ones stay where they are.
    pub fn point_to(&self, target: SocketAddr) {
        self.shared.target.send_replace(target);
    }

    /// The connections that are open now deliver nothing more, and the server is never told that a
    /// client has closed one. New connections work.
    pub fn silence_open_connections(&self) {
        self.shared.silence.notify_waiters();
    }

    /// How many silenced connections their clients still keep open.
    pub fn silent(&self) -> usize {
        self.shared.silent.load(Relaxed)
    }

    /// How many connections were attempted so far.
    pub fn accepted(&self) -> usize {
        self.shared.accepted.load(Relaxed)
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        shared.accepted.fetch_add(1, Relaxed);
        connections.spawn(connect(client, Arc::clone(&shared)));
        while connections.try_join_next().is_some() {}
    }
}

async fn connect(mut client: TcpStream, shared: Arc<Shared>) -> io::Result<()> {
    let target = *shared.target.borrow();
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.split();
    let (from_server, to_server) = server.split();
    let link = shared.link.subscribe();
    let mut cut = link.clone();
    tokio::select! {
        biased;
        _ = cut.wait_for(|link| *link == Link::Cut) => return Ok(()),
        () = shared.silence.notified() => {}
        result = forward(from_client, to_server, &link) => return result,
        result = forward(from_server, to_client, &link) => return result,
    }

    shared.silent.fetch_add(1, Relaxed);
    // This ends, with or without an error, when the client closes its side.
    let _ = tokio::io::copy(&mut client, &mut tokio::io::sink()).await;
    shared.silent.fetch_sub(1, Relaxed);
    drop(client);
    std::future::pending().await
}

async fn forward(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    link: &watch::Receiver<Link>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer).await?;
        let has = |text| String::from_utf8_lossy(&buffer[..length]).contains(text);
        let link = match *link.borrow() {
            Link::SilentAt(text) if has(text) => Link::Swallow,
            link => link,
        };
        match link {
            _ if length == 0 => return Ok(()),
            Link::Cut => return Ok(()),
            Link::CutAt(text) if has(text) => {
                return Ok(());
            }
            Link::CutAfter(text) if has(text) => {
                return to.write_all(&buffer[..length]).await;
            }
            Link::Swallow => {
                let swallowed = tokio::io::copy(&mut from, &mut tokio::io::sink()).await;
                return swallowed.map(drop);
            }
            Link::Delay(delay) => sleep(delay).await,
            Link::Open | Link::CutAt(_) | Link::CutAfter(_) | Link::SilentAt(_) => {}
        }
        to.write_all(&buffer[..length]).await?;
    }
}
