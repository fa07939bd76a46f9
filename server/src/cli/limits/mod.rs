//! `catraca limits`: support's commands.

mod fleet;
mod report;

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};

use self::{fleet::Fleet, report::Report};
use crate::{
    accounts::{TypedEmail, users},
    config::{DatabaseSettings, RedisSettings, TelemetrySettings, duration},
    mail,
    policies::LimitSettings,
    support::{self, Change},
};

#[derive(Subcommand)]
pub enum Command {
    /// List the locks and blocks that are running
    List {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Say where the counters stand
    Show {
        #[command(flatten)]
        subject: Subject,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Clear the failures, the lock and the place on the ladder
    Unlock {
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        settings: Settings,
    },
    /// Impose a lock
    Block {
        /// For how long, such as 1h
        #[arg(long = "for", value_parser = duration)]
        length: Duration,
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        settings: Settings,
    },
}

/// Give these the values that the servers have.
#[derive(Args)]
pub struct Settings {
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
pub struct Subject {
    /// A client address: its sign-ins, its links and its anonymous API calls
    #[arg(long, value_parser = address)]
    ip: Option<IpAddr>,
    /// An account and its known browsers; except for a block, also its API calls and its mail
    #[arg(long, value_name = "EMAIL")]
    account: Option<TypedEmail>,
}

/// Also takes an IPv6 network as the lock page shows it.
fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    let text = text.trim();
    text.strip_suffix("/64").filter(|network| network.contains(':')).unwrap_or(text).parse()
}

impl Command {
    pub fn settings(&self) -> &Settings {
        let (Self::List { settings, .. }
        | Self::Show { settings, .. }
        | Self::Unlock { settings, .. }
        | Self::Block { settings, .. }) = self;
        settings
    }

    pub async fn run(&self) -> anyhow::Result<()> {
        let mut fleet = Fleet::reach(self.settings()).await?;
        let report = match self {
            Self::List { .. } => Report::of_locks(fleet.running_locks().await?),
            Self::Show { subject, .. } => visit(&mut fleet, subject, None).await?,
            Self::Unlock { subject, .. } => {
                visit(&mut fleet, subject, Some(Change::Unlock)).await?
            }
            Self::Block { subject, length, .. } => {
                visit(&mut fleet, subject, Some(Change::Block(*length))).await?
            }
        };
        let unseen = fleet.unseen();
        match self {
            Self::List { json: true, .. } | Self::Show { json: true, .. } => {
                report.print_json(&unseen)?
            }
            _ => report.print()?,
        }
        unseen.iter().for_each(|note| eprintln!("note: {note}"));
        match self {
            Self::Unlock { .. } | Self::Block { .. } => fleet.ensure_recorded(),
            _ => Ok(()),
        }
    }
}

async fn visit(
    fleet: &mut Fleet,
    subject: &Subject,
    change: Option<Change>,
) -> anyhow::Result<Report> {
    let account = match &subject.account {
        Some(typed) => Some(&users::resolve(fleet.db()?, typed).await.context("DATABASE_URL")?),
        None => None,
    };
    // A block is about signing in, and leaves the rest of an account alone.
    let whole_account = account.filter(|_| !matches!(change, Some(Change::Block(_))));
    let mut counters = subject.ip.map_or(Vec::new(), support::of_ip);
    if let Some(email) = account {
        counters.extend(support::of_sign_ins(fleet.db()?, email).await.context("DATABASE_URL")?);
    }
    if let Some(email) = whole_account {
        counters.extend(support::of_budgets(fleet.db()?, email).await.context("DATABASE_URL")?);
    }

    let mut found = Vec::new();
    for counter in &counters {
        found.extend(fleet.apply(counter, change).await?);
    }
    ensure!(!found.is_empty(), "ACCOUNT_LIMIT is off, and that account has no known browser");
    let mut report = Report::of_counters(found);
    if let Some(email) = whole_account {
        report.address_locks = Some(fleet.address_locks(email).await?);
        if change.is_some() {
            mail::wake(fleet.db()?, Some(email)).await.context("DATABASE_URL")?;
        }
    }
    Ok(report)
}
