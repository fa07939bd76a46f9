use std::{io, sync::Arc};

use parking_lot::Mutex;
use smtp_proto::{Request, request::receiver::DataReceiver};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::Mailbox;

const MOST_BYTES: u64 = 1 << 20;

pub(crate) async fn run(mut stream: TcpStream, mailbox: Arc<Mutex<Mailbox>>) -> io::Result<()> {
    let (reader, mut writer) = stream.split();
    let mut reader = BufReader::new(reader.take(MOST_BYTES));
    let mut reply = async |line: &str| writer.write_all(format!("{line}\r\n").as_bytes()).await;
    let mut recipient = String::new();
    reply("220 sink").await?;
    loop {
        let line = read_line(&mut reader).await?;
        let answer = match Request::parse(&mut line.iter()) {
            Ok(Request::Ehlo { .. }) => "250-sink\r\n250-8BITMIME\r\n250 SMTPUTF8",
            Ok(Request::Rcpt { to }) => {
                recipient = to.address.into();
                "250 ok"
            }
            Ok(Request::Data) => {
                reply("354 go on").await?;
                let (mut data, mut raw) = (DataReceiver::new(), Vec::new());
                while !data.ingest(&mut read_line(&mut reader).await?.iter(), &mut raw) {}
                mailbox.lock().receive(recipient.clone(), &raw)
            }
            Ok(Request::Quit) => return reply("221 bye").await,
            Ok(_) => "250 ok",
            Err(_) => "500 not understood",
        };
        reply(answer).await?;
    }
}

async fn read_line(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    match reader.read_until(b'\n', &mut line).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}
