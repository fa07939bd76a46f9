//! The real parts of a system: two servers, Redis, a database and the clients. Whatever is done to
//! them or seen of them goes into the system's record.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use chaos::Redis;
use sink::Sink;
use sqlx::SqlitePool;
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use super::{
    clients::{Clients, Link, http_client},
    mode::Mode,
    record::{Answer, Health, Record, SharedRecord},
    server::{Server, Settings},
    surface::{SURFACES, Surface},
    traffic::{ATTACKER, Request, Traffic},
    wait::Wait,
};
use crate::host::SharedHost;

pub(super) const NO_REDIS: &str = "The demo has no Redis, so the lab makes each server count in its own \
    memory. To break a real one, install redis-server (apt install redis-server, or brew install redis) and start the \
    demo again.";

/// What the demo gives the lab to build its systems from.
#[derive(Clone)]
pub struct Setup {
    /// `None` if `redis-server` is not installed.
    pub redis: Option<Arc<Mutex<Redis>>>,
    pub redis_timeout: Duration,
    pub host: SharedHost,
}

pub(super) struct Machines {
    record: SharedRecord,
    servers: [Server; 2],
    redis: Option<Arc<Mutex<Redis>>>,
    db: SqlitePool,
    clients: Clients,
    last_person: u16,
    held_links: Vec<HeldLink>,
    /// Holds the database. It comes last, so that it is removed after the servers are killed.
    _folder: TempDir,
}

#[derive(Clone, Copy)]
struct HeldLink {
    person: u16,
    /// The index of its request in the record.
    entry: usize,
}

impl Machines {
    pub async fn start(setup: &Setup, record: SharedRecord) -> Result<Self> {
        let folder = TempDir::with_prefix("catraca-lab-")?;
        let database_url = format!("sqlite://{}", folder.path().join("lab.db").display());
        let inbox = Sink::start().await?;

        let mut settings = limit_settings(&record.lock());
        let mut set = |name: &str, value: String| settings.push((name.into(), value));
        set("DATABASE_URL", database_url.clone());
        set("SMTP_URL", format!("smtp://{}", inbox.address()));
        set("TRUSTED_PROXIES", "127.0.0.1".into());
        if let Some(redis) = &setup.redis {
            let unique_name = folder.path().file_name().unwrap_or_default();
            set("REDIS_URL", redis.lock().await.url());
            set("REDIS_PREFIX", unique_name.to_string_lossy().into());
            set("REDIS_TIMEOUT", format!("{}ms", setup.redis_timeout.as_millis()));
        } else {
            // With no Redis the servers would count in the database, and there would be nothing to break.
            for surface in SURFACES {
                set(&setting(surface, "STORE"), "memory".into());
            }
        }
        let http = http_client()?;
        let server_a = Server::start(&settings, http.clone()).await?;
        let server_b = Server::start(&settings, http.clone()).await?;
        let db = SqlitePool::connect(&database_url).await?;
        Ok(Self {
            record,
            servers: [server_a, server_b],
            redis: setup.redis.clone(),
            clients: Clients::new(http, db.clone(), database_url, inbox, Arc::clone(&setup.host)),
            db,
            last_person: ATTACKER,
            held_links: Vec::new(),
            _folder: folder,
        })
    }

    pub fn metrics(&self) -> [String; 2] {
        self.servers.each_ref().map(Server::metrics_url)
    }

    pub fn plan(&mut self, traffic: Traffic) -> Vec<Request> {
        let surface = self.record.lock().surface;
        traffic.requests(surface, || {
            self.last_person += 1;
            self.last_person
        })
    }

    pub async fn send(&mut self, request: Request) -> Result<()> {
        let surface = self.record.lock().surface;
        let versions = self.versions_of_the_counts(surface).await?;
        let sent = Instant::now();
        let answer = self.clients.send(surface, request, &mut self.servers[request.server]).await?;
        let time = sent..Instant::now();
        let wrote = self.versions_of_the_counts(surface).await? != versions;
        let Request { sender, server, .. } = request;
        let entry = self.record.lock().add_request(sender, server, time, answer, wrote);
        if answer == Answer::HeldBack {
            self.held_links.push(HeldLink { person: request.person, entry });
        }
        Ok(())
    }

