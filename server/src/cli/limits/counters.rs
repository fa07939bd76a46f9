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
    limit::{KeyCounter, Person},
    mail,
    overrides::{Override, Range},
    support::{self, Change},
};

/// Applies `change`, if there is one, to the counters of one address, and reports their state.
pub(super) async fn of_address(
    fleet: &mut Fleet,
    address: Range,
    change: Option<Change>,
) -> anyhow::Result<Report> {
    let applying = fleet.overrides_of(address).await;
    let person = Person { ip: Some(address.first_address()), ..Person::default() };
    let counters = counters(fleet, &person, &applying);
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
    let owner = support::owner_of(db, &email).await.context("DATABASE_URL")?;
    let counters = counters(fleet, &owner, &applying);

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
    let db = fleet.db()?;
    let email = users::resolve(db, typed).await.context("DATABASE_URL")?;
    let owner = support::owner_of(db, &email).await.context("DATABASE_URL")?;
    let mut counters = counters(fleet, &owner, &[]);
    let is_of_the_api = |counter: &KeyCounter| counter.enforcer.policy().name() == "api";
    counters.retain(|counter| counter.is_of_a_guard() || (and_api && is_of_the_api(counter)));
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

/// The person's counters, under the overrides that apply to them.
fn counters(fleet: &Fleet, person: &Person, applying: &[Override]) -> Vec<KeyCounter> {
    let table = &fleet.limits.table;
    applying.iter().for_each(|one| table.overrides.insert(one.clone()));
    support::counters(table, person)
}
