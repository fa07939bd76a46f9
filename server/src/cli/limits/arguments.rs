//! The arguments of `catraca limits`.

use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use limiter::Rate;

use crate::{
    accounts::TypedEmail,
    config::{DatabaseSettings, RedisSettings, TelemetrySettings, duration},
    overrides::{Kind, Range},
    policies::{LimitSettings, repeating},
};

#[derive(Subcommand)]
pub enum Command {
    /// List the active locks (caused by wrong passwords), blocks and overrides
    List {
        /// Print the result as one JSON object instead of text
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Show how much of each limit an IP address or an account has left, whether it is locked, and which
    /// overrides apply to it
    Show {
        #[command(flatten)]
        subject: IpOrAccount,
        /// Print the result as one JSON object instead of text
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Lift the locks and blocks on an IP address or an account, and reset its counts. Its next
    /// lock will be as long as a first one. For a range, lift the block on that range
    Unlock {
        #[command(flatten)]
        subject: IpOrAccount,
        #[command(flatten)]
        settings: Settings,
    },
    /// Block an IP address, a range or an account for a given time. Existing sessions stay signed in
    Block {
        /// How long the block lasts, such as 1h
        #[arg(long = "for", value_parser = duration)]
        length: Duration,
        #[command(flatten)]
        subject: IpOrAccount,
        /// Also block the account's API calls, and not only its sign-ins
        #[arg(long, conflicts_with = "ip")]
        api: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Override the rate of API calls or of mail. An account's override wins over a range's, a narrow
    /// range's over a wide one's, and all of those over everyone's
    Set {
        /// Which limit to override
        limit: Limit,
        /// The new rate, such as 1000/1m, "100/1m burst 20" or "500/calendar day"
        #[arg(value_parser = repeating)]
        rate: Rate,
        /// How long the override lasts, such as 1h [default: until it is unset]
        #[arg(long = "for", value_parser = duration)]
        length: Option<Duration>,
        #[command(flatten)]
        subject: IpAccountOrEveryone,
        #[command(flatten)]
        settings: Settings,
    },
    /// Let an IP address or a range skip the limits that are keyed by address
    Exempt {
        /// The address, or a range such as 198.51.100.0/24
        #[arg(long, value_name = "RANGE")]
        ip: Range,
        /// How long the exemption lasts, such as 1h [default: until it is unset]
        #[arg(long = "for", value_parser = duration)]
        length: Option<Duration>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Remove the overrides of an account, a range or everyone: their rates, and a range's exemption or block
    Unset {
        /// Remove only this one
        kind: Option<Kind>,
        #[command(flatten)]
        subject: IpAccountOrEveryone,
        #[command(flatten)]
        settings: Settings,
    },
}

/// The limits whose rate can be overridden.
#[derive(Clone, Copy, ValueEnum)]
pub enum Limit {
    Api,
    Email,
}

/// These settings must have the same values as on the running servers.
#[derive(Args)]
pub struct Settings {
    #[command(flatten)]
    pub(super) redis: RedisSettings,
    #[command(flatten)]
    pub(super) database: DatabaseSettings,
    #[command(flatten)]
    pub(super) limits: LimitSettings,
    #[command(flatten)]
    pub telemetry: TelemetrySettings,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct IpOrAccount {
    /// The client IP address to act on, or a range such as 192.0.2.0/24. This covers its sign-ins, its
    /// requests for emailed links, and its anonymous API calls
    #[arg(long, value_name = "RANGE")]
    pub(super) ip: Option<Range>,
    /// The account to act on. This covers its sign-ins, also from browsers that it has used before.
    /// `show` and `unlock` also cover its API calls and its mail
    #[arg(long, value_name = "EMAIL")]
    pub(super) account: Option<TypedEmail>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct IpAccountOrEveryone {
    /// A client IP address, or a range such as 192.0.2.0/24. Each client and user there keeps its own count
    #[arg(long, value_name = "RANGE")]
    pub(super) ip: Option<Range>,
    /// One account
    #[arg(long, value_name = "EMAIL")]
    pub(super) account: Option<TypedEmail>,
    /// Everyone who has no more specific override
    #[arg(long)]
    pub(super) everyone: bool,
}

impl Command {
    pub fn settings(&self) -> &Settings {
        let (Self::List { settings, .. }
        | Self::Show { settings, .. }
        | Self::Unlock { settings, .. }
        | Self::Block { settings, .. }
        | Self::Set { settings, .. }
        | Self::Exempt { settings, .. }
        | Self::Unset { settings, .. }) = self;
        settings
    }
}
