use std::{
    fs::{self, File},
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::SystemTime,
};

use tempfile::TempDir;
use tokio::time::{Instant, timeout};

use crate::{PATIENCE, Port, Process, Signal, clock, wait::pause};

/// How to run one server.
#[derive(Clone, Debug)]
pub struct Setup {
    program: PathBuf,
    config: Vec<String>,
    password: Option<String>,
    tls: bool,
    sentinel: bool,
    fake_clock: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            program: std::env::var_os("TEST_REDIS_SERVER").unwrap_or("redis-server".into()).into(),
            config: Vec::new(),
            password: None,
            tls: false,
            sentinel: false,
            fake_clock: false,
        }
    }
}

impl Setup {
    /// Runs another program that reads Redis's configuration, such as `valkey-server`.
    pub fn program(mut self, program: impl Into<PathBuf>) -> Self {
        self.program = program.into();
        self
    }

    /// Adds a line to `redis.conf`.
    pub fn config(mut self, line: impl Into<String>) -> Self {
        self.config.push(line.into());
        self
    }

    pub fn password(mut self, password: &str) -> Self {
        self.password = Some(password.into());
        self.config(format!("requirepass {password}"))
    }

    /// Listens on TLS, and on nothing else.
    pub fn tls(mut self, certificate: &Path, key: &Path) -> Self {
        self.tls = true;
        self.config(format!("tls-cert-file {certificate:?}"))
            .config(format!("tls-key-file {key:?}"))
            .config("tls-auth-clients no")
    }

    /// Runs it as a sentinel, of whatever its configuration monitors.
    pub fn sentinel(mut self) -> Self {
        self.sentinel = true;
        self
    }

    /// Lets [`Redis::set_clock`] move its clock.
    pub fn fake_clock(mut self) -> Self {
        self.fake_clock = true;
        self
    }

    pub async fn start(self) -> io::Result<Redis> {
        self.start_on(Port::claim()?).await
    }

    pub(crate) async fn start_on(self, port: Port) -> io::Result<Redis> {
        let mut redis =
            Redis { process: None, port, dir: TempDir::with_prefix("chaos-redis-")?, setup: self };
        redis.restart_empty().await?;
        Ok(redis)
    }

    fn config_file(&self, port: &Port) -> String {
        let mut lines = vec!["bind 127.0.0.1".to_owned()];
        lines.push(match self.tls {
            true => format!("port 0\ntls-port {port}"),
            false => format!("port {port}"),
        });
        if !self.sentinel {
            lines.push("save \"\"\nrepl-diskless-sync-delay 0".into());
        }
        lines.extend_from_slice(&self.config);
        lines.join("\n")
    }
}

/// One `redis-server` process, on a port that it keeps across restarts.
#[derive(Debug)]
pub struct Redis {
    process: Option<Process>,
    port: Port,
    dir: TempDir,
    setup: Setup,
}

