//! The lab's people, who send real requests to the real routes from made-up addresses.

use std::{
    net::Ipv6Addr,
    sync::atomic::{AtomicU16, Ordering},
    time::Duration,
};

use anyhow::{Context, bail};
use limiter::http::ClientIp;
use reqwest::{Client, RequestBuilder, StatusCode, header::COOKIE, redirect};
use sink::Sink;
use tokio::time::{sleep, timeout};

use super::{servers::Servers, surface::Surface};
use crate::{
    accounts::{
        BrowserCookie, EmailAddress, IdempotencyKey, Receipt, Secret, Visitor, browsers,
        hasher::PasswordHash,
        sessions,
        tokens::{self, TokenName},
        users,
    },
    db::Db,
    demo::PASSWORD,
};

/// A link that takes longer than this counts as turned away.
const PATIENCE_FOR_A_LINK: Duration = Duration::from_secs(10);

pub(super) struct Cast {
    pub client: Client,
    db: Db,
    inbox: Sink,
    hash: PasswordHash,
    last_number: AtomicU16,
}

/// Somebody with an account and an address that nobody has used.
#[derive(Clone)]
pub(super) struct Person {
    pub address: Ipv6Addr,
    email: EmailAddress,
    session: Secret,
    token: Secret,
}

impl Cast {
    /// `hash` is that of the demo's password.
    pub fn new(db: Db, inbox: Sink, hash: PasswordHash) -> reqwest::Result<Self> {
        // Plain HTTP on loopback, so it needs no certificates.
        let client =
            Client::builder().no_proxy().tls_certs_only([]).redirect(redirect::Policy::none());
        // A kept connection could be one to a server that has since been killed.
        let client = client.pool_max_idle_per_host(0).timeout(Duration::from_secs(30)).build()?;
        Ok(Self { client, db, inbox, hash, last_number: AtomicU16::default() })
    }

    pub async fn newcomer(&self) -> anyhow::Result<Person> {
        let number = self.last_number.fetch_add(1, Ordering::Relaxed);
        // Each has a /64 of its own, in the range kept for documentation.
        let address = Ipv6Addr::new(0x2001, 0xdb8, 0x1ab, number, 0, 0, 0, 1);
        let visitor = Visitor {
            ip: ClientIp(address.into()),
            agent: String::new(),
            known_as: BrowserCookie::default(),
            session: None,
            idempotency_key: IdempotencyKey::none(),
        };
        let email: EmailAddress = format!("person-{number}@lab.example").parse()?;
        let db = &mut self.db.acquire().await?;
        let user = users::create(db, &email, &self.hash)
            .await?
            .context("The lab has run out of people.")?;
        let receipt = Receipt::random();
        let browser = browsers::introduce(db, &user, &visitor, &receipt).await?;
        sessions::start(db, &user, &browser, &visitor, &receipt).await?;
        tokens::insert(db, &user, &TokenName::unnamed(), &visitor, &receipt).await?;
        Ok(Person { address, email, session: receipt.session(), token: receipt.token() })
    }

    /// One request of the abuser's. Returns whether it was served.
    pub async fn abuse(
        &self,
        servers: &Servers,
        surface: Surface,
        turn: usize,
        abuser: &Person,
        target: &Person,
    ) -> anyhow::Result<bool> {
        let url = |path| servers.url(turn, path);
        let request = match surface {
            Surface::Auth => self
                .client
                .post(url("/login"))
                .form(&[("email", target.email.as_str()), ("password", "a guess")]),
            // By the form, since the API has a limit of its own.
            Surface::Email => {
                let note = self
                    .client
                    .post(url("/notifications"))
                    .form(&[("subject", "A flood"), ("body", "One of many.")]);
                note.header(COOKIE, format!("catraca_session={}", abuser.session.expose()))
            }
            Surface::Api => self.client.get(url("/api/v1/policies")),
        };
        is_served(request, abuser).await
    }

    /// One try of the honest user's. Returns whether it worked.
    pub async fn try_honestly(
        &self,
        servers: &Servers,
        surface: Surface,
        turn: usize,
        person: &Person,
    ) -> anyhow::Result<bool> {
        let email = ("email", person.email.as_str());
        let request = match surface {
            Surface::Auth => {
                self.client.post(servers.url(turn, "/login")).form(&[email, ("password", PASSWORD)])
            }
            Surface::Email => self.client.post(servers.url(turn, "/reset")).form(&[email]),
            Surface::Api => {
                self.client.get(servers.url(0, "/api/v1/me")).bearer_auth(person.token.expose())
            }
        };
        Ok(is_served(request, person).await?
            && (surface != Surface::Email || self.gets_mail(person).await))
    }

    async fn gets_mail(&self, person: &Person) -> bool {
        let arrival = async {
            while !self.inbox.mails().iter().any(|mail| mail.to == person.email.as_str()) {
                sleep(Duration::from_millis(100)).await;
            }
        };
        timeout(PATIENCE_FOR_A_LINK, arrival).await.is_ok()
    }
}

/// Judges by the answer alone, as any client would.
async fn is_served(request: RequestBuilder, from: &Person) -> anyhow::Result<bool> {
    let answer = request.header("x-forwarded-for", from.address.to_string()).send().await;
    match answer.context("A server did not answer")?.status() {
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Ok(false),
        StatusCode::OK | StatusCode::SEE_OTHER | StatusCode::UNAUTHORIZED => Ok(true),
        status => bail!("The lab's request was answered {status}."),
    }
}
