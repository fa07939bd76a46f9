//! Sends one batch of events to Axiom's ingest API, and reads its answer.

use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use reqwest::{Client, Response, StatusCode, header::HeaderValue, redirect};
use serde_json::{Value, json};
use tracing::Level;
use url::Url;

use super::events::for_axiom;
use crate::{
    config::{TelemetrySettings, given},
    urls,
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_CHARACTERS_QUOTED: usize = 500;

/// It does not implement `Debug`, because it holds the token.
pub struct Axiom {
    client: Client,
    url: Url,
    token: String,
}

pub(super) struct Answer {
    pub outcome: Outcome,
    pub status: StatusCode,
    /// The start of the answer's body, on one line.
    pub text: String,
}

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Stored,
    /// Axiom has rejected this many of the events, and would only reject them again.
    Rejected(u64),
    /// The batch should be sent again, after the wait that Axiom asked for, if any.
    TryAgain(Option<Duration>),
}

impl Axiom {
    /// `None` if Axiom is not set up.
    pub fn new(settings: &TelemetrySettings) -> anyhow::Result<Option<Self>> {
        let (url, token) = match (given(&settings.axiom_url), given(&settings.axiom_token)) {
            (Some(url), Some(token)) => (url, token),
            (None, None) => return Ok(None),
            _ => bail!("AXIOM_URL and AXIOM_TOKEN must be set together"),
        };
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("AXIOM_URL must be the full https:// ingest URL")?;
        HeaderValue::from_str(token).context("AXIOM_TOKEN")?;
        // A redirect can turn the POST into a GET, whose success would hide that nothing was stored.
        let client = Client::builder().timeout(REQUEST_TIMEOUT).redirect(redirect::Policy::none());
        Ok(Some(Self { client: client.build().context("AXIOM_URL")?, url, token: token.into() }))
    }

    /// What the operator should know if the token crosses the network in clear text.
    pub fn warning(&self) -> Option<&'static str> {
        let is_remote = !self.url.host_str().is_some_and(urls::is_loopback);
        (self.url.scheme() == "http" && is_remote)
            .then_some("AXIOM_URL is not https, so the network can see the token")
    }

    /// Sends the event `check`, and returns Axiom's answer. Fails unless the event was stored.
    pub async fn check(&self) -> anyhow::Result<String> {
        let event = json!({ "event": "check", "message": "`catraca check` sent this event" });
        let answer = self.send(&[for_axiom(event, Level::INFO)]).await;
        let Answer { outcome, status, text } = answer.context("it cannot be reached")?;
        let advice = match (outcome, status.as_u16()) {
            (Outcome::Stored, _) => return Ok(format!("Axiom took a test event: {status} {text}")),
            (_, 401 | 403) => "AXIOM_TOKEN must be an API token that may ingest into the dataset",
            (_, 429 | 430 | 500..) => "Try again later",
            _ => "Give the full ingest URL of the dataset, in the dataset's own region",
        };
        bail!("Axiom did not store a test event: {status} {text}. {advice}")
    }

    pub(super) async fn send(&self, batch: &[Value]) -> reqwest::Result<Answer> {
        let request = self.client.post(self.url.clone()).bearer_auth(&self.token).json(batch);
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let (status, reset) = (response.status(), time_to_reset(&response));
        let body = response.text().await.map_err(reqwest::Error::without_url)?;
        let outcome = match status.as_u16() {
            200..300 => match count_rejected(&body, batch.len() as u64) {
                0 => Outcome::Stored,
                rejected => Outcome::Rejected(rejected),
            },
            400 | 413 | 422 => Outcome::Rejected(batch.len() as u64),
            // Axiom's 430 is for its limit on the volume of data.
            429 | 430 => Outcome::TryAgain(reset),
            _ => Outcome::TryAgain(None),
        };
        let text = body.replace(&self.token, "(the token)").replace(char::is_control, " ");
        Ok(Answer {
            outcome,
            status,
            text: text.trim().chars().take(MOST_CHARACTERS_QUOTED).collect(),
        })
    }
}

/// How many of the `sent` events a successful answer reports as failed. A body that is no JSON comes from
/// something else, such as a web page, which has stored none of them.
fn count_rejected(body: &str, sent: u64) -> u64 {
    match serde_json::from_str::<Value>(body) {
        Ok(secrets) => secrets["failed"].as_u64().unwrap_or(0),
        Err(_) if body.is_empty() => 0,
        Err(_) => sent,
    }
}

/// Returns the time until Axiom's rate limit resets. Axiom sends no `Retry-After` header. It gives
/// the reset time in Unix seconds, in a header named after the limit that was reached.
fn time_to_reset(response: &Response) -> Option<Duration> {
    let seconds = |name| response.headers().get(name)?.to_str().ok()?.parse().ok();
    let reset = seconds("x-ingestlimit-reset").max(seconds("x-ratelimit-reset"))?;
    Duration::from_secs(reset).checked_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?)
}
