//! HTTP on bare sockets, for tests that hold many connections, or send a request in parts.

use tokio::{
    io::AsyncReadExt,
    net::{TcpSocket, TcpStream},
    time::timeout,
};

use super::Server;

impl Server {
    pub async fn connect(&self) -> TcpStream {
        // Tests that hold thousands of connections run side by side.
        rlimit::increase_nofile_limit(16_384).unwrap();
        TcpStream::connect(self.address()).await.unwrap()
    }

    pub async fn connect_from_another_peer(&self) -> TcpStream {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 2], 0).into()).unwrap();
        socket.connect(self.address()).await.unwrap()
    }
}

/// A request from `ip`, up to its body. Each of the `headers` must end its line.
pub fn raw_request(method_and_path: &str, ip: &str, headers: &str) -> String {
    format!(
        "{method_and_path} HTTP/1.1\r\nhost: localhost\r\nx-forwarded-for: {ip}\r\n{headers}\r\n"
    )
}

/// The status of the answer, or `None` if the server closes the connection without one.
pub async fn read_status(mut socket: TcpStream) -> Option<u16> {
    let mut line = [0; "HTTP/1.1 200".len()];
    timeout(chaos::PATIENCE, socket.read_exact(&mut line)).await.unwrap().ok()?;
    Some(str::from_utf8(&line[9..]).unwrap().parse().unwrap())
}
