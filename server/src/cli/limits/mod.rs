//! `catraca limits`: the commands with which support staff inspect and change the limits of running servers.
//!
//! One address or account has counters in the limiter, and `counters.rs` shows, blocks and unlocks those. A
//! range has no counter. Its block is an override, like an exemption or a rate, and `overrides.rs` sets those.

mod arguments;
mod counters;
mod fleet;
mod overrides;
mod report;

use std::slice;

use anyhow::{Context, bail, ensure};

pub use self::arguments::Command;
use self::{
    arguments::{IpAccountOrEveryone, IpOrAccount, Limit, Settings},
    fleet::{Fleet, ensure_is_migrated},
    overrides::Whom,
    report::Report,
};
use crate::{
    accounts::users,
    db::Db,
    overrides::{Effect, Kind, Range, table},
    support::Change,
};

impl Command {
    pub async fn run(&self) -> anyhow::Result<()> {
        let report = self.execute().await?;
        match self {
            Self::List { json: true, .. } | Self::Show { json: true, .. } => report.print_json()?,
            _ => report.print(self.what_it_covers())?,
        }
        report.unseen.iter().for_each(|note| eprintln!("note: {note}"));
        // Instances that are cut off from Redis never learn of such a change, and a restart can undo it.
        ensure!(
            !report.is_only_in_redis,
            "the change is only in Redis: run this again when DATABASE_URL leads to the servers' database"
        );
        Ok(())
    }

    async fn execute(&self) -> anyhow::Result<Report> {
        match self {
            Self::Set { limit, rate, length, subject, .. } => {
                let effect = match limit {
                    Limit::Api => Effect::Api(*rate),
                    Limit::Email => Effect::Email(*rate),
                };
                let db = &self.open_the_database().await?;
                overrides::set(db, &subject.resolve(db).await?, effect, *length).await
            }
            Self::Exempt { ip, length, .. } => {
                let db = &self.open_the_database().await?;
                overrides::set(db, &Whom::Range(*ip), Effect::Exempt, *length).await
            }
            Self::Unset { kind, subject, .. } => {
                let db = &self.open_the_database().await?;
                let whom = subject.resolve(db).await?;
                let kinds = kind.as_ref().map_or(whom.kinds(), slice::from_ref);
                overrides::unset(db, &whom, kinds).await
            }
            Self::List { .. } => {
                let fleet = Fleet::reach(self.settings()).await?;
                let locks = Some(fleet.running_locks().await?);
                let overrides = Some(table::all(fleet.db()?).await.context("DATABASE_URL")?);
                Ok(Report { locks, overrides, unseen: fleet.unseen(), ..Report::default() })
            }
            Self::Show { subject, .. } => self.act_on(subject, None).await,
            Self::Unlock { subject, .. } => self.act_on(subject, Some(Change::Unlock)).await,
            Self::Block { subject, length, .. } => {
                self.act_on(subject, Some(Change::Block(*length))).await
            }
        }
    }

    /// Runs `show`, which has no `change`, or `unlock` or `block`.
    async fn act_on(
        &self,
        subject: &IpOrAccount,
        change: Option<Change>,
    ) -> anyhow::Result<Report> {
        if let Some(range) = subject.ip.filter(|range| !range.is_one_client()) {
            return self.act_on_a_range(range, change).await;
        }
        let mut fleet = Fleet::reach(self.settings()).await?;
        let report = match (subject.ip, &subject.account, self) {
            (Some(address), ..) => counters::of_address(&mut fleet, address, change).await?,
            (_, Some(account), Self::Block { length, api, .. }) => {
                counters::block_account(&mut fleet, account, *length, *api).await?
            }
            (_, Some(account), _) => {
                counters::of_account(&mut fleet, account, change.is_some()).await?
            }
            (None, None, _) => bail!("give --ip or --account"),
        };
        let is_only_in_redis = change.is_some() && fleet.has_missed_the_database();
        Ok(Report { unseen: fleet.unseen(), is_only_in_redis, ..report })
    }

    async fn act_on_a_range(&self, range: Range, change: Option<Change>) -> anyhow::Result<Report> {
        let (db, whom) = (&self.open_the_database().await?, &Whom::Range(range));
        match change {
            Some(Change::Block(length)) => {
                overrides::set(db, whom, Effect::Block, Some(length)).await
            }
            Some(Change::Unlock) => overrides::unset(db, whom, &[Kind::Block]).await,
            None => overrides::show(db, whom).await,
        }
    }

    async fn open_the_database(&self) -> anyhow::Result<Db> {
        let database = self.settings().database.location()?;
        let db = database.open().await?;
        ensure_is_migrated(&database, &db).await?;
        Ok(db)
    }

    fn what_it_covers(&self) -> Option<&'static str> {
        Some(match self {
            Self::Block { subject: IpOrAccount { ip: Some(_), .. }, .. } => {
                "The block stops sign-ins, requests for links and anonymous API calls from there.\n\
                 Inside a blocked range, a narrower range keeps its own rate or exemption.\n\
                 Known browsers can still sign in, and sessions and API tokens keep working."
            }
            Self::Block { api: false, .. } => {
                "The block stops sign-ins with a password. An emailed link still works, and nobody is signed out.\n\
                 The account's API tokens keep working. To stop its API calls too, run this again with --api."
            }
            Self::Block { api: true, .. } => {
                "The block stops API calls, and sign-ins with a password.\n\
                 An emailed link still works, and nobody is signed out."
            }
            Self::Exempt { .. } => {
                "These addresses skip the limits on their sign-ins, requests for links and anonymous API calls.\n\
                 The limits on each account (unless ACCOUNT_LIMIT is off), known browser, user and recipient still apply."
            }
            Self::Unset { subject: IpAccountOrEveryone { everyone: false, ip, .. }, .. }
                if ip.is_none_or(Range::is_one_client) =>
            {
                "A lock or block on one address or account is no override. To lift that, use `limits unlock`."
            }
            _ => return None,
        })
    }
}

impl IpAccountOrEveryone {
    async fn resolve(&self, db: &Db) -> anyhow::Result<Whom> {
        Ok(match (self.ip, &self.account) {
            (Some(range), _) => Whom::Range(range),
            (_, Some(typed)) => {
                Whom::Account(users::resolve(db, typed).await.context("DATABASE_URL")?)
            }
            (None, None) => Whom::Everyone,
        })
    }
}
