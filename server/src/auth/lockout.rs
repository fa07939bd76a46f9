//! The locks that a visitor is under, or is near. Nothing here spends a point.

use std::time::Duration;

use limiter::{Lock, Standing};

use crate::{
    accounts::{TypedEmail, Visitor, browsers, users},
    error::Fault,
    services::Services,
};

/// What a lock covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockScope {
    Address,
    Account,
    Browser,
}

#[derive(Clone, Copy, Debug)]
pub struct Lockout {
    pub scope: LockScope,
    pub lock: Lock,
}

/// The lock that more wrong passwords would start first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NextLock {
    pub tries_left: u32,
    /// The lock would stop others on this address, but not this known browser.
    pub for_neighbours: bool,
    pub length: Duration,
}

/// The lock that keeps this visitor from every account, if there is one.
pub async fn lock_for_all(
    services: &Services,
    visitor: &Visitor,
) -> Result<Option<Lockout>, Fault> {
    let Some(lock) = services.limits.auth.peek(&visitor.ip.key()).await.lock() else {
        return Ok(None);
    };
    let mut locks = Vec::new();
    for browser in browsers::recognise(&services.db, &visitor.known_as).await? {
        match services.limits.browser.peek(&browsers::key(&browser.id)).await.lock() {
            Some(lock) => locks.push(Lockout { scope: LockScope::Browser, lock }),
            None => return Ok(None),
        }
    }
    let first_to_end = locks.into_iter().min_by_key(|lockout| lockout.lock.retry_after());
    Ok(first_to_end.or(Some(Lockout { scope: LockScope::Address, lock })))
}

/// The lock that keeps this visitor from that account, or with none given, from the one that the
/// browser last signed in to.
pub async fn lock_for_one(
    services: &Services,
    visitor: &Visitor,
    email: Option<&TypedEmail>,
) -> Result<Option<Lockout>, Fault> {
    let standings = standings(services, visitor, email).await?.into_iter();
    let locks =
        standings.filter_map(|(scope, standing)| Some(Lockout { scope, lock: standing.lock()? }));
    Ok(locks.max_by_key(|lockout| lockout.lock.retry_after()))
}

/// `None` while nothing is being counted, or if the database fails.
pub async fn next_lock(
    services: &Services,
    visitor: &Visitor,
    email: &TypedEmail,
) -> Option<NextLock> {
    let next = |standing: Standing, for_neighbours| {
        let tries_left = standing.remaining()?;
        Some(NextLock { tries_left, for_neighbours, length: standing.next_lock() })
    };
    let mut locks = Vec::new();
    for (scope, standing) in standings(services, visitor, Some(email)).await.ok()? {
        locks.extend(next(standing, false));
        // The failures of a known browser are added to those of its address.
        if scope == LockScope::Browser {
            let address = services.limits.auth.peek(&visitor.ip.key()).await;
            locks.extend(next(address, true).filter(|_| address.lock().is_none()));
        }
    }
    locks.into_iter().min()
}

/// Where the visitor stands on each counter that can refuse a password for that account.
async fn standings(
    services: &Services,
    visitor: &Visitor,
    email: Option<&TypedEmail>,
) -> Result<Vec<(LockScope, Standing)>, Fault> {
    let limits = &services.limits;
    let email = match email {
        Some(typed) => Some(&users::resolve(&services.db, typed).await?),
        None => None,
    };
    let known = browsers::recognise(&services.db, &visitor.known_as).await?;
    let browser = known.iter().find(|browser| email.is_none_or(|email| browser.email == *email));
    let mut standings = Vec::new();
    if let Some(browser) = browser {
        standings
            .push((LockScope::Browser, limits.browser.peek(&browsers::key(&browser.id)).await));
    } else if let Some(email) = email {
        if let Some(account) = &limits.account {
            standings.push((LockScope::Account, account.peek(&email.account_key()).await));
        }
        standings.push((LockScope::Address, limits.auth.peek(&visitor.ip.key()).await));
    }
    Ok(standings)
}
