//! Real requests to the real routes, from made-up addresses and an account of the lab's own.

use std::{net::Ipv6Addr, time::Duration};

use anyhow::bail;
use app::islands::lab::Tally;
use limiter::{Policy, http::ClientIp};
use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::time::interval;

use super::board::Surface;
use crate::{
    accounts::{
        BrowserCookie, Secret, Visitor,
        tokens::{self, TokenName},
    },
    demo::add_user,
    services::Services,
};

/// A burst is spread over this long, so that the chart has something to show.
const BURST_TIME: Duration = Duration::from_secs(2);
const LARGEST_BURST: u32 = 500;

pub(super) struct Traffic {
    services: Services,
    client: Client,
    cast: Mutex<Cast>,
}

/// Who sends the traffic. Numbers pick the made-up addresses and emails.
#[derive(Clone)]
struct Cast {
    guesser: u16,
    customer: u16,
    token: Secret,
}

impl Traffic {
    pub async fn new(services: Services) -> anyhow::Result<Self> {
        // Plain HTTP on loopback, so it needs no certificates.
        let client =
            Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(30));
        let cast = Cast::after(&services, 0).await?;
        Ok(Self { services, client: client.build()?, cast: cast.into() })
    }

    pub async fn start_afresh(&self) -> anyhow::Result<()> {
        let last = self.cast.lock().guesser;
        *self.cast.lock() = Cast::after(&self.services, last).await?;
        Ok(())
    }

    pub fn move_the_guesser(&self) {
        let mut cast = self.cast.lock();
        cast.guesser = cast.guesser.wrapping_add(1);
    }

    pub fn policy(&self, surface: Surface) -> &Policy {
        match surface {
            Surface::Auth => self.services.limits.auth.policy(),
            Surface::Email => self.services.limits.email.policy(),
            Surface::Api => self.services.limits.api.policy(),
        }
    }

    /// A little more than the limit.
    pub fn burst_size(&self, surface: Surface) -> u32 {
        let limit = self.policy(surface).rate().capacity().min(LARGEST_BURST);
        limit + (limit / 20).max(2)
    }

    pub async fn burst(&self, surface: Surface, count: impl Fn(Tally)) -> anyhow::Result<()> {
        let size = self.burst_size(surface);
        let mut pace = interval(BURST_TIME / size);
        for _ in 0..size {
            pace.tick().await;
            count(send(surface, self.request(surface)).await?);
        }
        Ok(())
    }

    fn request(&self, surface: Surface) -> RequestBuilder {
        let url = |path| self.services.site.link(path);
        let Cast { guesser, customer, token } = self.cast.lock().clone();
        let (from, request) = match surface {
            Surface::Auth => {
                let guess = [
                    ("email", format!("target-{guesser}@lab.example")),
                    ("password", "a guess".into()),
                ];
                (guesser, self.client.post(url("/login")).form(&guess))
            }
            Surface::Email => {
                let note = json!({ "subject": "A flood from the lab", "body": "One of many." });
                (
                    customer,
                    self.client
                        .post(url("/api/v1/notifications"))
                        .bearer_auth(token.expose())
                        .json(&note),
                )
            }
            Surface::Api => (customer, self.client.get(url("/api/v1/policies"))),
        };
        request.header("x-forwarded-for", address(from).to_string())
    }
}

impl Cast {
    async fn after(services: &Services, last: u16) -> anyhow::Result<Self> {
        let (customer, guesser) = (last.wrapping_add(1), last.wrapping_add(2));
        let user = add_user(services, &format!("customer-{customer}@lab.example").parse()?).await?;
        let ip = ClientIp(address(customer).into());
        let visitor = Visitor { ip, agent: String::new(), known_as: BrowserCookie::default() };
        let token = tokens::insert(
            &mut *services.db.acquire().await?,
            &user,
            &TokenName::unnamed(),
            &visitor,
        )
        .await?;
        Ok(Self { guesser, customer, token })
    }
}

/// Each has a /64 of its own, in the range kept for documentation.
fn address(identity: u16) -> Ipv6Addr {
    Ipv6Addr::new(0x2001, 0xdb8, 0x1ab, identity, 0, 0, 0, 1)
}

/// Judges by the answer alone, as any client would.
async fn send(surface: Surface, request: RequestBuilder) -> anyhow::Result<Tally> {
    let response = request.send().await?;
    let was_counted = match (surface, response.status()) {
        (_, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) => {
            return Ok(Tally { refused: 1, ..Tally::default() });
        }
        (Surface::Auth, StatusCode::UNAUTHORIZED) => true,
        (Surface::Email, StatusCode::ACCEPTED) => {
            !response.json::<Value>().await?["mails_left"].is_null()
        }
        (Surface::Api, StatusCode::OK) => response.headers().contains_key("ratelimit"),
        (_, status) => bail!("The lab's request was answered {status}."),
    };
    Ok(Tally { allowed: was_counted.into(), refused: 0, unmetered: (!was_counted).into() })
}
