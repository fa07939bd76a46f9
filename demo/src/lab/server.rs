//! One of the lab's servers: a real `catraca serve` process, which the lab knows only over HTTP.

use std::{
    env,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use chaos::{Port, Process};
use reqwest::Client;
use serde_json::Value;

use super::{record::Health, wait::Wait};

const HEALTH_TIMEOUT: Duration = Duration::from_secs(2);

/// Environment variables, as names and values.
pub(super) type Settings = Vec<(String, String)>;

pub(super) struct Server {
    http: Client,
    command: Command,
    process: Option<Process>,
    port: Port,
    metrics_port: Port,
    /// The number of passwords that this process had checked when it was last asked.
    password_checks: u64,
}

impl Server {
    /// Returns when the server answers. By then it has created and migrated the database.
    pub async fn start(settings: &Settings, http: Client) -> Result<Self> {
        let port = Port::claim()?;
        let metrics_port = Port::claim()?;
        let mut command = Command::new(env::current_exe()?);
        command.arg("serve").env_clear().envs(settings.clone());
        command.env("LISTEN", port.address().to_string());
        command.env("METRICS_LISTEN", metrics_port.address().to_string());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());

        let mut server =
            Self { http, command, process: None, port, metrics_port, password_checks: 0 };
        server.restart()?;
        let wait = Wait::new("a server to start");
        loop {
            match server.health().await {
                None => wait.pause().await?,
                Some(Health::Stopped) => bail!("One of the lab's servers stopped as it started."),
                Some(_) => return Ok(server),
            }
        }
    }

    /// Kills the process with SIGKILL, and starts a new one on the same ports.
    pub fn restart(&mut self) -> Result<()> {
        self.process = None;
        self.password_checks = 0;
        self.process = Some(Process::spawn(&mut self.command).context("A server cannot start")?);
        Ok(())
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.port.address())
    }

    pub fn metrics_url(&self) -> String {
        format!("http://{}/metrics", self.metrics_port.address())
    }

    /// `None` if the process is running but does not answer, as while it starts.
    pub async fn health(&mut self) -> Option<Health> {
        let exit_status = self.process.as_mut().map(Process::exit_status);
        if !matches!(exit_status, Some(Ok(None))) {
            return Some(Health::Stopped);
        }
        let answer =
            self.http.get(self.url("/readyz")).timeout(HEALTH_TIMEOUT).send().await.ok()?;
        let report: Value = answer.json().await.ok()?;
        Some(match report["redis"].as_str() {
            Some("down") => Health::RedisDown,
            Some("none") => Health::NoRedis,
            _ => Health::RedisUp,
        })
    }

    /// Whether the server has checked a password since this was last called.
    pub async fn has_checked_a_password(&mut self) -> Result<bool> {
        let metrics = self.http.get(self.metrics_url()).send().await?.text().await?;
        let line =
            metrics.lines().find_map(|line| line.strip_prefix("catraca_password_checks_total "));
        let checks = line.context("A server's metrics lack the password checks.")?.parse()?;
        Ok(std::mem::replace(&mut self.password_checks, checks) < checks)
    }
}
