//! The database, Redis and SMTP server that the demo gives the real server, and the pages that it adds.

use std::{io::ErrorKind, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use app::context::Link;
use axum::Router;
use chaos::Redis;
use sink::Sink;
use tempfile::TempDir;
use tokio::sync::Mutex;

use crate::{
    Host,
    host::SharedHost,
    inbox,
    lab::{LazyLab, Setup},
    lab_routes,
};

pub const ACCOUNTS: [&str; 2] = ["ana@example.com", "bruno@example.com"];
pub const PASSWORD: &str = "turnstile at the old harbour";
pub const LINKS: &[Link] = &[("/lab", "Lab"), ("/inbox", "Inbox")];
pub const FEATURED_LINK: Link = ("/lab", "Break Redis in the lab");

/// Dropping this and its routes ends its processes, and removes its files.
pub struct Demo {
    pub database_url: String,
    /// `None` if `redis-server` is not installed.
    pub redis_url: Option<String>,
    pub smtp_url: String,
    redis: Option<Arc<Mutex<Redis>>>,
    inbox: Arc<Sink>,
    _folder: TempDir,
}

impl Demo {
    pub async fn start() -> Result<Self> {
        let folder = TempDir::with_prefix("catraca-demo-")?;
        let inbox = Arc::new(Sink::start().await?);
        let redis = match Redis::start().await {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            started => Some(started.context("cannot start redis-server")?),
        };
        Ok(Self {
            database_url: format!("sqlite://{}", folder.path().join("demo.db").display()),
            redis_url: redis.as_ref().map(Redis::url),
            smtp_url: format!("smtp://{}", inbox.address()),
            redis: redis.map(|redis| Arc::new(Mutex::new(redis))),
            inbox,
            _folder: folder,
        })
    }

    /// `site` is the address of the home page, without the slash. `redis_timeout` is for the lab's servers.
    pub fn routes<S>(
        &self,
        host: impl Host + 'static,
        site: &str,
        redis_timeout: Duration,
    ) -> Router<S> {
        let host: SharedHost = Arc::new(host);
        let inbox = inbox::routes(Arc::clone(&host), Arc::clone(&self.inbox), site);
        let setup = Setup { redis: self.redis.clone(), redis_timeout, host };
        let lab = lab_routes::routes(LazyLab::new(setup, Arc::clone(&self.inbox)));
        inbox.merge(lab).with_state(())
    }

    pub fn print_welcome(&self, site: &str) {
        let no_redis = "none, so limits are counted in the database. To get one, install redis-server\n            \
                        (apt install redis-server, or brew install redis)";
        println!("\nCatraca is running at {site}\n");
        println!("  Lab       {site}/lab");
        println!("  Inbox     {site}/inbox");
        println!("  Accounts  {}", ACCOUNTS.join(", "));
        println!("  Password  {PASSWORD}");
        println!("  Redis     {}", self.redis_url.as_deref().unwrap_or(no_redis));
        println!("  Database  {}", self.database_url);
        println!("\nCtrl-C stops it, and removes all of this.\n");
    }
}
