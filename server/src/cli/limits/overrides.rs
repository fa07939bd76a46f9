//! The commands that set and unset overrides. They need only the database, so they do not wait for Redis.

use std::{fmt, time::Duration};

use anyhow::{Context, bail, ensure};

use super::report::{Report, override_line};
use crate::{
    accounts::{EmailAddress, users},
    db::{Db, Time},
    overrides::{Effect, Kind, Override, Range, Subject, table},
    telemetry::EVENTS,
};

/// What the events of `catraca limits` have in their field `instance`.
pub(super) const INSTANCE: &str = "support";

/// Whom a command names. It displays as the subject of an event, so an account's address is masked.
#[derive(Clone)]
pub(super) enum Whom {
    Account(EmailAddress),
    Range(Range),
    Everyone,
}

impl Whom {
    /// The kinds of override that it can have.
    pub fn kinds(&self) -> &'static [Kind] {
        match self {
            Self::Account(_) | Self::Everyone => &[Kind::Api, Kind::Email],
            Self::Range(_) => &[Kind::Api, Kind::Exempt, Kind::Block],
        }
    }

    /// The subject under which its override of this kind is stored.
    fn subject(&self, kind: Kind) -> Subject {
        match self {
            Self::Account(email) if kind == Kind::Email => Subject::Account(email.mailbox()),
            Self::Account(email) => Subject::Account(email.to_string()),
            Self::Range(range) => Subject::Range(*range),
            Self::Everyone => Subject::Everyone,
        }
    }

    /// Itself, and all that it is a part of.
    fn and_wider(&self) -> Vec<Self> {
        match self {
            Self::Account(_) => vec![self.clone(), Self::Everyone],
            Self::Range(range) => {
                range.and_wider().map(Self::Range).chain([Self::Everyone]).collect()
            }
            Self::Everyone => vec![Self::Everyone],
        }
    }
}

impl fmt::Display for Whom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Account(email) => email.masked().fmt(f),
            Self::Range(range) => range.fmt(f),
            Self::Everyone => Subject::Everyone.fmt(f),
        }
    }
}

/// Sets an override. Without a `length`, it lasts until it is unset.
pub(super) async fn set(
    db: &Db,
    whom: &Whom,
    effect: Effect,
    length: Option<Duration>,
) -> anyhow::Result<Report> {
    let kind = effect.into();
    if let (Whom::Range(_), Kind::Email) = (whom, kind) {
        bail!("mail is limited by its recipient, so give --account or --everyone");
    }
    if let Whom::Account(email) = whom {
        ensure!(
            users::find(db, email).await.context("DATABASE_URL")?.is_some(),
            "no account has that address"
        );
    }
    let set_at = Time::now();
    let mut new = Override {
        subject: whom.subject(kind),
        effect,
        is_temporary: length.is_some(),
        set_at,
        ends_at: length.map(|length| set_at + length),
    };
    let earlier = table::set(db, &mut new).await?;
    tracing::warn!(
        target: EVENTS, event = "override_set", instance = INSTANCE, kind = %kind, subject = %whom,
        rate = new.rate().map(|rate| rate.to_string()), end = new.ends_at.map(Time::rfc3339),
        "an override was set"
    );

    let mut summary = vec![format!("Set:      {}", override_line(&new))];
    for old in &earlier {
        let label = if new.replaces(old) { "Replaced:" } else { "After it:" };
        summary.push(format!("{label} {}", override_line(old)));
    }
    Ok(Report { summary, ..Report::default() })
}

/// Unsets those of the subject's own overrides that are of these `kinds`, and reports which still apply.
pub(super) async fn unset(db: &Db, whom: &Whom, kinds: &[Kind]) -> anyhow::Result<Report> {
    let mut summary = Vec::new();
    for kind in kinds {
        for old in table::unset(db, &whom.subject(*kind), *kind).await.context("DATABASE_URL")? {
            tracing::info!(
                target: EVENTS, event = "override_unset", instance = INSTANCE, kind = %kind, subject = %whom,
                "an override was unset"
            );
            summary.push(format!("Unset: {}", override_line(&old)));
        }
    }
    if summary.is_empty() {
        summary.push("There is no such override.".into());
    }
    Ok(Report { summary, overrides: Some(applying_to(db, whom).await?), ..Report::default() })
}

pub(super) async fn show(db: &Db, whom: &Whom) -> anyhow::Result<Report> {
    let applying = applying_to(db, whom).await?;
    let summary = applying.is_empty().then(|| "No override applies to all of that range.".into());
    Ok(Report { summary: Vec::from_iter(summary), overrides: Some(applying), ..Report::default() })
}

/// The running overrides that can apply to all of `whom`: its own, and those of wider ranges and of
/// everyone. The oldest is first.
pub(super) async fn applying_to(db: &Db, whom: &Whom) -> anyhow::Result<Vec<Override>> {
    let mut wanted = Vec::new();
    for wider in whom.and_wider() {
        wanted.extend(whom.kinds().iter().map(|kind| (wider.subject(*kind), *kind)));
    }
    let subjects: Vec<_> = wanted.iter().map(|(subject, _)| subject.clone()).collect();
    let mut found = table::of(db, &subjects).await.context("DATABASE_URL")?;
    found.retain(|one| wanted.contains(&(one.subject.clone(), one.kind())));
    Ok(found)
}