    /// The versions of the surface's rows in the limiter's table. Each write to a row raises its version.
    async fn versions_of_the_counts(&self, surface: Surface) -> Result<Vec<i64>> {
        let query =
            "SELECT version FROM catraca_rate_records WHERE CAST(key AS TEXT) LIKE $1 ORDER BY key";
        let keys = format!("{}:%", surface.facts().policy);
        Ok(sqlx::query_scalar(query).bind(keys).fetch_all(&self.db).await?)
    }

    pub async fn restart(&mut self, server: usize) -> Result<()> {
        self.observe().await?;
        self.servers[server].restart()?;
        self.record.lock().add_restart(server);
        let is_redis_down = self.record.lock().is_redis_down();
        self.wait_until_servers_report(is_redis_down).await
    }

    pub async fn kill_redis(&mut self) -> Result<()> {
        self.redis().await?.kill();
        self.wait_until_servers_report(true).await
    }

    pub async fn start_redis(&mut self) -> Result<()> {
        self.kill_redis().await?;
        self.redis().await?.restart_empty().await?;
        self.wait_for_recovery().await
    }

    pub async fn freeze_redis(&mut self) -> Result<()> {
        self.redis().await?.freeze()?;
        self.wait_until_servers_report(true).await
    }

    pub async fn thaw_redis(&mut self) -> Result<()> {
        self.redis().await?.thaw()?;
        let answers = self.redis().await?.says(&["PING"], "PONG").await;
        ensure!(answers, "Only a frozen Redis can be thawed.");
        self.wait_for_recovery().await
    }

    async fn redis(&self) -> Result<MutexGuard<'_, Redis>> {
        Ok(self.redis.as_ref().context(NO_REDIS)?.lock().await)
    }

    /// Asks the servers how Redis is, counts the locks, and looks for held links that have arrived.
    pub async fn observe(&mut self) -> Result<()> {
        for (index, server) in self.servers.iter_mut().enumerate() {
            if let Some(health) = server.health().await {
                self.record.lock().note_health(index, health);
            }
        }
        let count_locks = sqlx::query_scalar("SELECT COUNT(DISTINCT key) FROM catraca_rate_locks");
        let locks: i64 = count_locks.fetch_one(&self.db).await?;
        self.record.lock().locks_in_database = locks.unsigned_abs();

        for link in self.held_links.clone() {
            if matches!(self.clients.link_of(link.person).await?, Link::Arrived) {
                self.record.lock().link_arrived(link.entry);
                self.held_links.retain(|held| held.person != link.person);
            }
        }
        Ok(())
    }

    pub async fn wait_until_servers_report(&mut self, is_redis_down: bool) -> Result<()> {
        let expected = if is_redis_down { Health::RedisDown } else { Health::RedisUp };
        let wait = Wait::new("the servers to notice what happened to Redis");
        loop {
            self.observe().await?;
            let servers = self.record.lock().servers;
            // A server that has no Redis, or was stopped from outside, will report neither state.
            let accepted = [expected, Health::NoRedis, Health::Stopped];
            if servers.iter().all(|health| accepted.contains(health)) {
                return Ok(());
            }
            wait.pause().await?;
        }
    }

    /// Waits for the servers to find Redis again, and for the links that the outage held back.
    async fn wait_for_recovery(&mut self) -> Result<()> {
        self.wait_until_servers_report(false).await?;
        let wait = Wait::new("the reset links");
        for link in &self.held_links {
            while !matches!(self.clients.link_of(link.person).await?, Link::Arrived) {
                wait.pause().await?;
            }
        }
        self.observe().await
    }
}

/// Only the record's surface refuses anybody in an outage, so that its mode alone explains the picture.
fn limit_settings(record: &Record) -> Settings {
    let mut settings =
        vec![("INSTANCES".into(), "2".into()), ("ACCOUNT_LIMIT".into(), "off".into())];
    for surface in SURFACES {
        let facts = surface.facts();
        let rate = format!("{}/{}s", facts.limit, facts.window.as_secs());
        settings.push((setting(surface, "LIMIT"), rate));
        settings.push(match if surface == record.surface { record.mode } else { Mode::ALLOW } {
            Mode::Redis(outage) => (setting(surface, "OUTAGE"), outage.to_string()),
            Mode::Database => (setting(surface, "STORE"), "database".into()),
        });
    }
    settings
}

/// A name such as `AUTH_LIMIT`.
fn setting(surface: Surface, suffix: &str) -> String {
    format!("{}_{suffix}", surface.facts().policy.to_uppercase())
}
