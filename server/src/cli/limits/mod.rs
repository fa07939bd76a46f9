//! `catraca limits`: the commands with which support staff inspect, lift and impose locks.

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
    /// List the active locks (caused by wrong passwords) and blocks (imposed with `limits block`)
    List {
        /// Print the result as one JSON object instead of text
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Show how much of each limit an IP address or an account has left, and whether it is locked
    Show {
        #[command(flatten)]
        subject: Subject,
        /// Print the result as one JSON object instead of text
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Lift the locks and blocks on an IP address or an account, and reset its counts. Its next
    /// lock will be as long as a first one
    Unlock {
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        settings: Settings,
    },
    /// Lock an IP address or an account for a given time. Existing sessions stay signed in
    Block {
        /// How long the block lasts, such as 1h
        #[arg(long = "for", value_parser = duration)]
        length: Duration,
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        settings: Settings,
    },
}

/// These settings must have the same values as on the running servers.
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
    /// The client IP address to act on. This covers its sign-ins, its requests for emailed links,
    /// and its anonymous API calls
    #[arg(long, value_parser = address)]
    ip: Option<IpAddr>,
    /// The account to act on. This covers its sign-ins, also from browsers that it has used before.
    /// `show` and `unlock` also cover its API calls and its mail
    #[arg(long, value_name = "EMAIL")]
    account: Option<TypedEmail>,
}

/// Parses an IP address. It also accepts an IPv6 network such as `2001:db8::/64`, because that is
/// what the lock page tells the visitor to give to support.
fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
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

/// Applies `change`, if there is one, to each counter of `subject`, and reports their state.
async fn visit(
    fleet: &mut Fleet,
    subject: &Subject,
    change: Option<Change>,
) -> anyhow::Result<Report> {
    let account = match &subject.account {
        Some(typed) => Some(&users::resolve(fleet.db()?, typed).await.context("DATABASE_URL")?),
        None => None,
    };
    // A block on an account stops only sign-ins. `show` and `unlock` also cover the account's API
    // and mail counters.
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