impl Redis {
    /// Fails with [`io::ErrorKind::NotFound`] if `redis-server` is not on the `PATH`.
    pub async fn start() -> io::Result<Self> {
        Setup::default().start().await
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// SIGKILL. Connections close, and new ones are refused.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// SIGSTOP. Connections stay open, and nothing answers.
    pub fn freeze(&mut self) -> io::Result<()> {
        self.signal(Signal::STOP)
    }

    /// SIGCONT. Whatever was sent meanwhile runs now.
    pub fn thaw(&mut self) -> io::Result<()> {
        self.signal(Signal::CONT)
    }

    /// Kills the server if it runs, and starts it with no data.
    pub async fn restart_empty(&mut self) -> io::Result<()> {
        self.kill();
        let snapshot = self.dir.path().join("dump.rdb");
        if snapshot.exists() {
            fs::remove_file(snapshot)?;
        }
        self.restart_from_disk().await
    }

    /// Kills the server if it runs, and starts it with the data of its last `SAVE`.
    pub async fn restart_from_disk(&mut self) -> io::Result<()> {
        self.kill();
        let (config, log) = (self.dir.path().join("conf"), self.dir.path().join("log"));
        fs::write(&config, self.setup.config_file(&self.port))?;
        let output = File::create(&log)?;
        let mut command = Command::new(&self.setup.program);
        if self.setup.fake_clock {
            clock::fake(&mut command, self.dir.path())?;
        }
        let mut process = Process::spawn(
            command
                .arg(config)
                .args(self.setup.sentinel.then_some("--sentinel"))
                .current_dir(&self.dir)
                .stdin(Stdio::null())
                .stderr(output.try_clone()?)
                .stdout(output),
        )?;

        // The log says when it is ready, whatever TLS or password it asks of clients.
        let start = Instant::now();
        loop {
            let log = fs::read_to_string(&log)?;
            if log.contains("Ready to accept connections") || log.contains("+monitor") {
                if self.setup.fake_clock {
                    clock::remove_shared_memory(process.id());
                }
                self.process = Some(process);
                return Ok(());
            }
            if process.exit_status()?.is_some() {
                return Err(io::Error::other(format!("Redis did not start:\n{log}")));
            }
            pause(start, "Redis is ready").await?;
        }
    }

    /// For a server with a [fake clock](Setup::fake_clock), which then runs on from `time`, across restarts too.
    pub fn set_clock(&self, time: SystemTime) -> io::Result<()> {
        clock::set(self.dir.path(), time)
    }

    /// While full, every write is refused and `PING` still answers.
    pub async fn set_memory_full(&self, full: bool) -> io::Result<()> {
        let bytes = if full { "1" } else { "0" };
        self.expect_ok(&["CONFIG", "SET", "maxmemory", bytes]).await
    }

    /// Makes the server a read-only replica, as a failover would, or a primary again.
    pub async fn set_read_only(&self, read_only: bool) -> io::Result<()> {
        if read_only {
            // Port 0 can never be connected to, so the data stays as it is.
            self.expect_ok(&["REPLICAOF", "127.0.0.1", "0"]).await
        } else {
            self.expect_ok(&["REPLICAOF", "NO", "ONE"]).await
        }
    }

    /// Runs `redis-cli` against this server, and returns what it printed.
    pub async fn cli(&self, arguments: &[&str]) -> io::Result<String> {
        let mut cli = tokio::process::Command::new("redis-cli");
        cli.args(["-h", "127.0.0.1", "-p", &self.port.to_string()])
            .args(if self.setup.tls { &["--tls", "--insecure"][..] } else { &[] })
            .args(arguments)
            .envs(self.setup.password.iter().map(|p| ("REDISCLI_AUTH", p)))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let output = timeout(PATIENCE, cli.output()).await??;
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// Runs a command that must answer `OK`.
    pub async fn expect_ok(&self, arguments: &[&str]) -> io::Result<()> {
        match self.cli(arguments).await? {
            answer if answer.starts_with("OK") => Ok(()),
            answer => Err(io::Error::other(format!("{arguments:?}: {answer}"))),
        }
    }

    /// Whether the answer to a command contains `text`.
    pub async fn says(&self, arguments: &[&str], text: &str) -> bool {
        let answer = self.cli(arguments).await;
        answer.is_ok_and(|answer| answer.contains(text))
    }

    /// How many script calls the server has run or rejected.
    pub async fn script_calls(&self) -> io::Result<u64> {
        let stats = self.cli(&["INFO", "commandstats"]).await?;
        let calls = stats
            .lines()
            .filter(|line| line.starts_with("cmdstat_eval"))
            .flat_map(|line| line.split([':', ',']))
            .filter_map(|field| field.trim_start_matches("rejected_").strip_prefix("calls="))
            .filter_map(|count| count.parse::<u64>().ok());
        Ok(calls.sum())
    }

    fn signal(&mut self, signal: Signal) -> io::Result<()> {
        let process = self.process.as_mut();
        process.map_or(Ok(()), |process| process.signal(signal))
    }
}
