//! The counters that support staff can show, unlock and block from the command line.

use std::time::Duration;

use limiter::{Guard, Key, Policy, Quota, Source, StoreError, http::ClientIp};

use crate::{
    accounts::{EmailAddress, browsers, users},
    db::Db,
    overrides::Overrides,
    policies::Limits,
};

/// One key under one policy.
pub struct KeyCounter {
    limit: Limit,
    pub key: Key,
}

enum Limit {
    Guard(Guard),
    Quota(Quota),
}

#[derive(Clone, Copy)]
pub enum Change {
    Unlock,
    Block(Duration),
}

/// The current state of a counter.
pub struct CounterState {
    /// The policy, at the rate that applies to the key.
    pub policy: Policy,
    pub source: Source,
    /// Only a lock or block can be known without the policy's store. An exempt key has no count.
    pub remaining: Result<Option<u32>, StoreError>,
    /// How long the counter will keep refusing, or `None` if it allows requests now.
    pub wait: Option<Duration>,
    /// How long a guard's next lock would last. `None` for a quota.
    pub next_lock: Option<Duration>,
}

pub fn of_ip(limits: &Limits, overrides: &Overrides, client: ClientIp) -> Vec<KeyCounter> {
    let key = overrides.address_key(client);
    let (api, api_key) = overrides.api_for_client(&limits.api, client);
    vec![
        KeyCounter { limit: Limit::Guard(limits.auth.clone()), key: key.clone() },
        KeyCounter { limit: Limit::Quota(limits.recovery.clone()), key },
        KeyCounter { limit: Limit::Quota(api), key: api_key },
    ]
}

/// The counters that can stop sign-ins to an account: its own, and those of its known browsers.
pub async fn of_sign_ins(
    db: &Db,
    limits: &Limits,
    email: &EmailAddress,
) -> sqlx::Result<Vec<KeyCounter>> {
    let counter = |guard: &Guard, key| KeyCounter { limit: Limit::Guard(guard.clone()), key };
    let account = limits.account.iter().map(|account| counter(account, email.account_key()));
    let browsers = browsers::of_account(db, email).await?;
    let browsers = browsers.iter().map(|id| counter(&limits.browser, browsers::key(id)));
    Ok(account.chain(browsers).collect())
}

/// The `api` counter of the user with this address, if there is one.
pub async fn of_api_calls(
    db: &Db,
    limits: &Limits,
    overrides: &Overrides,
    email: &EmailAddress,
) -> sqlx::Result<Option<KeyCounter>> {
    Ok(users::find(db, email).await?.map(|user| KeyCounter {
        limit: Limit::Quota(overrides.api_for_user(&limits.api, &user, None)),
        key: user.api_key(),
    }))
}

pub fn of_mail(limits: &Limits, overrides: &Overrides, email: &EmailAddress) -> KeyCounter {
    let limit = Limit::Quota(overrides.email_for(&limits.email, Some(email)));
    KeyCounter { limit, key: email.mailbox_key() }
}

impl KeyCounter {
    pub async fn change(&self, change: Change) -> Result<(), StoreError> {
        match (&self.limit, change) {
            (Limit::Guard(guard), Change::Unlock) => guard.unlock(&self.key).await,
            (Limit::Quota(quota), Change::Unlock) => quota.unlock(&self.key).await,
            (Limit::Guard(guard), Change::Block(length)) => guard.block(&self.key, length).await,
            (Limit::Quota(quota), Change::Block(length)) => quota.block(&self.key, length).await,
        }
    }

    pub async fn state(&self) -> CounterState {
        match &self.limit {
            Limit::Guard(guard) => {
                let shown = guard.show(&self.key).await;
                let standing = match shown {
                    Ok(standing) => standing,
                    Err(_) => guard.peek(&self.key).await,
                };
                CounterState {
                    policy: guard.policy().clone(),
                    source: standing.source(),
                    remaining: shown.map(|standing| standing.remaining()),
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
                CounterState {
                    policy: quota.policy().clone(),
                    source: decision.source(),
                    remaining: shown.map(|decision| decision.remaining()),
                    // A refusal by the outage mode says nothing about this key.
                    wait: decision
                        .retry_after()
                        .filter(|_| decision.source() != Source::Unavailable),
                    next_lock: None,
                }
            }
        }
    }
}
