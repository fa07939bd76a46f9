//! Finds which locks apply to a visitor, and how close the next lock is. Nothing here spends a
//! point.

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

/// The lock that would start first if the visitor kept entering wrong passwords.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NextLock {
    pub tries_left: u32,
    /// Whether the lock would stop only other people on this IP address, and not this known
    /// browser.
    pub for_neighbours: bool,
    pub length: Duration,
}

/// Returns a lock if the visitor cannot sign in to any account. That is the case when the IP
/// address is locked, and the browser is also locked for every account that it is known to.
pub async fn find_lock_on_all_accounts(
    services: &Services,
    visitor: &Visitor,
) -> Result<Option<Lockout>, Fault> {
    let Some(lock) = services.limits.auth.peek(&visitor.ip).await.lock() else {
        return Ok(None);
    };
    let mut locks = Vec::new();
    for browser in browsers::recognise(&services.db, &visitor.browser_cookie).await? {
        match services.limits.browser.peek(&browser.id).await.lock() {
            Some(lock) => locks.push(Lockout { scope: LockScope::Browser, lock }),
            None => return Ok(None),
        }
    }
    let first_to_end = locks.into_iter().min_by_key(|lockout| lockout.lock.retry_after());
    Ok(first_to_end.or(Some(Lockout { scope: LockScope::Address, lock })))
}

/// Returns the longest lock that stops this visitor from signing in to `email`. With no `email`, it
/// checks the account that the browser last signed in to.
pub async fn find_lock(
    services: &Services,
    visitor: &Visitor,
    email: Option<&TypedEmail>,
) -> Result<Option<Lockout>, Fault> {
    let standings = standings(services, visitor, email).await?.into_iter();
    let locks =
        standings.filter_map(|(scope, standing)| Some(Lockout { scope, lock: standing.lock()? }));
    Ok(locks.max_by_key(|lockout| lockout.lock.retry_after()))
}

/// Returns the nearest lock for this visitor and account, so that they can be warned. Returns
/// `None` if the database fails, or if nothing is being counted, as in the outage mode `allow`.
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
            let address = services.limits.auth.peek(&visitor.ip).await;
            locks.extend(next(address, true).filter(|_| address.lock().is_none()));
        }
    }
    locks.into_iter().min()
}

/// Reads each counter that can refuse this visitor's password for the account: the browser's if it
/// is known to the account, and otherwise the account's and the IP address's.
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
    let known = browsers::recognise(&services.db, &visitor.browser_cookie).await?;
    let browser = known.iter().find(|browser| email.is_none_or(|email| browser.email == *email));
    let mut standings = Vec::new();
    if let Some(browser) = browser {
        standings.push((LockScope::Browser, limits.browser.peek(&browser.id).await));
    } else if let Some(email) = email {
        if let Some(account) = &limits.account {
            standings.push((LockScope::Account, account.peek(email).await));
        }
        standings.push((LockScope::Address, limits.auth.peek(&visitor.ip).await));
    }
    Ok(standings)
}
