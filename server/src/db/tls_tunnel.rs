//! Makes the TLS connections to PostgreSQL when `sslrootcert` names a file.
//!
//! sqlx cannot do that as psql does. It trusts the system's authorities as well as the file, it refuses
//! the certificate that `openssl req -x509` makes, and it takes no other verifier. So sqlx connects to
//! a Unix socket in a private folder, and this module passes each connection on over TLS.

use std::{io, path::Path, sync::Arc};

use anyhow::Context;
use axum::serve::Listener;
use rustls::{ClientConfig, pki_types::ServerName};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, sink, split},
    net::{TcpStream, UnixListener, UnixStream},
    time::timeout,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::task::AbortOnDropHandle;

use super::LONGEST_WAIT;

/// The message with which a client asks PostgreSQL for TLS.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

// The tunnel reports a failure to sqlx as PostgreSQL would, with one of these two error codes.

/// PostgreSQL's code for a server that is starting up. sqlx's pool tries again when it gets this.
pub(super) const CANNOT_CONNECT_NOW: &str = "57P03";
/// A code of our own, which PostgreSQL does not use.
pub(super) const TLS_FAILED: &str = "08T15";

pub(super) struct Destination {
    /// A name or an IP address.
    pub address: String,
    pub port: u16,
    /// The host that the server's certificate must be for.
    pub certificate_name: String,
}

/// Accepts connections until it is dropped. The pool bounds how many are open.
#[derive(Debug)]
pub(super) struct TlsTunnel {
    folder: TempDir,
    _accepting: AbortOnDropHandle<()>,
}

impl TlsTunnel {
    pub fn start(destination: Destination, tls: ClientConfig) -> anyhow::Result<Self> {
        const NEEDS_A_SOCKET: &str =
            "`sslrootcert` needs a Unix socket in a temporary folder: set TMPDIR";
        let folder = TempDir::with_prefix("catraca-").context(NEEDS_A_SOCKET)?;
        // A PostgreSQL client is given a folder, and looks for a socket of this name in it.
        let socket = folder.path().join(format!(".s.PGSQL.{}", destination.port));
        let mut listener = UnixListener::bind(socket).context(NEEDS_A_SOCKET)?;
        let (destination, tls) = (Arc::new(destination), TlsConnector::from(Arc::new(tls)));
        let accepting = tokio::spawn(async move {
            loop {
                let (client, _) = Listener::accept(&mut listener).await;
                tokio::spawn(pass_on(client, Arc::clone(&destination), tls.clone()));
            }
        });
        Ok(Self { folder, _accepting: AbortOnDropHandle::new(accepting) })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

/// Ends when either side closes its connection.
async fn pass_on(
    mut client: UnixStream,
    destination: Arc<Destination>,
    tls: TlsConnector,
) -> io::Result<u64> {
    let (mut from_client, mut to_client) = client.split();
    let server = match timeout(LONGEST_WAIT, connect(&destination, &tls)).await? {
        Ok(server) => server,
        Err((code, error)) => {
            to_client.write_all(&error_response(code, &error.to_string())).await?;
            // If the socket closed before sqlx had sent its greeting, sqlx would not read the error.
            return copy(&mut from_client, &mut sink()).await;
        }
    };
    let (mut from_server, mut to_server) = split(server);
    tokio::select! {
        result = copy(&mut from_client, &mut to_server) => result,
        result = copy(&mut from_server, &mut to_client) => result,
    }
}

/// An error comes with the code under which to report it.
async fn connect(
    destination: &Destination,
    tls: &TlsConnector,
) -> Result<TlsStream<TcpStream>, (&'static str, io::Error)> {
    let stream = TcpStream::connect((destination.address.as_str(), destination.port)).await;
    let mut stream = stream.map_err(|error| (CANNOT_CONNECT_NOW, error))?;
    let handshake = async {
        stream.set_nodelay(true)?;
        stream.write_all(&SSL_REQUEST).await?;
        if stream.read_u8().await? != b'S' {
            return Err(io::Error::other("the server declines TLS"));
        }
        let name = ServerName::try_from(destination.certificate_name.clone());
        tls.connect(name.map_err(io::Error::other)?, stream).await
    };
    handshake.await.map_err(|error| (TLS_FAILED, error))
}

/// PostgreSQL's message `ErrorResponse`: a letter, the length, and then a severity, a code and a text.
fn error_response(code: &str, text: &str) -> Vec<u8> {
    let fields = format!("SFATAL\0C{code}\0M{text}\0\0");
    let length = fields.len() as u32 + 4;
    [b"E", &length.to_be_bytes()[..], fields.as_bytes()].concat()
}
