//! Follows the primary that Sentinel names.
//!
//! The client would ask only when it connects, and a demoted primary can go on taking writes that
//! are then lost. So we ask every second, and the client only ever sees a single server.

use std::{convert::Infallible, future::pending, time::Duration};

use fred::{
    prelude::{Config, ServerConfig},
    types::config::Server,
};
use tokio::{sync::watch, time::sleep};

use super::{connection::Connection, deadline::within};
use crate::{StoreError, StoreErrorKind};

const ASK_EVERY: Duration = Duration::from_secs(1);
const PAUSE_BETWEEN_SENTINELS: Duration = Duration::from_millis(100);

/// `None` until a sentinel has answered, or all have failed.
type Answer = Option<Result<Server, StoreError>>;

pub(super) struct Sentinels {
    configs: Vec<Config>,
    service: String,
    timeout: Duration,
    connect_timeout: Duration,
    answer: watch::Sender<Answer>,
}

impl Sentinels {
    pub fn new(config: &Config, timeout: Duration, connect_timeout: Duration) -> Option<Self> {
        let ServerConfig::Sentinel { hosts, service_name, username, password } = &config.server
        else {
            return None;
        };
        let configs = hosts.iter().cloned().map(|server| Config {
            server: ServerConfig::Centralized { server },
            username: username.clone(),
            password: password.clone(),
            database: None,
            ..config.clone()
        });
        Some(Self {
            configs: configs.collect(),
            service: service_name.clone(),
            timeout,
            connect_timeout,
            answer: watch::Sender::new(None),
        })
    }

    pub fn primary(&self) -> Primary {
        Primary(self.answer.subscribe())
    }

    /// Listens to one sentinel until it fails, then to the next.
    pub async fn follow(self) {
        for (tried, config) in (1..).zip(self.configs.iter().cycle()) {
            let Err(error) = self.listen_to(config).await;
            // A known primary stays in use while the sentinels are away.
            let known = matches!(*self.answer.borrow(), Some(Ok(_)));
            if !known && tried >= self.configs.len() {
                self.answer.send_replace(Some(Err(error)));
            }
            sleep(PAUSE_BETWEEN_SENTINELS).await;
        }
    }

    async fn listen_to(&self, config: &Config) -> Result<Infallible, StoreError> {
        let sentinel = Connection::open(config.clone(), self.connect_timeout).await?;
        loop {
            let question = vec!["GET-MASTER-ADDR-BY-NAME".into(), self.service.as_str().into()];
            let address: Option<(String, u16)> =
                within(self.timeout, sentinel.send("SENTINEL", 0, question)).await?;
            let (host, port) =
                address.ok_or_else(|| StoreErrorKind::UnknownService.error(&self.service))?;
            let answer = Some(Ok(Server::new(host, port)));
            if *self.answer.borrow() != answer {
                self.answer.send_replace(answer);
            }
            sleep(ASK_EVERY).await;
        }
    }
}

#[derive(Clone)]
pub(super) struct Primary(watch::Receiver<Answer>);

impl Primary {
    pub async fn current(&mut self) -> Result<Server, StoreError> {
        loop {
            if let Some(answer) = self.0.borrow_and_update().clone() {
                return answer;
            }
            self.changed().await;
        }
    }

    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            pending().await
        }
    }
}
