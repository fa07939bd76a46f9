use std::{
    env,
    fs::{self, File},
    net::SocketAddr,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use chaos::{Port, Process, Redis};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::tools::{PEERS, megabytes, no_limit};

pub const PASSWORD: &str = "turnstile at the old harbour";
pub const SQLITE: &str = "sqlite://catraca.db";

/// `catraca serve` or its Express twin.
pub struct Server {
    process: Process,
    port: Port,
    folder: TempDir,
    database: String,
}

impl Server {
    /// The release build beside this program, with default logging.
    pub async fn catraca(redis: &Redis, api_limit: &str, database: &str) -> Result<Self> {
        let mut command = catraca("serve")?;
        command.envs([("API_LIMIT", api_limit), ("TRUSTED_PROXIES", "127.0.0.1")]);
        Self::start(command.env("REDIS_URL", redis.url()), database).await
    }

    /// The same on SQLite alone, with an API that refuses nobody.
    pub async fn without_redis(api_store: &str) -> Result<Self> {
        let mut command = catraca("serve")?;
        command.env("API_LIMIT", no_limit()).env("API_STORE", api_store);
        Self::start(command.env("TRUSTED_PROXIES", "127.0.0.1"), SQLITE).await
    }

    /// It answers every allowed call with `body`.
    pub async fn express(redis: &Redis, body: &str, processes: usize) -> Result<Self> {
        let mut command = Command::new("node");
        command.env("PROCESSES", processes.to_string());
        command
            .arg(format!("{PEERS}/express.js"))
            .envs([("NODE_ENV", "production"), ("BODY", body)]);
        Self::start(command.env("REDIS_URL", redis.url()), "").await
    }

    async fn start(command: &mut Command, database: &str) -> Result<Self> {
        let (port, folder) = (Port::claim()?, TempDir::new()?);
        let log = File::create(folder.path().join("log"))?;
        command.env("LISTEN", port.address().to_string());
        command
            .env("DATABASE_URL", database)
            .current_dir(&folder)
            .stdout(log.try_clone()?)
            .stderr(log);
        let server =
            Self { process: Process::spawn(command)?, port, folder, database: database.into() };
        chaos::until("the server listens", async || server.has_logged("listening")).await?;
        Ok(server)
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.port.address())
    }

    pub fn has_logged(&self, text: &str) -> bool {
        fs::read_to_string(self.folder.path().join("log")).is_ok_and(|log| log.contains(text))
    }

    pub async fn megabytes(&self) -> Result<f64> {
        megabytes(self.process.id()).await
    }

    pub async fn policies(&self) -> Result<String> {
        Ok(client()?.get(self.url("/api/v1/policies")).send().await?.text().await?)
    }

    pub fn sqlite_url(&self) -> String {
        format!("sqlite://{}/catraca.db", self.folder.path().display())
    }

    /// `catraca limits` with these arguments, on this server's database.
    pub fn limits(&self, arguments: &str) -> Result<tokio::process::Command> {
        let mut command = catraca("limits")?;
        command
            .args(arguments.split(' '))
            .env("DATABASE_URL", &self.database)
            .current_dir(&self.folder);
        Ok(command.into())
    }

    pub fn add_user(&self, email: &str) -> Result<()> {
        let input = self.folder.path().join("password");
        fs::write(&input, PASSWORD)?;
        let mut add = catraca("user")?;
        let added = add
            .args(["add", email])
            .env("DATABASE_URL", &self.database)
            .current_dir(&self.folder)
            .stdin(File::open(input)?)
            .output()?;
        ensure!(added.status.success(), "{added:?}");
        Ok(())
    }

    /// For a new user, since PostgreSQL keeps those of earlier rounds.
    pub async fn new_tokens(&self, count: u64) -> Result<Vec<String>> {
        let email = format!("process-{}@example.com", self.process.id());
        self.add_user(&email)?;
        let (client, mut tokens) = (client()?, Vec::new());
        for _ in 0..count {
            let request = client.post(self.url("/api/v1/tokens"));
            let answer =
                request.json(&json!({ "email": email, "password": PASSWORD })).send().await?;
            tokens
                .push(answer.json::<Value>().await?["token"].as_str().context("no token")?.into());
        }
        Ok(tokens)
    }
}

fn catraca(subcommand: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?.with_file_name("catraca"));
    command.arg(subcommand).env_clear();
    Ok(command)
}

pub fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build()
}
