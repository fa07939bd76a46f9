use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use serde::Deserialize;
use tokio::process::Command;

use crate::tools::last_line;

pub const POLICIES: &str = "/api/v1/policies";

/// What wrk sends.
#[derive(Clone, Copy)]
pub struct Wrk<'a> {
    pub path: &'a str,
    pub connections: u64,
    /// How many client addresses it plays.
    pub addresses: u64,
    pub header: Option<&'a str>,
    /// A form to post, or nothing. See `load.lua`.
    pub form: &'a str,
    /// API tokens to send in turn.
    pub tokens: &'a [String],
}

/// What `load.lua` prints.
#[derive(Deserialize)]
pub struct Load {
    pub requests: u64,
    pub refused: u64,
    pub per_second: f64,
    pub p99_ms: f64,
}

impl Wrk<'_> {
    pub const CALLS: Self = Self {
        path: POLICIES,
        connections: 64,
        addresses: 100_000,
        header: None,
        form: "",
        tokens: &[],
    };

    /// From ever new addresses and for ever new emails, so that no lock spares a hash.
    pub const GUESSES: Self =
        Self { path: "/login", form: "email=NUMBER@example.com&password=guess", ..Self::CALLS };

    pub async fn warm_up(self, server: SocketAddr) -> Result<()> {
        self.run(server, Duration::from_secs(1)).await.map(drop)
    }

    pub async fn run(self, server: SocketAddr, length: Duration) -> Result<Load> {
        let mut wrk = Command::new("wrk");
        wrk.args([
            "--threads",
            "1",
            "--timeout",
            "30s",
            "--connections",
            &self.connections.to_string(),
        ]);
        wrk.args(["--duration", &length.as_secs().to_string()]);
        wrk.args(self.header.iter().flat_map(|header| ["--header", header]));
        wrk.args([
            "--script",
            concat!(env!("CARGO_MANIFEST_DIR"), "/src/load.lua"),
            &format!("http://{server}{}", self.path),
        ]);
        wrk.args(["--", &self.addresses.to_string(), self.form]).args(self.tokens);
        Ok(serde_json::from_str(&last_line(&mut wrk).await?)?)
    }
}
