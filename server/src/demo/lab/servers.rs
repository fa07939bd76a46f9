//! The lab's two servers: real `catraca serve` processes, on one database and one Redis.

use std::{
    env,
    fs::File,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};
use chaos::{Port, Process};
use parking_lot::Mutex;
use reqwest::Client;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::surface::{Modes, SURFACES};

pub(super) const NAMES: [&str; 2] = ["A", "B"];

pub(super) struct Servers {
    /// What both are given, beside the modes.
    settings: Vec<(&'static str, String)>,
    ports: [Port; 2],
    running: Mutex<[Option<Running>; 2]>,
}

struct Running {
    process: Process,
    log: BufReader<NamedTempFile>,
    /// A line that is still being written.
    partial: String,
}

impl Servers {
    /// They run once they are restarted.
    pub fn new(settings: Vec<(&'static str, String)>) -> std::io::Result<Self> {
        Ok(Self { settings, ports: [Port::claim()?, Port::claim()?], running: Mutex::default() })
    }

    /// Requests take turns by their number.
    pub fn url(&self, turn: usize, path: &str) -> String {
        format!("http://{}{path}", self.ports[turn % 2].address())
    }

    /// SIGKILL, and a new process.
    pub fn restart(&self, server: usize, modes: Modes) -> anyhow::Result<()> {
        let mut running = self.running.lock();
        running[server] = None;
        let log = NamedTempFile::with_prefix("catraca-lab-")?;
        let mut command = Command::new(env::current_exe()?);
        command.arg("serve").env_clear().envs(self.settings.clone());
        command.envs([
            ("TRUSTED_PROXIES", "127.0.0.1"),
            ("INSTANCES", "2"),
            ("LOG_FORMAT", "json"),
        ]);
        command.env("LISTEN", self.ports[server].address().to_string());
        for (surface, mode) in SURFACES.into_iter().zip(modes) {
            command.env(format!("{}_OUTAGE", surface.facts().setting), mode.to_string());
        }
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::options().append(true).open(&log)?);
        let process = Process::spawn(&mut command).context("A server cannot be started")?;
        running[server] =
            Some(Running { process, log: BufReader::new(log), partial: String::new() });
        Ok(())
    }

    /// Whether both answer, and agree that Redis is down or that it is not.
    pub async fn have_noticed(&self, client: &Client, is_down: bool) -> anyhow::Result<bool> {
        for (server, name) in NAMES.into_iter().enumerate() {
            let is_alive =
                |running: &mut Running| matches!(running.process.exit_status(), Ok(None));
            ensure!(
                self.running.lock()[server].as_mut().is_some_and(is_alive),
                "Server {name} has stopped: restart it."
            );
            let health = async {
                client.get(self.url(server, "/readyz")).send().await?.json::<Value>().await
            };
            if !health.await.is_ok_and(|health| (health["redis"] == "down") == is_down) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What they have logged since the last call, each line with its server's name.
    pub fn new_lines(&self) -> Vec<(&'static str, Value)> {
        let mut lines = Vec::new();
        for (name, running) in NAMES.into_iter().zip(&mut *self.running.lock()) {
            let Some(Running { log, partial, .. }) = running else { continue };
            while log.read_line(partial).is_ok() && partial.ends_with('\n') {
                lines.extend(std::mem::take(partial).parse().map(|line| (name, line)));
            }
        }
        lines
    }
}
