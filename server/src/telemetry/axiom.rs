//! Ships events to Axiom's ingest API in batches, from a task of its own.

use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use reqwest::{Client, Response, StatusCode, header::HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use tokio::{
    sync::broadcast::{Receiver, error::TryRecvError},
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::Event;

const MOST_IN_A_BATCH: usize = 1000;
const PERIOD: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
const LONGEST_RESET: Duration = Duration::from_secs(15 * 60);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Axiom {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Axiom {
    pub fn start(url: &str, token: &str, events: Receiver<Event>) -> anyhow::Result<Self> {
        let (client, url) = client(url, token)?;
        let shipper = Shipper { client, url, token: token.into(), events, batch: Vec::new() };
        let stop = CancellationToken::new();
        Ok(Self { task: tokio::spawn(shipper.run(stop.clone())), stop })
    }

    pub async fn flush(self) {
        self.stop.cancel();
        let _ = timeout(FLUSH_TIMEOUT, self.task).await;
    }
}

/// Tests the URL and the token by sending an empty batch.
pub(super) async fn check(url: &str, token: &str) -> anyhow::Result<()> {
    let (client, url) = client(url, token)?;
    let answer = client.post(url).bearer_auth(token).json(&[(); 0]).send().await;
    match answer.map_err(reqwest::Error::without_url).context("it cannot be reached")?.status() {
        // Axiom checks the URL and the token before the body, so a 400 means that both are right.
        status if status.is_success() || status == StatusCode::BAD_REQUEST => Ok(()),
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            bail!(
                "it answered {status}: AXIOM_TOKEN must be an API token that may ingest into the dataset"
            )
        }
        status => bail!("it answered {status}: give the dataset's full ingest URL"),
    }
}

fn client(url: &str, token: &str) -> anyhow::Result<(Client, Url)> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("AXIOM_URL must be the full https:// ingest URL")?;
    HeaderValue::from_str(token).context("AXIOM_TOKEN")?;
    Ok((Client::builder().timeout(REQUEST_TIMEOUT).build().context("AXIOM_URL")?, url))
}

struct Shipper {
    client: Client,
    url: Url,
    token: String,
    events: Receiver<Event>,
    /// The events being sent. They are kept until Axiom has accepted or rejected them.
    batch: Vec<Event>,
}

/// The error for a batch that should be sent again. It holds the wait that Axiom asked for, if any.
struct TryAgain(Option<Duration>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Receipt {
    failed: u64,
    failures: Vec<Value>,
}

impl Shipper {
    async fn run(mut self, stop: CancellationToken) {
        let (mut pause, mut backoff) = (PERIOD, PERIOD);
        while stop.run_until_cancelled(sleep(pause)).await.is_some() {
            (pause, backoff) = match self.ship_all().await {
                Ok(()) => (PERIOD, PERIOD),
                Err(TryAgain(asked)) => {
                    let pause = asked.unwrap_or(backoff).clamp(PERIOD, LONGEST_RESET);
                    (pause, LONGEST_BACKOFF.min(backoff * 2))
                }
            };
        }
        let _ = self.ship_all().await;
    }

    async fn ship_all(&mut self) -> Result<(), TryAgain> {
        loop {
            self.fill_batch();
            if self.batch.is_empty() {
                return Ok(());
            }
            self.ship().await?;
            self.batch.clear();
        }
    }

    fn fill_batch(&mut self) {
        while self.batch.len() < MOST_IN_A_BATCH {
            match self.events.try_recv() {
                Ok(event) => self.batch.push(event),
                Err(TryRecvError::Lagged(dropped)) => {
                    tracing::warn!(
                        dropped,
                        "Axiom's queue overflowed; those events are only in the log"
                    );
                }
                Err(TryRecvError::Empty | TryRecvError::Closed) => return,
            }
        }
    }

    async fn ship(&self) -> Result<(), TryAgain> {
        let batch: Vec<&Value> = self.batch.iter().map(AsRef::as_ref).collect();
        let request = self.client.post(self.url.clone()).bearer_auth(&self.token).json(&batch);
        let response = request.send().await.map_err(|error| {
            tracing::warn!(error = %error.without_url(), "Axiom cannot be reached");
            TryAgain(None)
        })?;
        match response.status() {
            status if status.is_success() => {
                // Rejected events are not retried. Axiom does not say which ones they were, and
                // would only reject them again.
                let Receipt { failed, failures } = response.json().await.unwrap_or_default();
                if failed > 0 {
                    let reason = failures.first().and_then(|failure| failure["error"].as_str());
                    tracing::warn!(failed, reason, "Axiom rejected some events");
                }
                Ok(())
            }
            status @ (StatusCode::BAD_REQUEST
            | StatusCode::PAYLOAD_TOO_LARGE
            | StatusCode::UNPROCESSABLE_ENTITY) => {
                tracing::warn!(
                    status = status.as_u16(),
                    failed = batch.len(),
                    "Axiom rejected a batch"
                );
                Ok(())
            }
            status => {
                tracing::warn!(status = status.as_u16(), "Axiom did not take a batch");
                Err(TryAgain(
                    time_to_reset(&response).filter(|_| matches!(status.as_u16(), 429 | 430)),
                ))
            }
        }
    }
}

/// Returns the time until Axiom's rate limit resets. Axiom sends no `Retry-After` header. It gives
/// the reset time in Unix seconds, in a header named after the limit that was reached.
fn time_to_reset(response: &Response) -> Option<Duration> {
    let seconds = |name| response.headers().get(name)?.to_str().ok()?.parse().ok();
    let reset = seconds("x-ingestlimit-reset").max(seconds("x-ratelimit-reset"))?;
    Duration::from_secs(reset).checked_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?)
}
