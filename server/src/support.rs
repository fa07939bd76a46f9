//! The counters that support staff can show, unlock and block from the command line.

use std::time::Duration;

use limiter::{Policy, Source, StoreError};

use crate::{
    accounts::{EmailAddress, browsers, users},
    db::Db,
    limit::{Enforcer, KeyCounter, Person, Table},
};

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

/// The person who has this email address, with their account and its known browsers, if there is one.
pub async fn owner_of(db: &Db, email: &EmailAddress) -> sqlx::Result<Person> {
    Ok(Person {
        ip: None,
        email: Some(email.clone()),
        user: users::find(db, email).await?,
        known_browsers: browsers::of_account(db, email).await?,
    })
}

/// The person's counters under all limits. They are in the order that `catraca limits` prints: first the guards,
/// whose locks support is usually asked about, and then the quotas. Each kind is in reverse order of declaration.
pub fn counters(table: &Table, person: &Person) -> Vec<KeyCounter> {
    let of_each_limit = table.rows().iter().rev().map(|row| row.counters(person));
    let mut counters: Vec<_> = of_each_limit.flatten().collect();
    counters.sort_by_key(|counter| !counter.is_of_a_guard());
    counters
}

impl KeyCounter {
    pub fn is_of_a_guard(&self) -> bool {
        matches!(self.enforcer, Enforcer::Guard(_))
    }

    pub async fn change(&self, change: Change) -> Result<(), StoreError> {
        match (&self.enforcer, change) {
            (Enforcer::Guard(guard), Change::Unlock) => guard.unlock(&self.key).await,
            (Enforcer::Quota(quota), Change::Unlock) => quota.unlock(&self.key).await,
            (Enforcer::Guard(guard), Change::Block(length)) => guard.block(&self.key, length).await,
            (Enforcer::Quota(quota), Change::Block(length)) => quota.block(&self.key, length).await,
        }
    }

    pub async fn state(&self) -> CounterState {
        match &self.enforcer {
            Enforcer::Guard(guard) => {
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
            Enforcer::Quota(quota) => {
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

#[cfg(test)]
mod tests {
    use limiter::{Limiter, Outage};

    use super::*;
    use crate::policies::BY_ACCOUNT;

    #[tokio::test]
    async fn a_limit_that_is_only_declared_can_be_unlocked() {
        let limiter = Limiter::builder().start().unwrap();
        let policy = Policy::new("tokens", "1/1d".parse().unwrap(), Outage::Allow);
        let mut table = Table::default();
        let tokens = table.add(limiter.quota(policy).unwrap(), BY_ACCOUNT);
        let [ana, bruno] = ["ana@example.com", "bruno@example.com"].map(|it| it.parse().unwrap());
        let is_allowed = async |email| tokens.claim(email).spend().await.is_ok();
        assert_eq!([is_allowed(&ana).await, is_allowed(&bruno).await], [true, true]);
        assert!(!is_allowed(&ana).await);

        for counter in counters(&table, &Person { email: Some(ana.clone()), ..Person::default() }) {
            counter.change(Change::Unlock).await.unwrap();
        }
        assert_eq!([is_allowed(&ana).await, is_allowed(&bruno).await], [true, false]);
    }
}
