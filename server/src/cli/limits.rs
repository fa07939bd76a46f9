use std::{net::IpAddr, time::Duration};

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use limiter::{Health, StoreError};

use crate::{
    accounts::EmailAddress,
    config::{DatabaseSettings, RedisSettings, TelemetrySettings, duration},
    db,
    policies::{LimitSettings, Limits},
    support::{self, Counter},
};

#[derive(Subcommand)]
pub enum Command {
    /// Say where the counters stand
    Show(Settings),
    /// Clear the failures, the lock and the place on the ladder
    Unlock(Settings),
    /// Impose a lock
    Block {
        /// For how long, such as 1h
        #[arg(long = "for", value_parser = duration)]
        length: Duration,
        #[command(flatten)]
        settings: Settings,
    },
}

/// Give these the values that the servers have.
#[derive(Args)]
pub struct Settings {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    redis: RedisSettings,
    #[command(flatten)]
    database: DatabaseSettings,
    #[command(flatten)]
    limits: LimitSettings,
    #[command(flatten)]
    pub telemetry: TelemetrySettings,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Subject {
    /// A client address: its sign-ins, its links and its anonymous API calls
    #[arg(long)]
    ip: Option<IpAddr>,
    /// An account and its known browsers
    #[arg(long, value_name = "EMAIL")]
    account: Option<EmailAddress>,
}

impl Command {
    pub fn settings(&self) -> &Settings {
        let (Self::Show(settings) | Self::Unlock(settings) | Self::Block { settings, .. }) = self;
        settings
    }

    pub async fn run(&self) -> anyhow::Result<()> {
        let settings = self.settings();
        // No request is waiting, and the first call includes the connecting.
        let limiter =
            settings.redis.start(|b| b.instance("support").timeout(Duration::from_secs(5)))?;
        ensure!(
            limiter.health() != Health::Memory,
            "REDIS_URL is not set, so the counters are in each server's memory, out of reach"
        );
        let limits = Limits::new(&limiter, &settings.limits)?;
        let mut counters = settings.subject.ip.map_or(Vec::new(), |ip| support::of_ip(&limits, ip));
        if let Some(email) = &settings.subject.account {
            let db = db::open(&settings.database.database_url).await?;
            counters = support::of_account(&limits, &db, email).await.context("DATABASE_URL")?;
        }
        ensure!(
            !counters.is_empty(),
            "ACCOUNT_LIMIT is off, and that account has no known browser"
        );
        for counter in &counters {
            println!("{}", self.apply(counter).await.context("the command did not get through")?);
        }
        Ok(())
    }

    async fn apply(&self, counter: &Counter<'_>) -> Result<String, StoreError> {
        match self {
            Self::Show(_) => {}
            Self::Unlock(_) => counter.unlock().await?,
            Self::Block { length, .. } => counter.block(*length).await?,
        }
        counter.describe().await
    }
}
