//! The counters that support can show, unlock and block.

use std::{net::IpAddr, time::Duration};

use app::words::spoken;
use limiter::{Guard, Key, Policy, Quota, StoreError};

use crate::{
    accounts::{EmailAddress, browsers},
    db::Db,
    policies::Limits,
};

pub enum Counter<'a> {
    Guard(&'a Guard, Key),
    Quota(&'a Quota, Key),
}

pub fn of_ip(limits: &Limits, ip: IpAddr) -> Vec<Counter<'_>> {
    vec![
        Counter::Guard(&limits.auth, Key::ip(ip)),
        Counter::Quota(&limits.recovery, Key::ip(ip)),
        Counter::Quota(&limits.api, Key::ip(ip)),
    ]
}

/// The account's own counter, and those of its known browsers.
pub async fn of_account<'a>(
    limits: &'a Limits,
    db: &Db,
    email: &EmailAddress,
) -> sqlx::Result<Vec<Counter<'a>>> {
    let account = limits.account.iter().map(|guard| Counter::Guard(guard, email.account_key()));
    let browsers = browsers::of_account(db, email).await?;
    let browsers = browsers.iter().map(|id| Counter::Guard(&limits.browser, browsers::key(id)));
    Ok(account.chain(browsers).collect())
}

impl Counter<'_> {
    pub async fn unlock(&self) -> Result<(), StoreError> {
        match self {
            Self::Guard(guard, key) => guard.unlock(key).await,
            Self::Quota(quota, key) => quota.unlock(key).await,
        }
    }

    pub async fn block(&self, length: Duration) -> Result<(), StoreError> {
        match self {
            Self::Guard(guard, key) => guard.block(key, length).await,
            Self::Quota(quota, key) => quota.block(key, length).await,
        }
    }

    /// One line: the policy, the key, and where it stands.
    pub async fn describe(&self) -> Result<String, StoreError> {
        let left = |policy: &Policy, remaining: Option<u32>| {
            format!("{} of {} left", remaining.unwrap_or(0), policy.rate().limit())
        };
        let (policy, key, state) = match self {
            Self::Guard(guard, key) => {
                let standing = guard.show(key).await?;
                let state = match standing.lock() {
                    Some(lock) if lock.is_block() => {
                        format!("blocked for {}", spoken(lock.retry_after()))
                    }
                    Some(lock) => format!("locked for {}", spoken(lock.retry_after())),
                    None => left(guard.policy(), standing.remaining()),
                };
                (
                    guard.policy(),
                    key,
                    format!("{state}; next lock {}", spoken(standing.next_lock())),
                )
            }
            Self::Quota(quota, key) => {
                let decision = quota.show(key).await?;
                let state = match decision.retry_after() {
                    Some(wait) => format!("refused for {}", spoken(wait)),
                    None => left(quota.policy(), decision.remaining()),
                };
                (quota.policy(), key, state)
            }
        };
        Ok(format!("{:<9} {key}  {state}", policy.name()))
    }
}
