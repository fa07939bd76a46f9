//! Sends the lab's requests to the real routes, from made-up addresses, and reads the answers.

use std::{collections::HashMap, net::Ipv6Addr, time::Duration};

use anyhow::{Context, Result, bail};
use limiter::http::ClientIp;
use reqwest::{
    Client, RequestBuilder, Response, StatusCode,
    header::{COOKIE, RETRY_AFTER},
    redirect,
};
use sink::Sink;
use sqlx::SqlitePool;

use super::{record::Answer, server::Server, surface::Surface, traffic::Request, wait::Wait};
use crate::{PASSWORD, host::SharedHost};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Clients {
    http: Client,
    db: SqlitePool,
    database_url: String,
    inbox: Sink,
    host: SharedHost,
    /// The `Cookie` header of each person who has an account by now.
    sessions: HashMap<u16, String>,
}

/// Where a person's reset link is.
pub(super) enum Link {
    OnItsWay,
    /// The email limit refused it, and the outbox will ask again later.
    HeldBack,
    Arrived,
}

impl Clients {
    pub fn new(
        http: Client,
        db: SqlitePool,
        database_url: String,
        inbox: Sink,
        host: SharedHost,
    ) -> Self {
        Self { http, db, database_url, inbox, host, sessions: HashMap::new() }
    }

    pub async fn send(
        &mut self,
        surface: Surface,
        request: Request,
        server: &mut Server,
    ) -> Result<Answer> {
        let session = self.session_of(request.person).await?;
        match surface {
            Surface::Auth => self.sign_in(request, server).await,
            Surface::Email if request.sender.is_honest() => {
                self.ask_for_link(request, server).await
            }
            // The spam is a note, which is mail to the sender's own mailbox. The limit treats it like
            // any other mail, and its answer says at once whether it was allowed.
            Surface::Email => {
                let note = self.http.post(server.url("/notifications"));
                let note = note.form(&[("subject", "Spam"), ("body", "One of many.")]);
                let note = note.header(COOKIE, session);
                read_answer(&send_as(request.person, note).await?)
            }
            Surface::Api => {
                let call = self.http.get(server.url("/api/v1/policies"));
                read_answer(&send_as(request.person, call).await?)
            }
        }
    }

    async fn sign_in(&self, request: Request, server: &mut Server) -> Result<Answer> {
        let email = email_of(request.person);
        let password = if request.has_right_password { PASSWORD } else { "a wrong password" };
        let form = [("email", email.as_str()), ("password", password)];
        let form = self.http.post(server.url("/login")).form(&form);
        let response = send_as(request.person, form).await?;
        // The guess that starts a lock is checked, but it gets the same 429 as a guess that is refused
        // unchecked. Only the server's metrics tell the two apart.
        let was_checked = server.has_checked_a_password().await?;
        match read_answer(&response)? {
            Answer::Refused if was_checked => {
                let wait = response.headers().get(RETRY_AFTER).context("A lock has no end.")?;
                Ok(Answer::StartedLock(Duration::from_secs(wait.to_str()?.parse()?)))
            }
            answer => Ok(answer),
        }
    }

    /// The server accepts the request first, and asks the email limit afterwards.
    async fn ask_for_link(&self, request: Request, server: &Server) -> Result<Answer> {
        let form =
            self.http.post(server.url("/reset")).form(&[("email", email_of(request.person))]);
        if read_answer(&send_as(request.person, form).await?)? == Answer::Refused {
            return Ok(Answer::Refused);
        }
        let wait = Wait::new("a reset link");
        loop {
            match self.link_of(request.person).await? {
                Link::OnItsWay => wait.pause().await?,
                Link::HeldBack => return Ok(Answer::HeldBack),
                Link::Arrived => return Ok(Answer::Served),
            }
        }
    }

    pub async fn link_of(&self, person: u16) -> Result<Link> {
        let email = email_of(person);
        if self.inbox.mails().iter().any(|mail| mail.to == email) {
            return Ok(Link::Arrived);
        }
        let query = "SELECT COUNT(*) FROM outbox WHERE recipient = $1 AND state = 'waiting'";
        let waiting: i64 = sqlx::query_scalar(query).bind(email).fetch_one(&self.db).await?;
        Ok(if waiting > 0 { Link::HeldBack } else { Link::OnItsWay })
    }

    /// Gives the person an account and a session, the first time that they send a request.
    async fn session_of(&mut self, person: u16) -> Result<String> {
        if let Some(session) = self.sessions.get(&person) {
            return Ok(session.clone());
        }
        let from = ClientIp(address_of(person).into());
        let session = self.host.add_user(&self.database_url, &email_of(person), from).await?;
        self.sessions.insert(person, session.clone());
        Ok(session)
    }
}

pub(super) fn http_client() -> reqwest::Result<Client> {
    Client::builder()
        .no_proxy()
        // All requests are plain HTTP on loopback, so no certificates are loaded.
        .tls_certs_only([])
        .redirect(redirect::Policy::none())
        // A connection that was kept could lead to a server that has since been killed.
        .pool_max_idle_per_host(0)
        .timeout(REQUEST_TIMEOUT)
        .build()
}

fn email_of(person: u16) -> String {
    format!("person-{person}@lab.example")
}

/// Each person has a /64 of their own, in the range that is reserved for documentation.
fn address_of(person: u16) -> Ipv6Addr {
    Ipv6Addr::new(0x2001, 0xdb8, 0x1ab, person, 0, 0, 0, 1)
}

async fn send_as(person: u16, request: RequestBuilder) -> Result<Response> {
    let request = request.header("x-forwarded-for", address_of(person).to_string());
    request.send().await.context("A server did not answer. Restart it")
}

fn read_answer(response: &Response) -> Result<Answer> {
    match response.status() {
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Ok(Answer::Refused),
        // A 401 means that the password was checked, which is all that a guesser wants.
        StatusCode::OK | StatusCode::SEE_OTHER | StatusCode::UNAUTHORIZED => Ok(Answer::Served),
        status => bail!("The lab's request was answered {status}."),
    }
}
