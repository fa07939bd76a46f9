//! The counters that support staff can show, unlock and block from the command line.

use std::{net::IpAddr, time::Duration};

use limiter::{Guard, Key, Policy, Quota, Source, StoreError};

use crate::{
    accounts::{EmailAddress, browsers, users},
    db::Db,
    policies::Limits,
};

/// One key under one policy. It holds a function that picks the policy out of the `Limits`.
pub struct Counter {
    limit: fn(&Limits) -> Option<Limit<'_>>,
    pub key: Key,
}

enum Limit<'a> {
    Guard(&'a Guard),
    Quota(&'a Quota),
}

#[derive(Clone, Copy)]
pub enum Change {
    Unlock,
    Block(Duration),
}

/// The current state of a counter.
pub struct Standing {
    pub policy: Policy,
    /// Only a lock or block can be known without the policy's store.
    pub remaining: Result<u32, StoreError>,
    /// How long the counter will keep refusing, or `None` if it allows requests now.
    pub wait: Option<Duration>,
    /// How long a guard's next lock would last. `None` for a quota.
    pub next_lock: Option<Duration>,
}

pub fn of_ip(ip: IpAddr) -> Vec<Counter> {
    let key = Key::ip(ip);
    vec![
        Counter { limit: |limits| Some(Limit::Guard(&limits.auth)), key: key.clone() },
        Counter { limit: |limits| Some(Limit::Quota(&limits.recovery)), key: key.clone() },
        Counter { limit: |limits| Some(Limit::Quota(&limits.api)), key },
    ]
}

/// The counters that can stop sign-ins to an account: its own, and those of its known browsers.
pub async fn of_sign_ins(db: &Db, email: &EmailAddress) -> sqlx::Result<Vec<Counter>> {
    let key = email.account_key();
    let account = Counter { limit: |limits| limits.account.as_ref().map(Limit::Guard), key };
    let browsers = browsers::of_account(db, email).await?.into_iter().map(|id| Counter {
        limit: |limits| Some(Limit::Guard(&limits.browser)),
        key: browsers::key(&id),
    });
    Ok([account].into_iter().chain(browsers).collect())
}

/// The `api` counter of the user with this address, if there is one, and the address's `email`
/// counter.
pub async fn of_budgets(db: &Db, email: &EmailAddress) -> sqlx::Result<Vec<Counter>> {
    let user = users::find(db, email).await?;
    let api = user.map(|user| Counter {
        limit: |limits| Some(Limit::Quota(&limits.api)),
        key: user.api_key(),
    });
    let mail =
        Counter { limit: |limits| Some(Limit::Quota(&limits.email)), key: email.mailbox_key() };
    Ok(api.into_iter().chain([mail]).collect())
}

impl Counter {
    /// Does nothing if the counter's policy is turned off.
    pub async fn change(&self, limits: &Limits, change: Change) -> Result<(), StoreError> {
        match ((self.limit)(limits), change) {
            (None, _) => Ok(()),
            (Some(Limit::Guard(guard)), Change::Unlock) => guard.unlock(&self.key).await,
            (Some(Limit::Quota(quota)), Change::Unlock) => quota.unlock(&self.key).await,
            (Some(Limit::Guard(guard)), Change::Block(length)) => {
                guard.block(&self.key, length).await
            }
            (Some(Limit::Quota(quota)), Change::Block(length)) => {
                quota.block(&self.key, length).await
            }
        }
    }

    /// `None` if the counter's policy is turned off.
    pub async fn standing(&self, limits: &Limits) -> Option<Standing> {
        Some(match (self.limit)(limits)? {
            Limit::Guard(guard) => {
                let shown = guard.show(&self.key).await;
                let standing = match shown {
                    Ok(standing) => standing,
                    Err(_) => guard.peek(&self.key).await,
                };
                Standing {
                    policy: guard.policy().clone(),
                    remaining: shown.map(|standing| standing.remaining().unwrap_or(0)),
                    wait: standing.lock().map(|lock| lock.retry_after()),
                    next_lock: Some(standing.next_lock()),
                }
            }
            Limit::Quota(quota) => {
                let shown = quota.show(&self.key).await;
                let decision = match shown {
                    Ok(decision) => decision,
                    Err(_) => quota.peek(&self.key).await,
                };
                Standing {
                    policy: quota.policy().clone(),
                    remaining: shown.map(|decision| decision.remaining().unwrap_or(0)),
                    // A refusal by the outage mode says nothing about this key.
                    wait: decision
                        .retry_after()
                        .filter(|_| decision.source() != Source::Unavailable),
                    next_lock: None,
                }
            }
        })
    }
}
