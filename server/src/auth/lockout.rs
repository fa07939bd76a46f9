use limiter::Lock;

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

/// The lock that keeps this visitor from every account, if there is one. Spends nothing.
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
/// browser last signed in to. Spends nothing.
pub async fn lock_for_one(
    services: &Services,
    visitor: &Visitor,
    email: Option<&TypedEmail>,
) -> Result<Option<Lockout>, Fault> {
    let email = match email {
        Some(typed) => Some(&users::resolve(&services.db, typed).await?),
        None => None,
    };
    let (limits, known) =
        (&services.limits, browsers::recognise(&services.db, &visitor.known_as).await?);
    let browser = known.iter().find(|browser| email.is_none_or(|email| browser.email == *email));
    let counters = match (browser, email) {
        (Some(browser), _) => {
            vec![(LockScope::Browser, &limits.browser, browsers::key(&browser.id))]
        }
        (None, Some(email)) => {
            let account =
                limits.account.iter().map(|guard| (LockScope::Account, guard, email.account_key()));
            account.chain([(LockScope::Address, &limits.auth, visitor.ip.key())]).collect()
        }
        (None, None) => Vec::new(),
    };
    let mut locks = Vec::new();
    for (scope, guard, key) in counters {
        locks.extend(guard.peek(&key).await.lock().map(|lock| Lockout { scope, lock }));
    }
    Ok(locks.into_iter().max_by_key(|lockout| lockout.lock.retry_after()))
}
