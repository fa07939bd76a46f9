use std::{
    env, fs,
    io::{self, PipeReader},
    net::{SocketAddr, TcpStream},
    os::fd::OwnedFd,
    process::{Command, ExitStatus},
};

use chaos::{Port, Process, Signal};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Client, fresh_ip, until};

/// The binary, with none of the developer's own settings.
pub fn catraca(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_catraca"));
    command.args(arguments).env_clear().env("PATH", env::var_os("PATH").unwrap());
    command
}

/// One running process. Dropping it is a SIGKILL.
pub struct Server {
    process: Process,
    port: Port,
    metrics_port: Port,
    log: NamedTempFile,
    database_url: String,
}

impl Server {
    pub async fn start(command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let output = log.reopen().unwrap();
        let mut server = Self::spawn(command, log, output.into());
        let listening = async || {
            assert_eq!(server.process.exit_status().unwrap(), None, "{}", server.log());
            server.log().contains(r#""message":"listening""#)
        };
        until("the server listens", listening).await;
        server
    }

    /// Its standard output and error go to the returned pipe, so [`log`](Self::log) is empty.
    pub async fn start_on_a_pipe(command: Command) -> (Self, PipeReader) {
        let (reader, writer) = io::pipe().unwrap();
        let server = Self::spawn(command, NamedTempFile::new().unwrap(), writer.into());
        until("the server listens", async || TcpStream::connect(server.address()).is_ok()).await;
        (server, reader)
    }

    fn spawn(mut command: Command, log: NamedTempFile, output: OwnedFd) -> Self {
        let (port, metrics_port) = (Port::claim().unwrap(), Port::claim().unwrap());
        command.env("LISTEN", port.address().to_string()).env("LOG_FORMAT", "json");
        command.env("METRICS_LISTEN", metrics_port.address().to_string());
        command.stdout(output.try_clone().unwrap()).stderr(output);
        let database_url = command.get_envs().find(|(name, _)| *name == "DATABASE_URL");
        let database_url =
            database_url.and_then(|(_, url)| url?.to_str()).unwrap_or_default().into();
        let process = Process::spawn(&mut command).unwrap();
        Self { process, port, metrics_port, log, database_url }
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// A new browser at `ip`, with no cookies.
    pub fn client(&self, ip: &str) -> Client {
        Client::new(self.address(), &self.database_url, ip)
    }

    /// A new browser at an address of its own.
    pub fn stranger(&self) -> Client {
        self.client(&fresh_ip())
    }

    /// Waits until the sign-in page has this status for `ip`: 429 while it is locked, and else 200.
    pub async fn until_login_page_is(&self, ip: &str, status: u16) {
        let client = self.client(ip);
        let what = format!("the sign-in page is {status} for {ip}");
        until(&what, async || client.get("/login").await.status == status).await;
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Waits until the log has `text`. A line can be written after the answer to its request.
    pub async fn logs(&self, text: &str) {
        until(&format!("the log has {text}"), async || self.log().contains(text)).await;
    }

    pub fn all_events(&self) -> Vec<Value> {
        let log = self.log();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["event"].is_string()).collect()
    }

    pub fn events(&self, name: &str) -> Vec<Value> {
        self.all_events().into_iter().filter(|event| event["event"] == name).collect()
    }

    /// Waits for the first event of that name.
    pub async fn event(&self, name: &str) -> Value {
        until(name, async || !self.events(name).is_empty()).await;
        self.events(name).remove(0)
    }

    /// The sum of the series of `catraca_NAME` whose line contains every one of `labels`.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> u64 {
        let text = Client::new(self.metrics_port.address(), "", "").get("/metrics").await.text;
        let name = format!("catraca_{name}");
        let series = text.lines().filter(|line| line.split(['{', ' ']).next() == Some(&name));
        let matching = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        matching.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    pub async fn hashes(&self) -> u64 {
        self.metric("password_checks_total", &[]).await
    }

    pub async fn assert_nothing_fell_back(&self) {
        for source in ["local", "unmetered"] {
            assert_eq!(self.metric("decisions_total", &[source]).await, 0, "{}", self.log());
        }
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal).unwrap();
    }

    /// SIGTERM, and the wait for its end.
    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.ends().await
    }

    pub async fn ends(&mut self) -> ExitStatus {
        until("the server ends", async || self.process.exit_status().unwrap().is_some()).await;
        self.process.exit_status().unwrap().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("The log of {}:\n{}", self.address(), self.log());
        }
    }
}
