//! The commands that act on the counters of one address or one account: `show`, `unlock` and `block`.

use std::time::Duration;

use anyhow::{Context, ensure};

use super::{
    fleet::Fleet,
    overrides::{self, Whom},
    report::Report,
};
use crate::{
    accounts::{TypedEmail, users},
    mail,
    overrides::{Override, Overrides, Range},
    support::{self, Change, KeyCounter},
};

/// Applies `change`, if there is one, to the counters of one address, and reports their state.
pub(super) async fn of_address(
    fleet: &mut Fleet,
    address: Range,
    change: Option<Change>,
) -> anyhow::Result<Report> {
    let applying = fleet.overrides_of(address).await;
    let counters = support::of_ip(&fleet.limits, &in_memory(&applying), address.first_address());
    Ok(Report { overrides: Some(applying), ..visit(fleet, &counters, change).await? })
}

/// Unlocks all the account's counters if `unlock` is set, and reports their state.
pub(super) async fn of_account(
    fleet: &mut Fleet,
    typed: &TypedEmail,
    unlock: bool,
) -> anyhow::Result<Report> {
    let db = &fleet.db()?.clone();
    let email = users::resolve(db, typed).await.context("DATABASE_URL")?;
    let applying = overrides::applying_to(db, &Whom::Account(email.clone())).await?;
    let (limits, overrides) = (&fleet.limits, &in_memory(&applying));
    let mut counters = support::of_sign_ins(db, limits, &email).await.context("DATABASE_URL")?;
    counters.extend(
        support::of_api_calls(db, limits, overrides, &email).await.context("DATABASE_URL")?,
    );
    counters.push(support::of_mail(limits, overrides, &email));

    let report = visit(fleet, &counters, unlock.then_some(Change::Unlock)).await?;
    if unlock {
        mail::wake(db, &email).await.context("DATABASE_URL")?;
    }
    let address_locks = Some(fleet.address_locks(&email).await?);
    Ok(Report { overrides: Some(applying), address_locks, ..report })
}

/// Blocks the account's sign-ins, and with `and_api` its API calls.
pub(super) async fn block_account(
    fleet: &mut Fleet,
    typed: &TypedEmail,
    length: Duration,
    and_api: bool,
) -> anyhow::Result<Report> {
    let (db, limits) = (fleet.db()?, &fleet.limits);
    let email = users::resolve(db, typed).await.context("DATABASE_URL")?;
    let mut counters = support::of_sign_ins(db, limits, &email).await.context("DATABASE_URL")?;
    if and_api {
        let api = support::of_api_calls(db, limits, &Overrides::default(), &email).await;
        counters.extend(api.context("DATABASE_URL")?);
    }
    ensure!(!counters.is_empty(), "ACCOUNT_LIMIT is off, and that account has no known browser");
    visit(fleet, &counters, Some(Change::Block(length))).await
}

async fn visit(
    fleet: &mut Fleet,
    counters: &[KeyCounter],
    change: Option<Change>,
) -> anyhow::Result<Report> {
    let mut found = Vec::new();
    for counter in counters {
        found.push(fleet.apply(counter, change).await?);
    }
    Ok(Report { counters: Some(found), ..Report::default() })
}

fn in_memory(applying: &[Override]) -> Overrides {
    let overrides = Overrides::default();
    applying.iter().for_each(|one| overrides.insert(one.clone()));
    overrides
}
