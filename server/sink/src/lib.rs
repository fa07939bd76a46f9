//! An SMTP server on loopback that keeps what it receives, for the demo's inbox and the tests.

mod session;

use std::{
    collections::VecDeque,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{net::TcpListener, task::JoinSet, time::timeout};
use tokio_util::task::AbortOnDropHandle;

const MAILS_KEPT: usize = 1000;
const MOST_SESSIONS: usize = 64;
const LONGEST_SESSION: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Mail {
    /// Counts up from one.
    pub number: u64,
    pub to: String,
    pub message_id: String,
    pub subject: String,
    pub text: String,
    pub html: String,
    /// Whether it was accepted. See [`Sink::refuse_with`].
    pub accepted: bool,
}

#[derive(Debug, Default)]
struct Mailbox {
    mails: VecDeque<Mail>,
    received: u64,
    refusal: Option<Refusal>,
}

#[derive(Clone, Copy, Debug)]
struct Refusal {
    reply: &'static str,
    /// `None` refuses every recipient's mail.
    only_for: Option<&'static str>,
}

/// Listens until it is dropped.
#[derive(Debug)]
pub struct Sink {
    address: SocketAddr,
    mailbox: Arc<Mutex<Mailbox>>,
    _task: AbortOnDropHandle<()>,
}

impl Sink {
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let mailbox = Arc::default();
        let _task = AbortOnDropHandle::new(tokio::spawn(accept(listener, Arc::clone(&mailbox))));
        Ok(Self { address, mailbox, _task })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The latest thousand, oldest first.
    pub fn mails(&self) -> Vec<Mail> {
        self.mailbox.lock().mails.iter().cloned().collect()
    }

    pub fn clear(&self) {
        self.mailbox.lock().mails.clear();
    }

    /// Answers each message with this line, such as `451 try later`, rather than accept it.
    pub fn refuse_with(&self, reply: Option<&'static str>) {
        self.mailbox.lock().refusal = reply.map(|reply| Refusal { reply, only_for: None });
    }

    /// Answers each message to `recipient` with this line, and accepts all others.
    pub fn refuse_only_for(&self, recipient: &'static str, reply: &'static str) {
        self.mailbox.lock().refusal = Some(Refusal { reply, only_for: Some(recipient) });
    }
}

async fn accept(listener: TcpListener, mailbox: Arc<Mutex<Mailbox>>) {
    let mut sessions = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while sessions.try_join_next().is_some() {}
        if sessions.len() < MOST_SESSIONS {
            sessions.spawn(timeout(LONGEST_SESSION, session::run(stream, Arc::clone(&mailbox))));
        }
    }
}

impl Mailbox {
    /// Returns the reply to the sender.
    fn receive(&mut self, to: String, raw: &[u8]) -> &'static str {
        let Some(message) = mail_parser::MessageParser::default().parse(raw) else {
            return "554 that is not a message";
        };
        if self.mails.len() == MAILS_KEPT {
            self.mails.pop_front();
        }
        let refusal = self.refusal.filter(|refusal| refusal.only_for.is_none_or(|only| only == to));
        self.received += 1;
        self.mails.push_back(Mail {
            number: self.received,
            to,
            message_id: message.message_id().unwrap_or_default().into(),
            subject: message.subject().unwrap_or_default().into(),
            text: message.body_text(0).unwrap_or_default().replace("\r\n", "\n"),
            html: message.body_html(0).unwrap_or_default().into(),
            accepted: refusal.is_none(),
        });
        refusal.map_or("250 kept", |refusal| refusal.reply)
    }
}
